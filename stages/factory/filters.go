package factory

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

type blockArgs struct {
	Items []string
	List  string
	Set   string
}

func newBlock(env Env, a blockArgs) (pipeline.Stage, error) {
	switch {
	case a.Set != "" && a.Items == nil && a.List == "":
		return stages.BlockSet(env.Features, a.Set), nil
	case a.Set != "" || (a.Items == nil) == (a.List == ""):
		return nil, errors.New("block needs either items or list or set")
	case a.List != "":
		return stages.BlockListed(env.Features, a.List), nil
	}
	return stages.Block(a.Items...), nil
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
