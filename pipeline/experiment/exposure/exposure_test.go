package exposure_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFeed() *pipeline.Pipeline {
	return must(pipeline.New("home", pipelinetest.Items("a\n\"", "7"), pipelinetest.Fill(pipeline.Float("x"), math.NaN(), 0.1),
		pipelinetest.Fill(pipeline.List("tags"), nil, []pipeline.ID{math.MaxUint64}), pipelinetest.Scores(math.NaN(), 2)))
}

func readAll(path string) (records []*exposure.Record, err error) {
	for r, err := range exposure.Read(path) {
		if err != nil {
			return records, err
		}
		records = append(records, r)
	}
	return records, nil
}

func TestPagesAreLoggedAndReadBack(t *testing.T) {
	dir := t.TempDir()
	log := exposure.New(must(exposure.Files(dir)), exposure.Config{})
	feed, req := log.Wrap(newFeed()), pipeline.Request{User: "u", Seeds: []string{"s"}, Arms: []pipeline.Arm{{Experiment: "e", Name: "b", Weight: 0.5}}}
	page := must(feed.Run(t.Context(), req))
	must(feed.Run(t.Context(), pipeline.Request{User: "dry", DryRun: true}))
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_, failure := feed.Run(gone, req)
	_, invalid := feed.Run(t.Context(), pipeline.Request{})
	if err := log.Close(t.Context()); err != nil || failure == nil || invalid == nil {
		t.Fatal(err, failure, invalid)
	}

	records := must(readAll(dir))
	if len(records) != 2 || records[0].RequestID != page.RequestID || records[0].Failed || !records[1].Failed || records[1].Arms[0].Name != "b" {
		t.Fatalf("got %+v", records)
	}
	if r := records[0]; r.Feed != "home" || fmt.Sprint(r.Seeds) != "[s]" {
		t.Errorf("the feed is %q, and the seeds %q", r.Feed, r.Seeds)
	}
	first, second := records[0].Items[0], records[0].Items[1]
	got := fmt.Sprintln(first.ID, *first.Score, first.Features, second.Position, second.ID, second.Score, second.Features)
	if want := "7 2 map[source.items:0 tags:[18446744073709551615] x:0.1] 2 a\n\" <nil> map[source.items:0 tags:<nil> x:<nil>]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	path := must(filepath.Glob(filepath.Join(dir, "*")))[0]
	whole := string(must(os.ReadFile(path)))
	for text, want := range map[string]string{
		whole[:len(whole)-9]:                        "1 <nil>",
		whole[:len(whole)-9] + "\n":                 ":2: this is not an exposure record",
		"user,item":                                 ":1: this is not an exposure record",
		strings.ReplaceAll(whole, `"v":1`, `"v":2`): ":1: the record's format version is 2",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if records, err := readAll(path); !strings.Contains(fmt.Sprint(len(records), " ", err), want) {
			t.Errorf("got %d records and %v, want %s", len(records), err, want)
		}
	}
}

type flakySink struct {
	down  atomic.Bool
	lines atomic.Int64
}

func (s *flakySink) Write(_ context.Context, lines []exposure.Line) error {
	time.Sleep(time.Second)
	if s.down.Load() {
		return errors.New("disk full")
	}
	s.lines.Add(int64(len(lines) - 1))
	return exposure.Refused(1)
}

func (*flakySink) Close() error { return nil }

func TestEveryRecordIsWrittenOrCounted(t *testing.T) {
	for _, recovers := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			sink := &flakySink{}
			sink.down.Store(true)
			log := exposure.New(sink, exposure.Config{Buffer: 500_000, Logger: slog.New(slog.DiscardHandler)})
			feed := log.Wrap(newFeed())
			for range 1000 {
				began := time.Now()
				if must(feed.Run(t.Context(), pipeline.Request{User: "u"})); time.Since(began) > 0 {
					t.Fatal("a request waited for the log")
				}
				time.Sleep(10 * time.Millisecond)
			}
			sink.down.Store(!recovers)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := log.Close(ctx)
			written, dropped := log.Counts()
			if written+dropped != 1000 || written != sink.lines.Load() || dropped < 500 || (written > 300) != recovers || (err == nil) != recovers {
				t.Errorf("recovers=%t: %d written, %d dropped, %v", recovers, written, dropped, err)
			}
		})
	}
}

func TestOnlyALastLineThatIsCutShortIsPassedOver(t *testing.T) {
	const good = `{"v":1,"user":"zoë","time":"2026-01-02T03:04:05Z","latency_ms":1.5e-7,"failed":true,"items":[{"score":null}]}`
	read := func(text string) ([]*exposure.Record, error) {
		path := filepath.Join(t.TempDir(), "log.jsonl")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return readAll(path)
	}
	for cut := range len(good) {
		if records, err := read(good + "\n" + good[:cut] + strings.Repeat("\x00", cut%2)); err != nil || len(records) != 1 {
			t.Errorf("with %q at the end, got %d records and %v", good[:cut], len(records), err)
		}
	}
	for text, want := range map[string]string{
		good + "\r" + good + "\r":               "end in a line feed",
		strings.Replace(good, "true", `"y"`, 1): "Record.failed",
		good[:20] + "\n" + good:                 "cut short",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
