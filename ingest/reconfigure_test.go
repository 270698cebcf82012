package ingest_test

import (
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
)

func TestWritesGoOnAfterAReconfigureThatFailed(t *testing.T) {
	// The change drops one counter and adds another, so the shared store must hear of it at once.
	before := mirrorSchema(featureclient.Counter{Name: "views", Actions: []string{"view"}})
	after := mirrorSchema(featureclient.Counter{Name: "likes", Actions: []string{"like"}})
	for points := 0; ; points++ {
		s := newSite(t, newMemoryShared(t))
		p := s.process()
		s.check(p.start("p", before))
		s.check(p.send(s.batch()))

		p.left = points
		err := p.writer.Reconfigure(t.Context(), must(featureclient.New(s.shared, after)))
		p.left = -1
		s.check(p.send(s.batch()))
		s.check(p.writer.Reconfigure(t.Context(), must(featureclient.New(s.shared, after))))
		s.wantCounts(after, false)
		if err == nil {
			s.equal("some changes failed", points > 0, true)
			return
		}
	}
}
