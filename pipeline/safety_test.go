package pipeline_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

var (
	flaggedColumn = pipeline.Float("flagged")
	riskColumn    = pipeline.Float("risk")
	errStoreDown  = errors.New("the store is down")
)

// readFlags finds that item 1 is flagged, 2 is not, and 3 and 4 have no value. It then calls finish.
func readFlags(finish func(*pipeline.Request, *pipeline.Data) error) pipeline.Stage {
	return pipeline.HydratorFunc(pipeline.Spec{Name: "flags", Writes: []pipeline.Key{flaggedColumn}},
		func(_ context.Context, req *pipeline.Request, b *pipeline.Batch) error {
			copy(flaggedColumn.In(b), []float64{1, 0})
			return finish(req, b.Data(flaggedColumn))
		})
}

// dropOnes passes a missing value, as a filter for "not flagged" does.
func dropOnes(column pipeline.Column[float64]) pipeline.Stage {
	return pipeline.FilterFunc(pipeline.Spec{Name: "safe", Reads: []pipeline.Key{column}},
		func(_ context.Context, _ *pipeline.Request, b *pipeline.Batch, keep []bool) error {
			for row, value := range column.In(b) {
				keep[row] = value != 1
			}
			return nil
		})
}

// riskOrZero copies the flags, and hides that any is missing.
var riskOrZero = pipeline.HydratorFunc(pipeline.Spec{Name: "risk", Reads: []pipeline.Key{flaggedColumn}, Writes: []pipeline.Key{riskColumn}},
	func(_ context.Context, _ *pipeline.Request, b *pipeline.Batch) error {
		for row, flag := range flaggedColumn.In(b) {
			if riskColumn.In(b)[row] = flag; math.IsNaN(flag) {
				riskColumn.In(b)[row] = 0
			}
		}
		return nil
	})

func TestFiltersDropWhatCouldNotBeRead(t *testing.T) {
	whole := readFlags(func(*pipeline.Request, *pipeline.Data) error { return nil })
	reverse := pipeline.SelectorFunc(pipeline.Spec{Name: "reverse"},
		func(_ context.Context, _ *pipeline.Request, _ *pipeline.Batch, rows []int) ([]int, error) {
			slices.Reverse(rows)
			return rows, nil
		})
	for name, c := range map[string]struct {
		reader pipeline.Stage
		want   []string
	}{
		"absent values pass": {whole, []string{"2", "3", "4"}},
		"a reader that is off": {
			pipeline.When(pipeline.Condition{Holds: func(*pipeline.Request) bool { return false }}, whole), []string{"1", "2", "3", "4"},
		},
		"a reader that failed": {
			pipeline.Optional(readFlags(func(*pipeline.Request, *pipeline.Data) error { return errStoreDown }), 0), nil,
		},
		"a reader that says which rows failed": {readFlags(func(req *pipeline.Request, d *pipeline.Data) error {
			req.Degrade(errStoreDown)
			d.MarkUnread(3)
			return nil
		}), []string{"2", "3"}},
		"a reader that does not say": {readFlags(func(req *pipeline.Request, _ *pipeline.Data) error {
			req.Degrade(errStoreDown)
			return nil
		}), []string{"2"}},
		"a feature that is not built": {readFlags(func(_ *pipeline.Request, d *pipeline.Data) error {
			d.Reset(4)
			d.Unbuilt = true
			return nil
		}), nil},
	} {
		for way, rest := range map[string][]pipeline.Stage{
			"directly":                  {dropOnes(flaggedColumn)},
			"through a computed column": {riskOrZero, dropOnes(riskColumn)},
			"after the rows have moved": {reverse, riskOrZero, reverse, dropOnes(riskColumn)},
		} {
			page := pipelinetest.Run(t, pipeline.Request{}, append([]pipeline.Stage{pipelinetest.Items("1", "2", "3", "4"), c.reader}, rest...)...)
			if got := pipelinetest.IDs(page); !slices.Equal(got, c.want) {
				t.Errorf("%s, %s: the page is %q, want %q", name, way, got, c.want)
			}
		}
	}
}

func TestAFilterWhoseLoaderFailedDropsAll(t *testing.T) {
	muted := pipeline.NewValue[[]pipeline.ID]("muted")
	loader := pipeline.LoaderFunc(pipeline.Spec{Name: "load", Writes: []pipeline.Key{muted}},
		func(context.Context, *pipeline.Request) error { return errStoreDown })
	keepAll := pipeline.FilterFunc(pipeline.Spec{Name: "mute", Reads: []pipeline.Key{muted}},
		func(context.Context, *pipeline.Request, *pipeline.Batch, []bool) error { return nil })
	page := pipelinetest.Run(t, pipeline.Request{}, pipelinetest.Items("1"), pipeline.Optional(loader, 0), keepAll)
	if len(page.Items) > 0 || !slices.Contains(page.Degraded, "load") || page.Exhausted {
		t.Errorf("the page is %+v", page)
	}
}

func TestNoOverrideReachesAMandatoryStage(t *testing.T) {
	strict := experiment.Bool("strict", true)
	whenStrict := pipeline.Condition{Params: []pipeline.Param{strict}, Holds: strict.Get}
	feed, err := pipeline.Config{Params: pipeline.Params{"flags.timeout": "1s"}}.New("home",
		pipelinetest.Items("1", "2"),
		pipeline.Optional(readFlags(func(*pipeline.Request, *pipeline.Data) error { return nil }), 0),
		riskOrZero,
		pipelinetest.Scores(1, 2),
		pipeline.Mandatory(pipeline.When(whenStrict, dropOnes(riskColumn))),
	)
	if err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]any{
		"safe.enabled": false, "safe.timeout": "1ms", "strict": false, "risk.enabled": false, "flags.enabled": false, "flags.timeout": "1ms",
	} {
		_, err := feed.Run(t.Context(), pipeline.Request{User: "ann", Params: pipeline.Params{name: value}})
		if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), "the stage safe is mandatory") {
			t.Errorf("setting %s gave %v", name, err)
		}
		// A source of flags asks the parameter itself, and keeps the default if it refuses.
		i := slices.IndexFunc(feed.Params(), func(p pipeline.Param) bool { return p.Name() == name })
		if _, err := feed.Params()[i].Convert(value); err == nil {
			t.Errorf("the parameter %s takes %v", name, value)
		}
	}
	if err := feed.Check(pipeline.Params{"safe.enabled": true, "flags.timeout": "1s", "scores.enabled": false, "items.enabled": false}); err != nil {
		t.Errorf("harmless overrides gave %v", err)
	}
}

type failingCatalogue struct{ err error }

func (c failingCatalogue) Withheld(context.Context, time.Time) (pipeline.Set, error) {
	return nil, c.err
}

func TestACatalogueThatCannotAnswer(t *testing.T) {
	run := func(cause error) (*pipeline.Page, error) {
		feed, err := pipeline.Config{Catalogue: failingCatalogue{cause}}.New("home", pipelinetest.Items("1"))
		if err != nil {
			t.Fatal(err)
		}
		return feed.Run(t.Context(), pipeline.Request{User: "ann", Limit: 1})
	}
	if _, err := run(errStoreDown); !errors.Is(err, errStoreDown) {
		t.Errorf("a failure gave %v", err)
	}
	if page, err := run(pipeline.ErrStaleCatalogue); err != nil || !slices.Equal(page.Degraded, []string{pipeline.CatalogueStage}) {
		t.Errorf("a stale answer gave %+v, %v", page, err)
	}
}
