package ingest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func (r *rig) set(name string) featureclient.Set { return must(r.features.Set(r.Context(), name)) }

func TestASetHoldsUpToItsLimit(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	edit := func(edits ...ingest.SetEdit) error { return r.writer.EditSets(r.Context(), edits) }
	r.equal("a set that was never edited", r.set("follows/u1").Len(), 0)
	r.check(edit(ingest.SetEdit{Name: "follows/u1", Add: texts("a", featureclient.MaxSetSize)}))
	r.equal("members", r.set("follows/u1").Len(), featureclient.MaxSetSize)

	err := edit(ingest.SetEdit{Name: "mutes/u1", Add: []string{"a1"}}, ingest.SetEdit{Name: "follows/u1", Add: []string{"one more"}})
	if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), "over the limit of 100000") {
		t.Fatalf("one member too many: %v", err)
	}
	r.equal("the other edit of a refused call", r.set("mutes/u1").Len(), 0)

	r.check(edit(ingest.SetEdit{Name: "follows/u1", Add: []string{"one more", "a3"}, Remove: []string{"a1", "absent"}}))
	set := r.set("follows/u1")
	r.equal("after a swap", []any{set.Len(), set.Contains(pipeline.IDOf("a1")), set.Contains(pipeline.IDOf("one more"))},
		[]any{featureclient.MaxSetSize, false, true})
}

func TestAMemberMatchesAnIDAndAnAttributeValue(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	const typed, stored = " Rene\u0301e", "Ren\u00e9e"
	r.check(r.writer.EditSets(r.Context(), []ingest.SetEdit{{Name: "banned", Add: []string{typed}}}))
	set := r.set("banned")
	r.equal("both spellings", []bool{set.Contains(pipeline.IDOf(typed)), set.Contains(pipeline.IDOf(stored))}, []bool{true, true})
	r.check(r.writer.EditSets(r.Context(), []ingest.SetEdit{{Name: "banned", Remove: []string{typed}}}))
	r.equal("members left", r.set("banned").Len(), 0)
}

func TestBadEditsOfSetsAreRefused(t *testing.T) {
	r := newRig(t, featureclient.DefaultSchema())
	for want, edit := range map[string]ingest.SetEdit{
		"name is missing":          {Add: []string{"a"}},
		"a user after it":          {Name: "follows/"},
		"add[1] is missing":        {Name: "s", Add: []string{"a", " "}},
		"remove[0] is also in add": {Name: "s", Add: []string{"a"}, Remove: []string{"a"}},
		"100001 members":           {Name: "s", Remove: make([]string, ingest.MaxBatch+1)},
	} {
		if err := r.writer.EditSets(r.Context(), []ingest.SetEdit{edit}); !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
