package embedded_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/store/embedded"
)

// The fault test runs a whole service on a store that misbehaves. The seed fixes each
// request and the sequence of faults; the scheduler decides how they meet.
const (
	callers   = 16
	users     = 64
	catalogue = 32
	pageSize  = 3

	// The clock moves by tick after every perTick requests.
	tick, perTick      = 20 * time.Minute, 100
	sentFor, viewedFor = time.Hour, 2 * time.Hour

	// In real time, a delay outlasts a hasty request's patience.
	delay, patience = 10 * time.Millisecond, 5 * time.Millisecond
)

var (
	seedFlag     = flag.Uint64("seed", 1, "the seed of TestFaults")
	requestsFlag = flag.Int64("requests", 3000, "how many requests TestFaults makes, not counting retries")
)

// errReplyLost is what a caller knows of a call to a process that died under it.
var errReplyLost = errors.New("the process died")

// A process is one run of the service.
type process struct {
	disk     *smallDisk
	store    *faultyStore
	features *featureclient.Client
	writer   *ingest.Writer
	feed     *pipeline.Pipeline
	dead     atomic.Bool
}

// A world is the service, its callers and their clock.
type world struct {
	oracle
	seed     uint64
	requests atomic.Int64

	upheaval sync.Mutex // one at a time
	starting sync.RWMutex
	running  *process
}

func TestFaults(t *testing.T) { runFaults(t, *seedFlag, *requestsFlag) }

func runFaults(t *testing.T, seed uint64, requests int64) {
	every := min(requests/8, 1000) // requests to an upheaval
	w := &world{seed: seed, oracle: oracle{seen: &tally{counts: map[string]int{}}, views: map[pair][]int{}, sends: map[pair][]interval{}}}
	check(t, w.start(t.Context(), newSmallDisk(vfs.NewCrashableMem())))
	defer func() { check(t, w.running.store.Close()) }()

	group, ctx := errgroup.WithContext(t.Context())
	for range callers {
		group.Go(func() (err error) {
			for n := w.requests.Add(1); n <= requests && err == nil && ctx.Err() == nil; n = w.requests.Add(1) {
				rng := rand.New(rand.NewPCG(seed, uint64(n)))
				if n%every == every/2 {
					err = w.upset(ctx, rng, n/every)
				}
				err = errors.Join(err, w.request(ctx, rng, n))
			}
			return err
		})
	}
	check(t, group.Wait())

	w.audit(t) // as cached
	check(t, w.cutPower(t.Context()))
	w.audit(t)
	w.checkCoverage(t, int(requests))
}

func (w *world) now() time.Time { return now.Add(time.Duration(w.requests.Load()/perTick) * tick) }

func (w *world) process() *process {
	w.starting.RLock()
	defer w.starting.RUnlock()
	return w.running
}

func (w *world) start(ctx context.Context, disk *smallDisk) error {
	store, err := embedded.Open("data", disk.options(embedded.WithCacheSize(16<<20), embedded.CheckpointEvery(20))...)
	if err != nil {
		return err
	}
	p := &process{disk: disk, store: &faultyStore{Store: store, seen: w.seen}}
	first := w.running == nil
	w.running = p
	schema := featureclient.Schema{
		Counters: []featureclient.Counter{{Name: "all"}, {Name: "recent", Window: 3 * time.Hour}},
		Tiles:    []time.Duration{time.Minute, time.Hour},
	}
	if p.features, err = featureclient.New(p.store, schema); err != nil {
		return err
	}
	if p.writer, err = ingest.NewWriter(ctx, p.store, p.features, ingest.WithClock(w.now), ingest.WithSimilarActions("none")); err != nil {
		return err
	}
	if first {
		if err := p.publish(ctx); err != nil {
			return err
		}
	}
	history, count := dedupclient.New(p.store), pipeline.Float("all")
	config := pipeline.Config{Clock: w.now, Timeout: time.Minute, Params: pipeline.Params{"sent.max_age": sentFor, "viewed.max_age": viewedFor}}
	p.feed, err = config.New("home",
		pipeline.Optional(stages.Newest(p.features), time.Minute),
		pipeline.Optional(stages.List(p.features, "picks").As("picks"), time.Minute),
		stages.DropSeen(history),
		pipeline.Optional(stages.Fetch(p.features, count), time.Minute),
		stages.WeightedSum(stages.Weight(count, 1)),
		stages.Top(),
		stages.MarkSent(history),
	)
	p.store.setFaults(rand.New(rand.NewPCG(^w.seed, uint64(w.requests.Load()))))
	return err
}

