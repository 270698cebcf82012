package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// An explanation is what both /explain and /explain.json show.
type explanation struct {
	Feed        string       `json:"feed"`
	User        string       `json:"user"`
	Time        time.Time    `json:"time"`
	Runs        []*run       `json:"runs"`
	Differences *differences `json:"differences,omitempty"`
	Notices     []notice     `json:"notices,omitempty"`
	// Error is the first run's, if no run succeeded.
	Error *problem `json:"error,omitempty"`
}

type problem struct {
	Message string `json:"message"`
}

// A run is one dry run.
type run struct {
	Name string `json:"name"` // A or B
	Arms []arm  `json:"arms"`
	// Params are those that the arms and overrides change.
	Params    map[string]string `json:"params"`
	Exhausted bool              `json:"exhausted"`
	Degraded  []string          `json:"degraded"`
	Millis    float64           `json:"ms"`
	RowsRead  int               `json:"rows_read"`
	Timeline  []call            `json:"timeline"`
	Funnel    []level           `json:"funnel"`
	Items     []*item           `json:"items"`
	RunnersUp []*item           `json:"runners_up"`
	WhyNot    *verdict          `json:"why_not,omitempty"`
	// LabelsError is why items lack their labels.
	LabelsError string `json:"labels_error,omitempty"`
	// Error is why the run made no page. Its timeline then goes as far as it got.
	Error   string `json:"error,omitempty"`
	failure error
}

type arm struct {
	Name   string `json:"name"`
	Forced bool   `json:"forced"`
}

// A call is one call of a stage. A stage has one in each round.
type call struct {
	Stage  string        `json:"stage"`
	Kind   pipeline.Kind `json:"kind"`
	Start  float64       `json:"start_ms"`
	Millis float64       `json:"ms"`
	In     int           `json:"in"`
	Out    int           `json:"out"`
	Off    bool          `json:"off,omitempty"`
	Error  string        `json:"error,omitempty"`
	// Unfinished says that the run failed before the stage had answered.
	Unfinished bool `json:"unfinished,omitempty"`
}

// A level of the funnel is how many candidates a stage offered, or left.
type level struct {
	Stage   string        `json:"stage"`
	Kind    pipeline.Kind `json:"kind"`
	Count   int           `json:"count"`
	Dropped int           `json:"dropped"`
}

// The levels that are the engine's own.
const (
	kindMerge pipeline.Kind = "merge"
	kindPage  pipeline.Kind = "page"
)

// explain makes the dry runs that a query asks for. If they all fail, it returns both the
// explanation, for their timelines, and the first one's error.
func (h *handler) explain(ctx context.Context, rawQuery string) (*explanation, error) {
	sides, err := h.parse(rawQuery)
	if err != nil {
		return nil, err
	}
	ctx = hooks.Mute(ctx) // the reads of labels are no more serving than the dry run is
	if err := h.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer h.slots.Release(1)

	// The sides share a time, and the id that chance hangs on, so that they differ
	// only by their parameters.
	e, id := &explanation{Feed: h.feed.Name(), User: sides[0].request.User, Time: h.feed.Now().UTC()}, rand.Text()
	for i, s := range sides {
		s.request.Now, s.request.ID = e.Time, id
		r, err := h.run(ctx, s)
		if err != nil {
			return nil, err
		}
		r.Name, e.Runs = "AB"[i:i+1], append(e.Runs, r)
	}
	e.Notices = h.checkDryRun(ctx, sides[0].request, e.Runs)
	if len(e.Runs) == 2 {
		e.Differences = h.compare(e.Runs[0], e.Runs[1])
	}
	if slices.ContainsFunc(e.Runs, func(r *run) bool { return r.failure == nil }) {
		return e, nil
	}
	e.Error = &problem{e.Runs[0].Error}
	return e, e.Runs[0].failure
}

// A tap notes a request as the experiments left it.
type tap struct {
	pipeline.Runner
	request pipeline.Request
}

func (t *tap) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	t.request = req
	return t.Runner.Run(ctx, req)
}

// run returns an error only if the request is at fault. Any other failure is part of the run.
func (h *handler) run(ctx context.Context, s side) (*run, error) {
	tapped := &tap{Runner: h.feed}
	feed := pipeline.Runner(tapped)
	if s.source != nil {
		feed = experiment.Apply(feed, s.source)
	}
	began := time.Now()
	page, err := feed.Run(ctx, s.request)
	r := &run{
		Arms: []arm{}, Params: h.changed(tapped.request.Params), Millis: millis(time.Since(began)),
		Degraded: []string{}, Timeline: []call{}, Funnel: []level{}, Items: []*item{}, RunnersUp: []*item{},
	}
	for _, a := range tapped.request.Arms {
		r.Arms = append(r.Arms, arm{armName(a), a.Forced})
	}
	stageErr, inStage := errors.AsType[*pipeline.StageError](err)
	switch {
	case err == nil:
		h.showPage(ctx, r, s.request, page)
		return r, nil
	case inStage:
		r.Timeline = timeline(stageErr.Trace)
	case errors.Is(err, pipeline.ErrInvalid):
		return nil, err
	}
	r.failure, r.Error = err, err.Error()
	return r, nil
}

