package stages

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// ListsBy reads the rankings of the items with some value of an attribute. A
// [featureclient.Client] is one.
type ListsBy interface {
	Lists
	Rankings
	Features
	CheckListBy(of, by string) error
	ListBy(ctx context.Context, of, by string, values []pipeline.ID, at time.Time) (iter.Seq2[featureclient.Entry, error], error)
}

// By narrows a source to the items with some values of an attribute. The schema must have lists
// by that attribute: see [featureclient.AttributeLists].
type By struct {
	// Attribute is an item's, such as language.
	Attribute string
	// From says where to find the values: request.NAME is an attribute of the request, and
	// user.NAME one of the user. The first that has a value decides. It may hold several, as
	// in "hi,en". If none has a value, the source offers the items of every value.
	From []string
}

// TrendingBy is [Trending] among the items that by chooses. It costs no more however few they are.
func TrendingBy(features ListsBy, counter string, by By) Source {
	return by.narrow(Trending(features, counter), features, counter)
}

// PopularBy is [Popular] among the items that by chooses.
func PopularBy(features ListsBy, counter string, by By) Source {
	return by.narrow(Popular(features, counter), features, counter)
}

// NewestBy is [Newest] among the items that by chooses.
func NewestBy(features ListsBy, by By) Source {
	return by.narrow(Newest(features), features, featureclient.NewestList)
}

// narrow has a source that reads the ranking of read only the lists that by chooses.
func (by By) narrow(s Source, features ListsBy, of string) Source {
	if s.spec.Err == nil {
		s.spec.Err = features.CheckListBy(of, by.Attribute)
	}
	if s.spec.Err != nil {
		return s
	}
	var origins []valueOrigin
	if origins, s.spec.Err = by.origins(features); s.spec.Err != nil {
		return s
	}
	s.narrowed = func(ctx context.Context, req *pipeline.Request) (entriesFunc, error) {
		for _, origin := range origins {
			values, err := origin(ctx, req)
			if err != nil {
				return nil, err
			}
			if len(values) > 0 {
				return func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
					return readListsBy(ctx, req, features, of, by.Attribute, values)
				}, nil
			}
		}
		return nil, nil
	}
	return s
}

// readListsBy merges the lists of some values. If it cannot reach their end, it degrades the page.
func readListsBy(ctx context.Context, req *pipeline.Request, features ListsBy, of, by string, values []pipeline.ID) (iter.Seq[featureclient.Entry], error) {
	entries, err := features.ListBy(ctx, of, by, values, req.Now)
	if err != nil {
		return nil, err
	}
	return func(yield func(featureclient.Entry) bool) {
		for e, err := range entries {
			if err != nil {
				req.Degrade(err)
				return
			}
			if !yield(e) {
				return
			}
		}
	}, nil
}

// A valueOrigin finds the values of an attribute that a request is for.
type valueOrigin func(context.Context, *pipeline.Request) ([]pipeline.ID, error)

func (by By) origins(features Features) ([]valueOrigin, error) {
	if len(by.From) == 0 {
		return nil, fmt.Errorf("by needs from, such as [request.%s, user.%[1]s]", by.Attribute)
	}
	origins := make([]valueOrigin, len(by.From))
	for i, from := range by.From {
		var err error
		switch owner, name, _ := strings.Cut(from, "."); {
		case from == "request.user":
			origins[i] = func(_ context.Context, req *pipeline.Request) ([]pipeline.ID, error) {
				return []pipeline.ID{pipeline.IDOf(attr.Text(req.User))}, nil
			}
		case owner == "request" && name != "":
			name = strings.TrimPrefix(name, "attributes.")
			origins[i] = func(_ context.Context, req *pipeline.Request) ([]pipeline.ID, error) {
				return valuesIn(req.Attributes[name]), nil
			}
		case owner == featureclient.User && name != "":
			origins[i], err = userValues(features, name)
		default:
			err = fmt.Errorf("from has %q, and must have request.NAME or user.NAME", from)
		}
		if err != nil {
			return nil, err
		}
	}
	return origins, nil
}

// userValues finds values in a feature of the user.
func userValues(features Features, name string) (valueOrigin, error) {
	typ, err := features.TypeOf(featureclient.User, name)
	if err != nil {
		return nil, err
	}
	if typ == pipeline.TypeVector {
		return nil, fmt.Errorf("user.%s is a vector, which names no list", name)
	}
	// An attribute that is not declared may hold numbers today and words tomorrow.
	if !slices.Contains(features.Schema().Declaring(name), featureclient.User) {
		typ = pipeline.TypeLabel
	}
	return func(ctx context.Context, req *pipeline.Request) ([]pipeline.ID, error) {
		d := pipeline.Data{Name: name, Type: typ}
		if err := features.Read(ctx, featureclient.User, []pipeline.ID{pipeline.IDOf(req.User)}, req.Now, &d); err != nil {
			return nil, err
		}
		if typ == pipeline.TypeLabel {
			return valuesIn(d.Labels[0]), nil
		}
		return appendValues(nil, &d, 0), nil
	}, nil
}

// valuesIn returns the values in text such as "en" or "hi,en". Since a label can hold a comma,
// the whole text is one of them.
func valuesIn(text string) []pipeline.ID {
	if text = attr.Text(text); text == "" {
		return nil
	}
	values := []pipeline.ID{pipeline.IDOf(text)}
	for _, element := range attr.Elements(text) {
		if element != text {
			values = append(values, pipeline.IDOf(element))
		}
	}
	return values
}

// appendValues appends the ids of the values in one row of a column. An attribute that is not
// declared is a float if it holds numeric ids, so a number stands for its plainest text.
func appendValues(dst []pipeline.ID, d *pipeline.Data, row int) []pipeline.ID {
	if d.Type != pipeline.TypeFloat {
		return attr.AppendKeys(dst, d, row)
	}
	if math.IsNaN(d.Floats[row]) {
		return dst
	}
	return append(dst, pipeline.IDOf(strconv.FormatFloat(d.Floats[row], 'f', -1, 64)))
}
