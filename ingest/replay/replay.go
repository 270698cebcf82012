// Package replay runs a pipeline on the events of the past, judges its pages by
// what the users did next, and writes rows to train on.
package replay

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// PageSize is how many items each request asks for.
const PageSize = 20

const (
	eventBatch = 20_000
	itemBatch  = 2_000
	// coldRequests bounds the requests that start with empty caches, so that their rows read can
	// be counted. They cost several times what the others do.
	coldRequests = 1000
)

// A World is a store that starts empty, and whose clock the replay sets.
type World interface {
	pipeline.Namer
	// SetClock never sets it back.
	SetClock(now time.Time)
	// EmptyCaches makes the next request read all that it needs from the store.
	EmptyCaches()
	PutItems(ctx context.Context, items []ingest.Item) error
	Write(ctx context.Context, events []ingest.Event) (ingest.Result, error)
}

// An Update is a write that a job made while the events happened, such as a model's new vectors.
type Update struct {
	Time time.Time
	// Store makes the write. The requests after Time see it.
	Store func(ctx context.Context) error
}

// A Replay says what to replay, and on what.
type Replay struct {
	Events Events
	// Items join the catalogue when they are published, or with their first event
	// if that is sooner.
	Items iter.Seq2[ingest.Item, error]
	Span  Span
	Goal  Goal
	// MaxRequests, if not 0, thins the requests evenly to that many.
	MaxRequests int
	// ViewActions are the actions that count as viewing; with none, all do.
	ViewActions []string
	// ViewWindow is what the trending baseline leaves out. It should be that of Feed.
	ViewWindow ViewWindow
	// Updates are in time order.
	Updates []Update
	// Attributes, if not nil, returns the attributes of a request.
	Attributes func(user string, at time.Time) map[string]string

	World World
	// Feed and Baseline read from World.
	Feed, Baseline pipeline.Runner
	// Arms are each tried on every request, as overrides of Feed.
	Arms []experiment.Variant

	// Rows, if not nil, gets the candidates that Feed scored.
	Rows *RowFile
	// Progress, if not nil, is told how many of the events have been passed.
	Progress func(done, total int)
}

