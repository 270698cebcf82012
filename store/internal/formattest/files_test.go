package formattest

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/store/embedded"
)

func TestEmbedded(t *testing.T)  { eachVersion(t, testEmbedded) }
func TestExposures(t *testing.T) { eachVersion(t, testExposures) }

func TestEventsAreReadWithoutConvertingTheStore(t *testing.T) {
	eachVersion(t, func(t *testing.T, dir string) {
		scratch, original := t.TempDir(), os.DirFS(filepath.Join(dir, "embedded"))
		check(os.CopyFS(scratch, original))
		var got, want []ingest.Event
		for e, err := range embedded.ReadEvents(t.Context(), scratch) {
			got = append(got, must(e, err))
		}
		for e, err := range openLedger(t, dir).Events(t.Context()) {
			want = append(want, must(e, err))
		}
		if len(got) == 0 || !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		for _, file := range must(os.ReadDir(scratch)) {
			if was, err := fs.ReadFile(original, file.Name()); err != nil || !bytes.Equal(was, must(os.ReadFile(filepath.Join(scratch, file.Name())))) {
				t.Errorf("%s is new or has changed", file.Name())
			}
		}
	})
}

func testEmbedded(t *testing.T, dir string) {
	store := openLedger(t, dir)
	c := newClient(store)
	expectFeatures(t, c) // before any writer could rebuild them
	expectHistory(t, store)
	expectFamilies(t, c)

	extendHistory(t, store)
	extendCounts(t, newWriter(t, store, c), c)

	// A new counter and a new meaning of viewed are built from the log.
	wider := schema()
	wider.Counters = append(wider.Counters, featureclient.Counter{Name: "views", Actions: []string{"view"}})
	c = must(featureclient.New(store, wider))
	newWriter(t, store, c, ingest.WithViewActions("view"))
	prints(t, "views", column(t, c, "item", "views", idsOf("1", "2", "sku-é"), now), "[2 0 1]")
	prints(t, "stars, rebuilt", column(t, c, "item", "stars", idsOf("2"), now), "[7.5]")
	prints(t, "bob, rebuilt", historyOf(t, store, "bob"), "map[ignored:[1] viewed:[sku-é]]")
	prints(t, "eve, rebuilt", historyOf(t, store, "eve"), "map[]")

	// Erasing finds a user's events by the old index, or a rebuild would bring them back.
	check(newWriter(t, store, c, ingest.WithViewActions("view")).Erase(t.Context(), "bob"))
	newWriter(t, store, c)
	prints(t, "bob, erased and rebuilt", historyOf(t, store, "bob"), "map[]")
}

func testExposures(t *testing.T, dir string) {
	var records []exposure.Record
	for r, err := range exposure.Read(filepath.Join(dir, "exposures")) {
		records = append(records, *must(r, err))
	}
	if len(records) != 2 || len(records[0].Items) != 2 {
		t.Fatalf("got %+v", records)
	}
	r, first, second := records[0], records[0].Items[0], records[0].Items[1]
	prints(t, "request", []any{r.RequestID, r.Time, r.User, r.Attributes, r.Arms, r.Degraded, r.LatencyMS, r.RowsRead, r.Failed},
		"[r1 2090-03-04 12:00:30 +0000 UTC ann map[device:tv] [{ranker old 0.5 true true}] [similar] 1.5 12 false]")
	prints(t, "first item", []any{first.ID, first.Position, *first.Score, first.Sources, first.Features},
		"[sku-é 1 0.75 [newest picks] map[float:2.5 int:7 label:é list:[5 3] vector:[1.5 -2]]]")
	prints(t, "second item", second, "{2 2 <nil> [picks] map[float:<nil> int:<nil> label:<nil> list:<nil> vector:<nil>]}")
	prints(t, "failure", []any{records[1].RequestID, records[1].User, records[1].Failed, records[1].Items}, "[r2 bob true []]")
}
