package ingest_test

import (
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func (p *process) takeOver(lost ingest.Owner) error {
	_, err := ingest.TakeOver(p.Context(), faultyLocal{p.local, &p.fault}, faultyShared{p.shared, &p.fault, p.site}, "restored", lost)
	return err
}

// loseLedger has a writer go on past a backup, with events that can be sent again and with
// changes that cannot. It returns the backup, once that has caught up with the former.
func loseLedger(s *site) (restored *process) {
	p, schema := s.process(), mirrorSchema()
	s.check(p.start("p", schema))
	s.check(p.send(s.batch()))
	restored = p.backup()
	s.check(p.start("p", schema))
	later := s.batch()
	s.check(p.send(later))
	s.check(p.send([]ingest.Event{view("stranger", "lost", s.now), view("stranger", "also lost", s.now)}))
	s.check(p.writer.PutItems(s.Context(), []ingest.Item{{ID: "lost", Attributes: map[string]string{"author": "ann"}}}))
	s.check(p.writer.EditSets(s.Context(), []ingest.SetEdit{{Name: "banned", Add: s.items[:1]}}))
	s.check(p.writer.DeleteItems(s.Context(), []string{"also lost"}))
	p.stop()

	restored.startAlone(schema)
	s.check(restored.send(later))
	return restored
}

// wantOnlyTheBackup checks that what loseLedger could not send again is gone.
func (p *process) wantOnlyTheBackup() {
	p.Helper()
	p.wantLevel(mirrorSchema())
	p.equal("count of the lost item", p.count("day", "lost"), 0)
	lost := pipeline.IDOf("lost")
	lists := must(p.shared.ReadLists(p.Context(), []string{featureclient.RecentList("stranger"), featureclient.SimilarList(lost)}))
	p.equal("lists", lists, [][]byte{nil, nil})
	p.check(p.shared.ReadAttributes(p.Context(), featureclient.Item, []pipeline.ID{lost}, func(_ int, row []byte) error {
		p.equal("bytes of attributes", len(row), 0)
		return nil
	}))
	p.equal("whether the set has its member", must(p.features.Set(p.Context(), "banned")).Contains(pipeline.IDOf(p.items[0])), false)
	p.equal("withheld items", must(p.features.Withheld(p.Context(), p.now)), nil)
}

func takeOver(s *site) {
	p := loseLedger(s)
	own := featureclient.Update{Lists: map[string][]byte{"editors": {1, 0, 0}}}
	s.check(s.shared.WriteStamped(s.Context(), own, 1))
	late := s.sent

	s.check(p.takeOver(must(s.shared.ReadOwner(s.Context()))))
	p.wantOnlyTheBackup()
	s.equal("a program's own list", must(s.shared.ReadLists(s.Context(), []string{"editors"}))[0], own.Lists["editors"])

	s.sent = late
	s.redeliver()
	s.check(p.start("p", mirrorSchema()))
	s.check(p.send(s.batch()))
	p.wantOnlyTheBackup()
}

func takeOverIsRefused(s *site) {
	p, schema := s.process(), mirrorSchema()
	s.check(p.start("p", schema))
	restored := p.backup()
	s.check(p.start("p", schema))
	seen := must(s.shared.ReadOwner(s.Context()))

	stranger := s.process()
	stranger.startAlone(schema)
	s.wantRefusal(stranger.takeOver(seen), "no backup of its ledger")

	s.check(p.send(s.batch()))
	restored.startAlone(schema)
	s.wantRefusal(restored.takeOver(seen), `"p"`, "still writing")
	s.wantRefusal(restored.start("restored", schema), `"p"`)
	s.check(p.send(s.batch()))
	p.wantLevel(schema)

	s.check(p.mirror.HandOver(s.Context(), "the job"))
	s.wantRefusal(restored.takeOver(must(s.shared.ReadOwner(s.Context()))), `"the job"`, "handed over")
}

func TestTakeOverSurvivesACrashAtAnyPoint(t *testing.T) {
	for point, crashed := 0, true; crashed; point++ {
		s := newSite(t, newMemoryShared(t))
		p := loseLedger(s)
		lost := must(s.shared.ReadOwner(s.Context()))
		p.left, p.watch = point, func() { s.wantCounts(mirrorSchema(), false) }
		crashed = p.crashed(p.takeOver(lost))
		if p.watch = nil; must(s.shared.ReadOwner(s.Context())) == lost {
			p.reopen()
			s.check(p.takeOver(lost))
		}
		s.check(p.start("p", mirrorSchema()))
		p.wantOnlyTheBackup()
		p.stop()
	}
}
