package telemetry

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
)

// Recent is what a process did in the last quarter of an hour. The process keeps it itself, so
// that its admin page needs no system of metrics. Each slice has 60 steps, oldest first, and
// the last of them is still under way.
type Recent struct {
	// Started is when the telemetry was made, and Now when this was read from it.
	Started, Now time.Time
	// Feeds has the requests of each feed that had any. See [Telemetry.Wrap].
	Feeds map[string][]Tally
	// Methods has the calls of each method of the server that had any.
	Methods map[string][]Tally
	// Events has what [Telemetry.NoteEvents] and [Telemetry.NoteTopic] were told.
	Events []Intake
	// Topic is the latest that NoteTopic was told, or nil.
	Topic *Topic
}

// A Topic is the state of the stream from which a process reads its events.
type Topic struct {
	// Backlog is the number of records that were not yet stored when it was Measured.
	Backlog  int64
	Measured time.Time
	// Storing is how long the records in hand have been waiting for the store.
	Storing time.Duration
	// Dead records could not be understood, and Lost ones were deleted before they were read.
	// Both count from the start of the process.
	Dead, Lost int64
}

// history is what a [Recent] is read from.
type history struct {
	started        time.Time
	feeds, methods tallies
	events         series[Intake]
	topic          atomic.Pointer[Topic]
}

// addCall takes a cancelled call for one that went well, since that is how a replica ends its
// stream to the dedup service, and a probe its watch. A feed's tally has its own cancelled requests.
func (h *history) addCall(method string, began time.Time, err error) {
	if err != nil && rpc.ToStatus(err).Code() == codes.Canceled {
		err = nil
	}
	h.methods.add(method, began, nil, err)
}

// Recent returns a copy of the recent history.
func (t *Telemetry) Recent() Recent {
	h, now := &t.history, time.Now()
	recent := Recent{Started: h.started, Now: now, Feeds: h.feeds.read(now), Methods: h.methods.read(now), Events: h.events.read(now)}
	if topic := h.topic.Load(); topic != nil {
		recent.Topic = new(*topic)
	}
	return recent
}

// Wrap returns feed, such that its requests are in [Recent] under name, which must not come from
// a caller. A server does this itself, outside its guard. A request that passes through several
// wrappers is counted by the outermost.
func (t *Telemetry) Wrap(name string, feed pipeline.Runner) pipeline.Runner {
	return countedFeed{feed, name, &t.history.feeds}
}

type countedFeed struct {
	pipeline.Runner
	name    string
	tallies *tallies
}

// countedKey marks the context of a request that a wrapper is counting.
type countedKey struct{}

func (f countedFeed) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	if req.DryRun || ctx.Value(countedKey{}) != nil {
		return f.Runner.Run(ctx, req)
	}
	began := time.Now()
	page, err := f.Runner.Run(context.WithValue(ctx, countedKey{}, true), req)
	var degraded []string
	if page != nil {
		degraded = page.Degraded
	}
	f.tallies.add(f.name, began, degraded, err)
	return page, err
}

// NoteEvents adds to [Recent] events that have just been taken in, by the lag of each, and says
// how many of them were repeats.
func (t *Telemetry) NoteEvents(lags iter.Seq[time.Duration], repeats int) {
	batch := Intake{Repeats: repeats}
	for lag := range lags {
		batch.Events++
		batch.Lag.add(lag)
	}
	t.history.events.update(time.Now(), func(step *Intake) { step.Merge(&batch) })
}

// NoteTopic adds the state of the topic to [Recent]. Call it every few seconds.
func (t *Telemetry) NoteTopic(topic Topic) {
	change := Intake{Backlog: topic.Backlog, Dead: topic.Dead, Lost: topic.Lost}
	if before := t.history.topic.Swap(&topic); before != nil {
		change.Dead, change.Lost = topic.Dead-before.Dead, topic.Lost-before.Lost
	}
	t.history.events.update(time.Now(), func(step *Intake) { step.Merge(&change) })
}

// tallies has a series for each name that has had a request lately.
type tallies struct {
	byName sync.Map // of string to *series[Tally]
}

func (t *tallies) add(name string, began time.Time, degraded []string, err error) {
	now := time.Now()
	count := func(step *Tally) { step.add(now.Sub(began), degraded, err) }
	if known, ok := t.byName.Load(name); ok {
		known.(*series[Tally]).update(now, count)
		return
	}
	// Reading forgets the idle names, so that feeds which reloads have removed do not pile up.
	t.read(now)
	// The series has its request before it is listed, or a reader could forget it as idle.
	fresh := new(series[Tally])
	fresh.update(now, count)
	if known, raced := t.byName.LoadOrStore(name, fresh); raced {
		known.(*series[Tally]).update(now, count)
	}
}

// read returns the steps of each name that has a request in them, and forgets the other names.
func (t *tallies) read(now time.Time) map[string][]Tally {
	all := map[string][]Tally{}
	for name, s := range t.byName.Range {
		recent := s.(*series[Tally]).read(now)
		if slices.ContainsFunc(recent, func(step Tally) bool { return step.Requests > 0 }) {
			all[name.(string)] = recent
		} else {
			t.byName.CompareAndDelete(name, s)
		}
	}
	return all
}
