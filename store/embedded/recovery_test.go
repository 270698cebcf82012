package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// writerOf returns a writer of some counters, and its client.
func writerOf(t *testing.T, s *embedded.Store, counters ...featureclient.Counter) (*ingest.Writer, *featureclient.Client) {
	t.Helper()
	features, err := featureclient.New(s, featureclient.Schema{Counters: counters})
	check(t, err)
	writer, err := ingest.NewWriter(t.Context(), s, features)
	check(t, err)
	return writer, features
}

// viewItemOne writes n new views of the item "1".
func viewItemOne(t *testing.T, writer *ingest.Writer, n int) error {
	_, err := writer.Write(t.Context(), slices.Repeat([]ingest.Event{{User: "u", Item: "1", Action: "view"}}, n))
	return err
}

func TestDiskThatFillsAsAFullCopyBegins(t *testing.T) {
	disk, popular := newSmallDisk(vfs.NewCrashableMem()), featureclient.Counter{Name: "views", Ranked: true}
	s := open(t, "data", disk.options()...)
	writer, _ := writerOf(t, s, popular)
	check(t, viewItemOne(t, writer, 3))
	copyAll := func() error {
		_, err := s.CopyTo(t.Context(), func(context.Context, featureclient.Update) error { return nil })
		return err
	}
	disk.room.Store(0)
	checkFull(t, copyAll())
	disk.free()
	eventually(t, copyAll)

	_, features := writerOf(t, open(t, "data", disk.afterPowerCut().options()...), popular)
	top, err := features.Top(t.Context(), "views", time.Now())
	check(t, err)
	if got, want := slices.Collect(top), []featureclient.Entry{{ID: 1, Score: 3}}; !slices.Equal(got, want) {
		t.Errorf("the top list is %v, want %v", got, want)
	}
}

func TestListIsSentAgainAfterALostReply(t *testing.T) {
	s := open(t, "", embedded.InMemory())
	writer, _ := writerOf(t, s)
	var (
		shared string
		reply  error
	)
	_, err := s.CopyTo(t.Context(), func(_ context.Context, u featureclient.Update) error {
		if bookmark, ok := u.Lists[ranking.Bookmark]; ok {
			shared = string(bookmark)
		}
		return reply
	})
	check(t, err)
	for _, step := range []struct {
		bookmark string
		reply    error
	}{{"first", nil}, {"second", errors.New("the reply was lost")}, {"first", nil}} {
		reply = step.reply
		if _, err := writer.Advance(t.Context(), nil, []byte(step.bookmark)); !errors.Is(err, reply) || shared != step.bookmark {
			t.Fatalf("after %+v the error is %v, and the shared store has %q", step, err, shared)
		}
	}
}

func TestReadsEndAfterAnUnsyncedCheckpointIsLost(t *testing.T) {
	disk := newSmallDisk(vfs.NewCrashableMem())
	s, err := embedded.Open("data", disk.options(embedded.NoSync())...)
	check(t, err)
	defer s.Close() // It fails, since writes were lost.

	// Until Pebble's log writer has gone idle, it writes new bytes out at once.
	time.Sleep(200 * time.Millisecond)
	disk.room.Store(0)
	writerOf(t, s) // Its checkpoints are small, so they wait in Pebble's buffer.
	for n := 0; err == nil; n++ {
		err = appendBulk(t, s, n)
	}
	// The store reopens from its disk, for reading only.
	eventually(t, func() error { _, err := s.ReadNames(t.Context(), []pipeline.ID{1}); return err })

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if _, err := s.ReadLists(ctx, []string{featureclient.RecentList("u")}); !errors.Is(err, pipeline.ErrUnavailable) {
		t.Errorf("got %v, want the store to be unavailable", err)
	}
}