// publish puts the whole catalogue in both lists.
func (p *process) publish(ctx context.Context) error {
	var items []ingest.Item
	var picks []featureclient.Scored
	for i := range catalogue {
		items = append(items, ingest.Item{ID: strconv.Itoa(i), Published: now})
		picks = append(picks, featureclient.Scored{ID: strconv.Itoa(i)})
	}
	return errors.Join(p.writer.PutItems(ctx, items), p.features.PutList(ctx, "picks", picks))
}

// upset brings about the nth upheaval, while the other callers go on.
func (w *world) upset(ctx context.Context, rng *rand.Rand, n int64) error {
	w.upheaval.Lock()
	defer w.upheaval.Unlock()
	switch n % 4 {
	case 0:
		w.seen.add("power cut")
		return w.cutPower(ctx)
	case 1:
		w.seen.add("restart")
		w.starting.Lock()
		defer w.starting.Unlock()
		return errors.Join(w.running.store.Close(), w.start(ctx, w.running.disk))
	}
	disk := w.process().disk
	disk.room.Store(rng.Int64N(20))
	for err := error(nil); !errors.Is(err, syscall.ENOSPC); {
		if err = w.askForPage(ctx, rng); ctx.Err() != nil || w.unexpected(err) != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
	if n%4 == 2 {
		w.seen.add("power cut on a full disk")
		return w.cutPower(ctx)
	}
	disk.free()
	for ctx.Err() == nil {
		if err := w.process().writer.Sweep(ctx); err == nil { // unlike a feed, it always writes
			w.seen.add("recovery from a full disk")
			break
		} else if w.unexpected(err) != nil {
			return err
		}
	}
	return nil
}

func (w *world) cutPower(ctx context.Context) error {
	w.starting.Lock()
	defer w.starting.Unlock()
	old := w.running
	old.dead.Store(true)
	disk := old.disk.afterPowerCut()
	return errors.Join(old.store.Close(), w.start(ctx, disk))
}

// unexpected returns err unless a fault explains it.
func (w *world) unexpected(err error) error {
	// A read that is under way as the store recovers from a full disk is told to try again.
	if errors.Is(err, pipeline.ErrUnavailable) && strings.Contains(err.Error(), "has just recovered from a failed write") {
		w.seen.add("read across a recovery")
		return nil
	}
	for _, cause := range []error{errInjected, errReplyLost, syscall.ENOSPC, embedded.ErrClosed, context.DeadlineExceeded, pipeline.ErrOverloaded} {
		if errors.Is(err, cause) {
			if w.seen.add("caller heard: " + cause.Error()); errors.Is(err, pipeline.ErrUnavailable) {
				time.Sleep(2 * delay) // or an outage would use up the requests
			}
			return nil
		}
	}
	return err
}

func (w *world) request(ctx context.Context, rng *rand.Rand, n int64) error {
	switch {
	case n%12 == 0:
		return w.sendEvents(ctx, rng, n)
	case n%10 == 0:
		w.process().features.Invalidate("picks", featureclient.NewestList) // or their reads would be too few to fail
	}
	return w.unexpected(w.askForPage(ctx, rng))
}

// pickUser favours a few, so that one user's requests overlap.
func pickUser(rng *rand.Rand) string { return "u" + strconv.Itoa(rng.IntN(1+rng.IntN(users))) }

func (w *world) askForPage(ctx context.Context, rng *rand.Rand) error {
	req := pipeline.Request{User: pickUser(rng), Limit: pageSize, Detail: pipeline.DetailAll}
	switch rng.IntN(20) {
	case 0:
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	case 1, 2:
		req.Params = pipeline.Params{"fetch.timeout": patience, "picks.timeout": patience}
	}
	p, began := w.process(), w.at(w.now())
	page, err := p.feed.Run(ctx, req)
	if err != nil {
		return err
	} else if p.dead.Load() {
		return errReplyLost
	}
	return w.deliver(req.User, page, began, w.now())
}

// sendEvents sends a few events until it learns that they are stored, and never after.
func (w *world) sendEvents(ctx context.Context, rng *rand.Rand, n int64) error {
	events := make([]ingest.Event, 1+rng.IntN(2))
	for i := range events {
		// Half have no id, and are told apart by the nanoseconds of their time.
		late := time.Duration(1+rng.IntN(120))*time.Minute - time.Duration(2*n+int64(i))
		events[i] = ingest.Event{User: pickUser(rng), Item: strconv.Itoa(rng.IntN(catalogue)), Action: "view", Time: w.now().Add(-late)}
		if rng.IntN(2) == 0 {
			events[i].ID = fmt.Sprint(n, "/", i)
		}
	}
	w.offer(events)
	for ctx.Err() == nil {
		p := w.process()
		result, err := p.writer.Write(ctx, events)
		if err == nil && p.dead.Load() {
			err = errReplyLost
		}
		if err == nil {
			if w.acknowledge(events); result.Duplicates > 0 {
				w.seen.add("retry of stored events")
			}
			break
		} else if w.unexpected(err) != nil {
			return err
		}
	}
	return nil
}

// audit checks the counts and the log, once every event has been acknowledged.
func (w *world) audit(t *testing.T) {
	p := w.process()
	p.store.setFaults(nil)
	ids := make([]pipeline.ID, catalogue)
	for i := range ids {
		ids[i] = pipeline.ID(i)
	}
	for counter, from := range map[string]time.Time{"all": {}, "recent": w.now().Truncate(time.Minute).Add(-3 * time.Hour)} {
		got := pipeline.Data{Name: counter}
		eventually(t, func() error { return p.features.Read(t.Context(), featureclient.Item, ids, w.now(), &got) })
		if want := w.counts(from); !slices.Equal(got.Floats, want) {
			t.Errorf("miscount: %s\n got %v\nwant %v", counter, got.Floats, want)
		}
	}
	logged := 0
	for _, err := range p.store.Events(t.Context()) {
		check(t, err)
		logged++
	}
	if logged != len(w.events) {
		t.Errorf("miscount: the log has %d events, and %d were acknowledged", logged, len(w.events))
	}
}

// checkCoverage fails a run that proves too little.
func (w *world) checkCoverage(t *testing.T, requests int) {
	w.seen.mu.Lock()
	defer w.seen.mu.Unlock()
	counts := w.seen.counts
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%7d %s", counts[what], what)
	}
	needed := []string{
		"power cut", "restart", "power cut on a full disk", "recovery from a full disk",
		"caller heard: " + syscall.ENOSPC.Error(), "caller heard: " + context.DeadlineExceeded.Error(),
		"page without newest", "page without picks", "page without fetch", "item back after the window", "retry of stored events",
	}
	for _, call := range []string{"write history", "write events", "read history", "read counters", "read lists", "read entries"} {
		needed = append(needed, call+": error", call+": lost reply", call+": delay")
	}
	for _, what := range needed {
		if counts[what] == 0 {
			t.Errorf("there was no %q", what)
		}
	}
	if counts["whole page"] < requests/3 {
		t.Errorf("only %d of %d requests got a whole page", counts["whole page"], requests)
	}
}
