package stages

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// Sets reads sets, which an ingest.Writer edits. A [featureclient.Client] is one.
type Sets interface {
	Set(ctx context.Context, name string) (featureclient.Set, error)
}

// Follows is what [Following] reads. A [featureclient.Client] is one.
type Follows interface {
	Sets
	ListsBy
}

// Following offers the newest items whose attribute by, such as author, is in a set. The set is
// named KIND/{user} for each user's own, as in follows/{user}, or else is the same for everyone.
// The source score is that of [Newest], and the schema must have lists of the newest by that attribute.
func Following(features Follows, set, by string) Source {
	s := newSource("following", features, func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		followed, err := readSet(ctx, features, set, req)
		if err != nil {
			return nil, err
		}
		return readListsBy(ctx, req, features, featureclient.NewestList, by, followed.IDs())
	})
	s.spec.ScoreIsTime = true
	s.spec.Err = cmp.Or(checkSetName(set), features.CheckListBy(featureclient.NewestList, by))
	return s
}

// BlockSet excludes the items whose ids are in a set, which is named as for [Following].
func BlockSet(features Sets, set string) pipeline.Excluder {
	return pipeline.ExcluderFunc(pipeline.Spec{Name: "block", Mandatory: true, Err: checkSetName(set)},
		func(ctx context.Context, req *pipeline.Request) (pipeline.Set, error) {
			if _, ok := req.Followed(); ok {
				req.Note("It is in the set %s.", set)
			}
			return readSet(ctx, features, set, req)
		})
}

// NotInSet drops the candidates whose value in column is in a set, such as the items of authors
// in blocks/{user}. For a list, any one element is enough. A candidate with no value stays.
// Like [Block], it is mandatory.
func NotInSet(features Sets, set string, column pipeline.Key) pipeline.Filter {
	return filterBySet(pipeline.Spec{Name: "not_in_set", Mandatory: true}, features, set, column, false)
}

// InSet keeps only the candidates that [NotInSet] would drop.
func InSet(features Sets, set string, column pipeline.Key) pipeline.Filter {
	return filterBySet(pipeline.Spec{Name: "in_set"}, features, set, column, true)
}

func filterBySet(spec pipeline.Spec, features Sets, set string, column pipeline.Key, keepMembers bool) pipeline.Filter {
	spec.Reads, spec.Err = keys(column), checkSetName(set)
	if column.Type() == pipeline.TypeVector {
		spec.Err = fmt.Errorf("%q holds vectors, which no set can", column.Name())
	}
	return pipeline.FilterFunc(spec, func(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, keep []bool) error {
		members, err := readSet(ctx, features, set, req)
		if err != nil {
			return err
		}
		var values []pipeline.ID
		data := b.Data(column)
		for row := range keep {
			values = appendValues(values[:0], data, row)
			keep[row] = slices.ContainsFunc(values, members.Contains) == keepMembers
		}
		if row, ok := b.Followed(); ok && !keep[row] && keepMembers {
			req.Note("Its %s is not in the set %s.", column.Name(), set)
		} else if ok && !keep[row] {
			req.Note("Its %s is in the set %s.", column.Name(), set)
		}
		return nil
	})
}

const ownSetSuffix = "/{user}"

func readSet(ctx context.Context, features Sets, name string, req *pipeline.Request) (featureclient.Set, error) {
	if kind, own := strings.CutSuffix(name, ownSetSuffix); own {
		name = kind + "/" + req.User
	}
	return features.Set(ctx, name)
}

// checkSetName allows {user} only as the set's owner, so that deleting a user finds the set.
func checkSetName(name string) error {
	kind, own := strings.CutSuffix(name, ownSetSuffix)
	if strings.ContainsAny(kind, "{}") || own && strings.Contains(kind, "/") {
		return fmt.Errorf("the set's name is %q, but a user's own set is named KIND/{user}, as in follows/{user}", name)
	}
	if err := featureclient.CheckSetName(name); err != nil {
		return fmt.Errorf("the set's name %w", err)
	}
	return nil
}
