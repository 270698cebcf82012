package ingest_test

import (
	"errors"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

func (p *process) setAuthor(item, author string) error {
	return p.writer.PutItems(p.Context(), []ingest.Item{{ID: item, Attributes: map[string]string{"author": author}}})
}

// rate writes an event that has a value.
func (p *process) rate(item string, value float64) {
	e := view("u", item, p.now)
	e.Value, e.HasValue = value, true
	p.check(p.send([]ingest.Event{e}))
}

// wantOfAuthors checks what a new reader of the shared store finds for the authors ann and bob.
func (s *site) wantOfAuthors(schema featureclient.Schema, counter string, want ...float64) {
	s.Helper()
	s.features = must(featureclient.New(s.shared, schema))
	s.equal(counter, s.read("author", counter, "ann", "bob"), want)
}

func TestMirrorFinishesAMoveAfterACrash(t *testing.T) {
	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "ever", Entity: "author"}, {Name: "day", Entity: "author", Window: day}}}
	p := newSite(t, newMemoryShared(t)).process()
	p.check(p.start("writer", schema))
	p.check(p.setAuthor("film", "ann"))
	p.rate("film", 1)
	p.wantOfAuthors(schema, "ever", 1, 0)

	p.left = 0
	if err := p.setAuthor("film", "bob"); !errors.Is(err, errCrash) {
		t.Fatalf("got %v, want the crash", err)
	}
	p.left = -1
	p.check(p.start("writer", schema))
	p.wantOfAuthors(schema, "ever", 0, 1)
	p.wantOfAuthors(schema, "day", 0, 1)
}

func TestMirrorCopiesAMaximumThatIsAddedAfterAMove(t *testing.T) {
	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "sum", Entity: "author", Aggregate: featureclient.Sum}}}
	p := newSite(t, newMemoryShared(t)).process()
	p.check(p.start("writer", schema))
	p.check(errors.Join(p.setAuthor("good", "ann"), p.setAuthor("poor", "ann")))
	p.rate("good", 5)
	p.rate("poor", 1)
	p.check(p.setAuthor("good", "bob"))

	schema.Counters = append(schema.Counters, featureclient.Counter{Name: "best", Entity: "author", Aggregate: featureclient.Max})
	p.check(p.start("writer", schema))
	p.wantOfAuthors(schema, "best", 1, 5)
}

func TestMirrorClearsCountsThatARecountNoLongerHas(t *testing.T) {
	schema := featureclient.Schema{Counters: []featureclient.Counter{{Name: "ever", Entity: "author"}, {Name: "day", Entity: "author", Window: day}}}
	p := newSite(t, newMemoryShared(t)).process()
	p.check(p.start("writer", schema))
	p.check(p.setAuthor("film", "ann"))
	p.rate("film", 1)

	p.check(p.start("writer", featureclient.Schema{}))
	p.check(p.setAuthor("film", "bob"))
	p.check(p.writer.Sweep(t.Context()))

	p.check(p.start("writer", schema))
	p.wantOfAuthors(schema, "ever", 0, 1)
	p.wantOfAuthors(schema, "day", 0, 1)
}
