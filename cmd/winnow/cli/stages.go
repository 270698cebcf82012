package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages"
)

type noArgs struct{}

type limitArgs struct{ Limit *int }

type counterArgs struct {
	Counter string
	Limit   *int
}

func builtInStages() []Option {
	return []Option{
		Stage("trending", func(env Env, a counterArgs) (pipeline.Stage, error) {
			return limited(stages.Trending(env.Features, cmp.Or(a.Counter, "events_1d")), a.Limit)
		}),
		Stage("popular", func(env Env, a counterArgs) (pipeline.Stage, error) {
			return limited(stages.Popular(env.Features, cmp.Or(a.Counter, "events_all")), a.Limit)
		}),
		Stage("newest", func(env Env, a limitArgs) (pipeline.Stage, error) {
			return limited(stages.Newest(env.Features), a.Limit)
		}),
		Stage("similar", func(env Env, a limitArgs) (pipeline.Stage, error) {
			return limited(stages.Similar(env.Features), a.Limit)
		}),
		Stage("list", func(env Env, a struct {
			List  string
			Limit *int
		},
		) (pipeline.Stage, error) {
			return limited(stages.List(env.Features, a.List), a.Limit)
		}),
		Stage(searchStage, newSearch),
		Stage("drop_seen", func(env Env, _ noArgs) (pipeline.Stage, error) { return stages.DropSeen(env.History), nil }),
		Stage("intent", func(env Env, _ noArgs) (pipeline.Stage, error) { return stages.Intent(env.History), nil }),
		Stage("by_pool", func(Env, noArgs) (pipeline.Stage, error) { return stages.ByPool(), nil }),
		Stage("block", newBlock),
		Stage("fetch", newFetch),
		Stage("where", newWhere),
		Stage("weighted_sum", newWeightedSum),
		Stage("trees", newTrees),
		Stage("max_per", newMaxPer),
		Stage("arrange", newArrange),
		Stage("keep", func(_ Env, a struct{ Limit int }) (pipeline.Stage, error) {
			return stages.Keep(experiment.Int("keep.limit", a.Limit)), nil
		}),
		Stage("top", func(Env, noArgs) (pipeline.Stage, error) { return stages.Top(), nil }),
		Stage("mark_sent", func(env Env, _ noArgs) (pipeline.Stage, error) { return stages.MarkSent(env.History), nil }),
	}
}

func limited(source stages.Source, limit *int) (pipeline.Stage, error) {
	if limit != nil {
		source = source.Limit(*limit)
	}
	return source, nil
}

type blockArgs struct {
	Items []string
	List  string
}

func newBlock(env Env, a blockArgs) (pipeline.Stage, error) {
	switch {
	case (a.Items == nil) == (a.List == ""):
		return nil, errors.New("block needs either items or list")
	case a.List != "":
		return stages.BlockListed(env.Features, a.List), nil
	}
	return stages.Block(a.Items...), nil
}

func newFetch(env Env, a struct{ Features []string }) (pipeline.Stage, error) {
	if len(a.Features) == 0 {
		return nil, errors.New("fetch needs features")
	}
	columns := make([]pipeline.Key, len(a.Features))
	for i, column := range a.Features {
		var err error
		if columns[i], err = stages.FeatureColumn(env.Features, column); err != nil {
			return nil, err
		}
	}
	return stages.Fetch(env.Features, columns...), nil
}

type whereArgs struct {
	Column   string
	Min, Max *float64
	In       []string
	NotIn    []string `yaml:"not_in"`
}

func newWhere(env Env, a whereArgs) (pipeline.Stage, error) {
	bounded, listed := a.Min != nil || a.Max != nil, a.In != nil || a.NotIn != nil
	if bounded == listed {
		return nil, errors.New("where needs either min and max, for a number, or in and not_in, for a label or an int")
	}
	if listed {
		in, notIn := labelSet(a.In), labelSet(a.NotIn)
		passes := func(label string) bool { return (a.In == nil || in[label]) && !notIn[label] }
		if env.columns[a.Column] == pipeline.TypeInt {
			return whereInt(a, passes)
		}
		return stages.Where(pipeline.Label(a.Column), func(label string) bool { return passes(attr.Comparable(label)) }), nil
	}
	lo, hi := *cmp.Or(a.Min, new(math.Inf(-1))), *cmp.Or(a.Max, new(math.Inf(1)))
	if lo > hi {
		return nil, fmt.Errorf("min is %v, above the max of %v", lo, hi)
	}
	within := func(x float64) bool { return lo <= x && x <= hi }
	if env.columns[a.Column] == pipeline.TypeInt {
		return stages.Where(pipeline.Int(a.Column), func(n int64) bool { return n != pipeline.MissingInt && within(float64(n)) }), nil
	}
	return stages.Where(pipeline.Float(a.Column), within), nil
}

func labelSet(labels []string) map[string]bool {
	set := map[string]bool{}
	for _, label := range labels {
		set[attr.Comparable(label)] = true
	}
	return set
}

// whereInt matches a column of ints, such as ids, against the lists of a where stage.
func whereInt(a whereArgs, passes func(label string) bool) (pipeline.Stage, error) {
	for _, text := range slices.Concat(a.In, a.NotIn) {
		if n, err := strconv.ParseInt(text, 10, 64); err != nil || strconv.FormatInt(n, 10) != text {
			return nil, fmt.Errorf("%q holds ints, so it would never match %q", a.Column, text)
		}
	}
	return stages.Where(pipeline.Int(a.Column), func(n int64) bool {
		if n == pipeline.MissingInt {
			return a.In == nil
		}
		return passes(strconv.FormatInt(n, 10))
	}), nil
}

type termArgs struct {
	Column  string
	Weight  *float64
	Missing *float64
	Log     bool
}

func newWeightedSum(env Env, a struct{ Terms []termArgs }) (pipeline.Stage, error) {
	terms := make([]stages.Term, len(a.Terms))
	for i, t := range a.Terms {
		weight := *cmp.Or(t.Weight, new(1.0))
		if env.columns[t.Column] == pipeline.TypeInt {
			terms[i] = stages.Weight(pipeline.Int(t.Column), weight)
		} else {
			terms[i] = stages.Weight(pipeline.Float(t.Column), weight)
		}
		if t.Missing != nil {
			terms[i] = terms[i].Or(*t.Missing)
		}
		if t.Log {
			terms[i] = terms[i].Log()
		}
	}
	return stages.WeightedSum(terms...), nil
}

type maxPerArgs struct {
	Column string
	Max    int
}

func newMaxPer(env Env, a maxPerArgs) (pipeline.Stage, error) {
	n := experiment.Int("max_per."+a.Column, a.Max).About("items in a page that may share one " + a.Column)
	if env.columns[a.Column] == pipeline.TypeInt {
		return stages.MaxPer(pipeline.Int(a.Column), n), nil
	}
	return stages.MaxPer(pipeline.Label(a.Column), n), env.groupable(a.Column)
}

// groupable explains a mistake that is easy to make: an attribute whose values are
// all digits, such as an author's id, is a float unless it is declared.
func (env Env) groupable(column string) error {
	if env.columns[column] == pipeline.TypeFloat {
		return fmt.Errorf("%q holds floats; to group by it, declare it as a label under features.attributes", column)
	}
	return nil
}