// A restart repeats the moves in the notes, so they must not stand for more work than a
// checkpoint allows.
func TestMovesLeaveLittleToRepeat(t *testing.T) {
	const mostPending = 20
	for _, tc := range []struct{ events, moves, mostNotes int }{{10 * mostPending, 1, 0}, {0, 10 * mostPending, mostPending}} {
		t.Run(fmt.Sprintf("%+v", tc), func(t *testing.T) {
			s := open(t, "", embedded.InMemory(), embedded.CheckpointEvery(mostPending))
			writer, _ := writerOf(t, s, featureclient.Counter{Name: "views", Entity: "author"})
			check(t, viewItemOne(t, writer, tc.events))
			for author := range tc.moves {
				check(t, writer.PutItems(t.Context(), []ingest.Item{{ID: "1", Attributes: map[string]string{"author": "a" + strconv.Itoa(author)}}}))
			}
			if held, _ := s.Usage(t); held[keys.Notes] > tc.mostNotes {
				t.Errorf("there are %d notes", held[keys.Notes])
			}
		})
	}
}

func TestWritesFailWhileAnotherChangeIsStuckInARead(t *testing.T) {
	disk := newSmallDisk(vfs.NewCrashableMem())
	s := open(t, "data", disk.options()...)
	for n := range 20 {
		check(t, appendBulk(t, s, n))
	}
	check(t, s.Close())
	s = open(t, "data", disk.options(embedded.StallLimit(time.Second), embedded.WithCacheSize(1))...)
	writer, _ := writerOf(t, s)

	resumed := make(chan struct{})
	disk.before.Store(new(func(op errorfs.Op) error { //nolint:unparam // The hook has this type.
		if op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".sst") {
			<-resumed
		}
		return nil
	}))
	var calls sync.WaitGroup
	defer calls.Wait()
	defer close(resumed)
	calls.Go(func() { _ = s.EraseHistory(t.Context(), "u") }) // It reads tables under the write lock.
	eventually(t, func() error {
		if s.Health() == nil {
			return errors.New("the stall has not been noticed")
		}
		return nil
	})

	written := make(chan error, 1)
	calls.Go(func() { written <- viewItemOne(t, writer, 1) })
	select {
	case err := <-written:
		checkNames(t, err, embedded.ErrStalled, ".sst")
	case <-time.After(10 * time.Second):
		t.Error("the write waits for the disk")
	}
}

func TestMoveKeepsExtremesThatHaveLeftTheLog(t *testing.T) {
	s := open(t, "", embedded.InMemory(), embedded.WithEventRetention(oneDay))
	writer, features := writerOf(t, s,
		featureclient.Counter{Name: "best", Entity: "author", Aggregate: featureclient.Max},
		featureclient.Counter{Name: "worst", Entity: "author", Aggregate: featureclient.Min})
	setAuthor := func(item, author string) {
		check(t, writer.PutItems(t.Context(), []ingest.Item{{ID: item, Attributes: map[string]string{"author": author}}}))
	}
	rate := func(item string, value float64, age time.Duration) {
		_, err := writer.Write(t.Context(), []ingest.Event{{User: "u", Item: item, Action: "rate", Value: value, HasValue: true, Time: time.Now().Add(-age)}})
		check(t, err)
	}
	setAuthor("stays", "ann")
	setAuthor("moves", "ann")
	rate("stays", 5, 2*oneDay)
	rate("stays", 2, time.Hour)
	rate("moves", 1, time.Hour)
	check(t, writer.Sweep(t.Context()))
	if logged := loggedEvents(t, s); logged != 2 {
		t.Fatalf("the log has %d events, want 2", logged)
	}
	setAuthor("moves", "bob")

	best, worst := pipeline.Data{Name: "best"}, pipeline.Data{Name: "worst"}
	check(t, features.Read(t.Context(), "author", []pipeline.ID{pipeline.IDOf("ann")}, time.Now(), &best, &worst))
	if best.Floats[0] != 5 || worst.Floats[0] != 2 {
		t.Errorf("the ratings go from %v to %v, want 2 to 5", worst.Floats, best.Floats)
	}
}
