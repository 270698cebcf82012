//go:build integration

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	sdk "github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/store/scylla"
)

// A shop is generated traffic on a topic, with the events that should end up counted.
type shop struct {
	stream
	cfg       sdk.Config
	publisher *kafka.Publisher
	store     *scylla.Store
	rng       *rand.Rand
	events    []ingest.Event
}

const shopItems = 200

func newShop(t *testing.T) *shop {
	s := &shop{stream: newStream(t, scyllaSection(t)+"feature_store: {staleness: 200ms}"), rng: rand.New(rand.NewPCG(17, 4))}
	s.cfg = must(sdk.LoadConfig(s.config))
	s.publisher = must(kafka.NewPublisher(t.Context(), must(s.cfg.KafkaConfig()), s.cfg.Schema()))
	s.store = must(scylla.Open(t.Context(), must(s.cfg.ScyllaConfig())))
	t.Cleanup(func() { s.publisher.Close(); s.store.Close() })
	return s
}

func (s *shop) publish(n int) error {
	for range n {
		s.events = append(s.events, ingest.Event{
			ID: strconv.Itoa(len(s.events)), User: fmt.Sprint("user-", s.rng.IntN(300)), Item: strconv.Itoa(s.rng.IntN(shopItems)),
			Action: "view", Time: time.Now().Add(-time.Duration(s.rng.IntN(3)) * 30 * time.Hour),
		})
	}
	_, err := s.publisher.Write(s.Context(), s.events[len(s.events)-n:])
	return err
}

func (s *shop) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// awaitCounted waits until the reader has stored what the topic holds now, while more may come.
func (s *shop) awaitCounted() {
	ends := must(s.admin.ListEndOffsets(s.Context(), s.topic))
	eventually(s.TB, time.Minute, func() (err error) {
		time.Sleep(100 * time.Millisecond)
		stored, _ := s.admin.FetchOffsets(s.Context(), s.topic) // There is no group at first.
		ends.Each(func(end kadm.ListedOffset) {
			if o, _ := stored.Lookup(s.topic, end.Partition); o.At < end.Offset {
				err = fmt.Errorf("partition %d is at %d of %d", end.Partition, o.At, end.Offset)
			}
		})
		return err
	})
}

// watchReplica asks for pages and totals until ctx ends. No page may be short, and no total may fall.
func watchReplica(ctx context.Context, api testproc.API, pages *atomic.Int64) error {
	var ids []string
	for item := range shopItems {
		ids = append(ids, strconv.Itoa(item))
	}
	for highest := make([]float64, shopItems); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		page, err := api.Feed(fmt.Sprint("reader-", pages.Add(1)), 10)
		if err != nil || len(page) != 10 {
			return fmt.Errorf("a page has %d items: %w", len(page), err)
		}
		var features struct{ Columns map[string][]float64 }
		if err := api.Post("/v1/features", object{"entity": "item", "ids": ids, "features": []string{"events_all"}}, &features); err != nil {
			return err
		}
		for item, total := range features.Columns["events_all"] {
			if total < max(highest[item], 1) {
				return fmt.Errorf("the total of item %d fell from %v to %v", item, highest[item], total)
			}
			highest[item] = total
		}
	}
	return nil
}

