package factory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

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

// newWhere makes a filter that also states its rule when it drops a followed item.
func newWhere(env Env, a whereArgs) (pipeline.Stage, error) {
	filter, err := whereFilter(env, a)
	if err != nil {
		return nil, err
	}
	return pipeline.FilterFunc(filter.Spec(), func(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, keep []bool) error {
		err := filter.Filter(ctx, req, b, keep)
		if row, ok := b.Followed(); ok && !keep[row] {
			req.Note("Its %s must be %s.", a.Column, a.rule())
		}
		return err
	}), nil
}

// rule reads on from "the value must be".
func (a whereArgs) rule() string {
	var parts []string
	if a.Min != nil {
		parts = append(parts, fmt.Sprint("at least ", *a.Min))
	}
	if a.Max != nil {
		parts = append(parts, fmt.Sprint("at most ", *a.Max))
	}
	if a.In != nil {
		parts = append(parts, fmt.Sprintf("one of %q", a.In))
	}
	if a.NotIn != nil {
		parts = append(parts, fmt.Sprintf("none of %q", a.NotIn))
	}
	return strings.Join(parts, " and ")
}

func whereFilter(env Env, a whereArgs) (pipeline.Filter, error) {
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
func whereInt(a whereArgs, passes func(label string) bool) (pipeline.Filter, error) {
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