// Run feeds the events to the world, and at the start of each visit in the span
// asks for a page. A request sees only the events strictly before it.
func (r *Replay) Run(ctx context.Context) (*Result, error) {
	s, err := r.newSession(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range sample(s.visits, coldRequests) {
		v.cold = true
	}
	// The trending baseline needs only the plan, so it runs beside the feed.
	var trend Trend
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if trend, err = s.tuneTrend(ctx, r.ViewWindow); err == nil {
			s.judgeTrend(trend, r.ViewWindow, s.trending)
		}
		return err
	})
	group.Go(func() error {
		return s.each(ctx, func(v *visit, req pipeline.Request) error { return s.ask(ctx, v, req) })
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	result := s.result()
	result.Trend = trend
	return result, nil
}

func (r *Replay) newSession(ctx context.Context) (*session, error) {
	if r.MaxRequests < 0 {
		return nil, fmt.Errorf("the most requests is %d, and must be positive, or 0 for all", r.MaxRequests)
	}
	p, err := r.newPlan(ctx)
	if err != nil {
		return nil, err
	}
	if r.MaxRequests > 0 {
		p.visits = sample(p.visits, r.MaxRequests)
	}
	s := &session{
		Replay: r, plan: p, known: idSet{}, viewed: map[string]idSet{}, updates: r.Updates,
		feed: newTally(), baseline: newTally(), trending: newTally(), arms: make([]*tally, len(r.Arms)),
		inspection: newInspection(),
	}
	return s, s.prepare()
}

// each brings the world to the start of each visit in turn, and calls ask with its request.
func (s *session) each(ctx context.Context, ask func(v *visit, req pipeline.Request) error) error {
	next, stop := iter.Pull2(s.Events.All())
	defer stop()
	s.next = next
	for _, v := range s.visits {
		for ; len(s.updates) > 0 && s.updates[0].Time.Before(v.start); s.updates = s.updates[1:] {
			if err := s.update(ctx, s.updates[0]); err != nil {
				return err
			}
		}
		if err := s.advance(ctx, v.start); err != nil {
			return err
		}
		// The id is the same in every run and arm, and so is any chance that hangs on it.
		req := pipeline.Request{
			ID:   v.user + "@" + strconv.FormatInt(v.start.UnixMilli(), 10),
			User: v.user, Now: v.start, Limit: PageSize, DryRun: true,
		}
		if s.Attributes != nil {
			req.Attributes = s.Attributes(v.user, v.start)
		}
		if err := ask(v, req); err != nil {
			return fmt.Errorf("the request of user %q at %s: %w", v.user, v.start.Format(time.RFC3339), err)
		}
	}
	return nil
}

// update stores u after all that came before it, so that its values replace older ones.
func (s *session) update(ctx context.Context, u Update) error {
	if u.Time.After(s.origin) { // The world's clock starts at the first event.
		if err := s.advance(ctx, u.Time); err != nil {
			return err
		}
	}
	if err := u.Store(ctx); err != nil {
		return fmt.Errorf("the update of %s: %w", u.Time.Format(time.RFC3339), err)
	}
	return nil
}

// A session is a replay under way.
type session struct {
	*Replay
	*plan

	next    func() (ingest.Event, error, bool)
	held    *ingest.Event // read, and not yet due
	done    int
	batch   []ingest.Event
	waiting []arrival // by time
	updates []Update  // not yet due

	known  idSet
	viewed map[string]idSet // of the users who ask

	feed, baseline, trending *tally
	inspection               *inspection
	arms                     []*tally
}

type arrival struct {
	at   time.Time
	item ingest.Item
}

func (s *session) prepare() error {
	for i, arm := range s.Arms {
		if s.arms[i] = s.feed; len(arm.Params) > 0 {
			s.arms[i] = newTally()
		}
	}
	for _, v := range s.visits {
		s.viewed[v.user] = idSet{}
	}
	if s.Items == nil {
		return nil
	}
	for item, err := range s.Items {
		if err != nil {
			return err
		}
		at := s.firstEvent(pipeline.IDOf(item.ID))
		if !item.Published.IsZero() && (at.IsZero() || item.Published.Before(at)) {
			at = item.Published
		}
		if !at.IsZero() {
			s.waiting = append(s.waiting, arrival{at, item})
		}
	}
	slices.SortStableFunc(s.waiting, func(a, b arrival) int { return a.at.Compare(b.at) })
	return nil
}

// advance gives the world all that came before now.
func (s *session) advance(ctx context.Context, now time.Time) error {
	s.World.SetClock(now)
	// Items go first, so that counters on their attributes need no recount.
	var items []ingest.Item
	for ; len(s.waiting) > 0 && s.waiting[0].at.Before(now); s.waiting = s.waiting[1:] {
		items = append(items, s.waiting[0].item)
		s.known[pipeline.IDOf(s.waiting[0].item.ID)] = true
	}
	for batch := range slices.Chunk(items, itemBatch) {
		if err := s.World.PutItems(ctx, batch); err != nil {
			return err
		}
	}
	for {
		if err := s.fill(now); err != nil || len(s.batch) == 0 {
			return err
		}
		if _, err := s.World.Write(ctx, s.batch); err != nil {
			return err
		}
		if s.done += len(s.batch); s.Progress != nil {
			s.Progress(s.done, s.events)
		}
	}
}

// fill makes the batch the next events before now.
func (s *session) fill(now time.Time) error {
	for s.batch = s.batch[:0]; len(s.batch) < eventBatch; s.held = nil {
		if s.held == nil {
			e, err, ok := s.next()
			if err != nil || !ok {
				return err
			}
			s.held = &e
		}
		e := *s.held
		if !e.Time.Before(now) {
			return nil
		}
		item := pipeline.IDOf(e.Item)
		s.batch, s.known[item] = append(s.batch, e), true
		if viewed := s.viewed[e.User]; viewed != nil && s.isView(e) {
			viewed[item] = true
		}
	}
	return nil
}

func (s *session) ask(ctx context.Context, v *visit, req pipeline.Request) error {
	judge := func(t *tally, feed pipeline.Runner, req pipeline.Request) (*pipeline.Page, error) {
		if v.cold {
			s.World.EmptyCaches()
		}
		page, err := feed.Run(ctx, req)
		if err == nil {
			t.addPage(v, page, s.viewed[v.user])
		}
		return page, err
	}
	if _, err := judge(s.baseline, s.Baseline, req); err != nil {
		return fmt.Errorf("most-popular: %w", err)
	}
	for i, arm := range s.Arms {
		if s.arms[i] == s.feed {
			continue
		}
		req := req
		req.Params, req.Arms = arm.Params, []pipeline.Arm{arm.Arm}
		if _, err := judge(s.arms[i], s.Feed, req); err != nil {
			return fmt.Errorf("arm %s of %s: %w", arm.Name, arm.Experiment, err)
		}
	}
	req.Detail = pipeline.DetailAll
	page, err := judge(s.feed, s.Feed, req)
	if err != nil {
		return err
	}
	s.inspection.add(v, page)
	if s.Rows == nil {
		return nil
	}
	return s.writeCandidates(ctx, v, page)
}

func (s *session) writeCandidates(ctx context.Context, v *visit, page *pipeline.Page) error {
	table := page.Candidates
	if err := s.Rows.start(columnsOf(table.Columns)); err != nil {
		return err
	}
	names, err := s.World.Names(ctx, table.IDs)
	if err != nil {
		return err
	}
	positions := make(map[pipeline.ID]int, len(page.Items))
	for i, item := range page.Items {
		positions[pipeline.IDOf(item.ID)] = i + 1
	}
	r := row{request: page.RequestID, user: v.user, time: v.start, features: make([]any, len(table.Columns))}
	for i, id := range table.IDs {
		if r.item, r.position, r.grade = names[i], positions[id], v.grades[id]; r.position > 0 {
			r.item = page.Items[r.position-1].ID // a source may know an id that the store does not
		}
		for c := range table.Columns {
			r.features[c] = table.Columns[c].Value(i)
		}
		if err := s.Rows.write(&r); err != nil {
			return err
		}
	}
	return nil
}