// showPage fills in a run that succeeded.
func (h *handler) showPage(ctx context.Context, r *run, req pipeline.Request, page *pipeline.Page) {
	r.Exhausted, r.Degraded, r.RowsRead = page.Exhausted, append(r.Degraded, page.Degraded...), page.RowsRead
	r.Timeline, r.Funnel, r.Items, r.RunnersUp = timeline(page.Trace), funnel(page), items(page), runnersUp(page)
	shown, times := slices.Concat(r.Items, r.RunnersUp), timeSourcesOf(h.feed)
	if req.Follow != "" {
		r.WhyNot = whyNot(req.Follow, page, times)
		shown = append(shown, r.WhyNot.items()...)
	}
	for _, it := range shown {
		times.date(it)
	}
	if err := h.label(ctx, req.Now, shown); err != nil {
		r.LabelsError = err.Error()
	}
	r.RunnersUp = slices.DeleteFunc(r.RunnersUp, func(it *item) bool { return it.ID == "" })
}

func timeline(trace []pipeline.Span) []call {
	calls := make([]call, len(trace))
	for i, span := range trace {
		calls[i] = call{
			Stage: span.Stage, Kind: span.Kind, Start: millis(span.Start), Millis: millis(span.Duration),
			In: span.In, Out: span.Out, Off: span.Off, Unfinished: span.Unfinished,
		}
		if span.Err != nil {
			calls[i].Error = span.Err.Error()
		}
	}
	return calls
}

// changed returns the overrides that differ from the pipeline's settings.
func (h *handler) changed(overrides pipeline.Params) map[string]string {
	changed := map[string]string{}
	for _, p := range h.feed.Params() {
		if given, ok := overrides[p.Name()]; ok {
			if value, err := p.Convert(given); err == nil && value != h.feed.Setting(p.Name()) {
				changed[p.Name()] = experiment.Format(value)
			}
		}
	}
	return changed
}

// funnel counts the candidates of the last round.
func funnel(page *pipeline.Page) (levels []level) {
	var order []string
	last := map[string]pipeline.Span{}
	for _, span := range page.Trace {
		if _, again := last[span.Stage]; !again {
			order = append(order, span.Stage)
		} else if span.Kind == pipeline.KindSource && span.Err != nil && span.IDs == nil {
			continue // its earlier offers stand
		}
		last[span.Stage] = span
	}
	of := func(kinds ...pipeline.Kind) (spans []pipeline.Span) {
		for _, stage := range order {
			if span := last[stage]; slices.Contains(kinds, span.Kind) && !span.Off {
				spans = append(spans, span)
			}
		}
		return spans
	}

	offered := map[pipeline.ID]bool{}
	for _, span := range of(pipeline.KindSource) {
		own := map[pipeline.ID]bool{}
		for _, id := range span.IDs {
			own[id] = true
		}
		maps.Copy(offered, own)
		levels = append(levels, level{span.Stage, span.Kind, len(own), 0})
	}
	left := len(offered)
	levels = append(levels, level{"merged", kindMerge, left, 0})
	for _, span := range slices.Concat(of(pipeline.KindExcluder), of(pipeline.KindFilter, pipeline.KindSelector)) {
		left -= len(span.IDs)
		levels = append(levels, level{span.Stage, span.Kind, left, len(span.IDs)})
	}
	return append(levels, level{"page", kindPage, len(page.Items), left - len(page.Items)})
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// differences sets two runs against each other.
type differences struct {
	Params []paramDifference `json:"params"`
	// Shared counts the items on both pages, and Moved those of them whose place differs.
	Shared int `json:"shared"`
	Moved  int `json:"moved"`
	// Incomplete says that a run failed, so that only the parameters could be compared.
	Incomplete bool `json:"incomplete,omitempty"`
}

type paramDifference struct {
	Name string `json:"name"`
	A    string `json:"a"`
	B    string `json:"b"`
}

// compare also gives each item its place on the other page.
func (h *handler) compare(a, b *run) *differences {
	d := &differences{Params: []paramDifference{}, Incomplete: a.failure != nil || b.failure != nil}
	for _, p := range h.feed.Params() {
		if name := p.Name(); a.Params[name] != b.Params[name] {
			setting := experiment.Format(h.feed.Setting(name))
			d.Params = append(d.Params, paramDifference{name, cmp.Or(a.Params[name], setting), cmp.Or(b.Params[name], setting)})
		}
	}
	for _, x := range a.Items {
		if i := slices.IndexFunc(b.Items, func(y *item) bool { return y.id == x.id }); i >= 0 {
			y := b.Items[i]
			x.OtherRank, y.OtherRank = y.Rank, x.Rank
			if d.Shared++; x.Rank != y.Rank {
				d.Moved++
			}
		}
	}
	return d
}