func TestIntegrationRestoreFromAnOldBackupUnderLoad(t *testing.T) {
	s := newShop(t)
	dir, backup := filepath.Join(t.TempDir(), "ledger"), t.TempDir()
	restore := []string{"restore", "--from", backup, "--data", dir}
	ingester := s.ingest(dir)
	s.ok(s.publish(4000))
	s.awaitCounted()
	winnow.Run(t, "backup", "--admin", ingester.Match[1], "--to", backup)

	var (
		load  errgroup.Group
		pages atomic.Int64
	)
	publishing, stopPublishing := context.WithCancel(t.Context())
	watching, stopWatching := context.WithCancel(t.Context())
	defer stopPublishing()
	defer stopWatching()
	replicas := []*testproc.Server{winnow.Serve(t, "--config", s.config), winnow.Serve(t, "--config", s.config)}
	for _, replica := range replicas {
		load.Go(func() error { return watchReplica(watching, replica.API, &pages) })
	}
	published := make(chan error, 1)
	go func() {
		var err error
		for ; err == nil && publishing.Err() == nil; time.Sleep(50 * time.Millisecond) {
			err = s.publish(20)
		}
		published <- err
	}()

	// After the backup come a restart, an import that the topic never sees, and changes that
	// would do harm if they were repeated carelessly.
	ingester.Kill()
	winnow.Run(t, "import", "--data", dir, "--config", s.config, "--events", writeFile(t, "events.csv", fmt.Sprintf("user,item,action,time\nivy,imported,view,%d\n", time.Now().Unix())))
	ingester = s.ingest(dir)
	s.ok(postView(replicas[0].API, "ann", "before"))
	s.ok(s.publisher.RemoveUsers(t.Context(), ingest.Removal{Users: []string{"ann"}}))
	s.ok(s.publisher.DeleteItems(t.Context(), []string{"reissued", "withdrawn"}))
	s.awaitCounted()
	s.ok(s.publisher.PutItems(t.Context(), []ingest.Item{{ID: "reissued", Published: time.Now()}}))
	s.ok(postView(replicas[0].API, "ann", "after"))
	sentToAnn := must(replicas[0].Feed("ann", 10))
	s.awaitCounted()
	s.wantRefusal("still running", "restore", "--from", backup, "--data", t.TempDir())

	ingester.Kill()
	s.ok(os.RemoveAll(dir))
	s.ok(postView(replicas[0].API, "bob", "meanwhile"))
	winnow.Run(t, append(restore, "--config", s.config)...)
	s.ingest(dir)
	s.awaitCounted()
	stopPublishing()
	s.ok(<-published)
	s.drain()
	stopWatching()
	s.ok(load.Wait())
	t.Logf("%d pages were full, through %d events", pages.Load(), len(s.events))

	features := must(featureclient.New(s.store, s.cfg.Schema()))
	wantCounts(t, features, featureclient.Item, s.events, func(e ingest.Event) string { return e.Item },
		map[string]int64{"events_1h": 60, "events_1d": 1440, "events_7d": 7 * 1440, "events_all": 1e9})
	for _, replica := range replicas {
		for item, want := range map[string]float64{"imported": 0, "before": 1, "after": 1, "meanwhile": 1} {
			eventually(t, time.Minute, func() error { return wantCount(replica.API, item, "events_all", want) })
		}
	}
	wantViewed(t, s.store, []ingest.Event{{User: "ann", Item: "after"}, {User: "bob", Item: "meanwhile"}})
	rest := must(replicas[1].Feed("ann", 2*shopItems))
	if slices.ContainsFunc(sentToAnn, func(item string) bool { return slices.Contains(rest, item) }) {
		t.Errorf("the erasure was repeated: ann was sent %v, and is offered %v", sentToAnn, rest)
	}
	if !slices.Contains(rest, "reissued") || slices.Contains(rest, "withdrawn") || slices.Contains(rest, "imported") {
		t.Errorf("ann is offered %v; want reissued, and neither withdrawn nor imported", rest)
	}
}

func TestIntegrationRestoreRefusesWhatWouldLoseCounts(t *testing.T) {
	s := newShop(t)
	dir, backup := t.TempDir(), t.TempDir()
	ingester := s.ingest(dir)
	s.ok(s.publish(100))
	s.drain()
	winnow.Run(t, "backup", "--admin", ingester.Match[1], "--to", backup)
	s.ok(s.publish(100))
	s.drain()
	ingester.Kill()
	owner := must(s.store.ReadOwner(t.Context()))

	// Each refusal leaves the folder empty for the next try.
	fresh := t.TempDir()
	restore := []string{"restore", "--from", backup, "--data", fresh}
	s.wantRefusal("holds no ledger", "restore", "--data", fresh)
	s.wantRefusal("empty", "restore", "--from", backup, "--data", dir)
	s.wantRefusal("no backup of its ledger", "restore", "--from", catalogue(t, 3), "--data", fresh)

	changed := s.stream
	changed.config = writeFile(t, "feed.yaml", string(must(os.ReadFile(s.config)))+"\npipeline: [newest, top]")
	changed.wantRefusal("would change the counters", restore...)

	ends := must(s.admin.ListEndOffsets(t.Context(), s.topic))
	s.ok(must(s.admin.DeleteRecords(t.Context(), ends.Offsets())).Error())
	s.wantRefusal(`no longer holds .* begins at offset \d+, and the backup needs it from \d+`, restore...)
	if now := must(s.store.ReadOwner(t.Context())); now != owner {
		t.Errorf("the owner is %v, and was %v", now, owner)
	}

	// The ledger that was there all along lacks nothing.
	winnow.Run(t, "restore", "--data", dir, "--config", s.config)
}
