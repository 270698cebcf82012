package ingest

import (
	"context"

	"github.com/winnowfeed/winnow/ingest/ledger"
	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// A change is a commit in the making. It reads the store as it was before.
type change struct {
	*Writer
	ledger.Commit
	now int64 // the minute
	// tiles says which tiles to write.
	tiles map[string]manifest.Tiles
	// toHold is the recent and similar lists, while the writer holds those back.
	toHold []namedBlob
}

func (w *Writer) newChange(now int64, tiles map[string]manifest.Tiles) *change {
	ch := &change{Writer: w, now: now, tiles: tiles}
	ch.Claim = w.claim
	ch.Features.Lists, ch.Features.Names = map[string][]byte{}, map[pipeline.ID]string{}
	return ch
}

// update commits the change that build makes. The caller holds the turn.
func (w *Writer) update(ctx context.Context, build func(*change) error) (err error) {
	if w.manifest == nil {
		if w.manifest, err = manifest.Load(ctx, w.store); err != nil {
			return err
		}
	}
	committed := false
	defer func() {
		if !committed {
			w.manifest = nil // it may be ahead of the store
		}
	}()
	ch := w.newChange(tile.Minute(w.clock()), w.manifest.Tiles)
	ch.advanceHorizons()
	if err := build(ch); err != nil {
		return err
	}
	err = ch.commit(ctx)
	committed = err == nil
	return err
}

// advanceHorizons gives up the tiles that no window can need again. Horizons never
// move back, because a tile that missed an event must not be written to again.
func (ch *change) advanceHorizons() {
	for _, e := range ch.entities {
		if t, horizon := ch.tiles[e.name], tile.Horizon(ch.now); len(t.Sizes) > 0 && horizon > t.Horizon {
			t.Horizon = horizon
			ch.tiles[e.name] = t
			ch.saveManifest()
		}
	}
}

func (ch *change) saveManifest() { ch.Features.Lists[manifest.Name] = ch.manifest.Encode() }

func (ch *change) commit(ctx context.Context) error {
	if ch.held != nil {
		return ch.commitHolding(ctx)
	}
	return ch.send(ctx)
}

func (ch *change) send(ctx context.Context) error {
	defer ch.features.Wrote(ch.Features) // even after an error, when the commit may have landed
	return hooks.Client(ctx, "writer", "commit", func(ctx context.Context) error { return ch.store.Commit(ctx, &ch.Commit) })
}

// admit logs the events that are new, returns them, and fills in each call's result.
func (ch *change) admit(ctx context.Context, calls []*call) ([]fact, error) {
	var markers []Marker
	for _, c := range calls {
		for _, e := range c.events {
			if key := e.Key(); key != "" {
				markers = append(markers, markerOf(key))
			}
		}
	}
	marked, err := ch.store.Marked(ctx, markers)
	if err != nil {
		return nil, err
	}
	facts := make([]fact, 0, len(markers))
	inBatch := make(map[Marker]bool, len(markers))
	for _, c := range calls {
		for _, e := range c.events {
			if e.ID != "" || !e.Time.IsZero() {
				marker, repeat := markers[0], marked[0] || inBatch[markers[0]]
				markers, marked = markers[1:], marked[1:]
				if repeat {
					c.result.Duplicates++
					continue
				}
				inBatch[marker], ch.Markers = true, append(ch.Markers, marker)
			}
			if e.Time.IsZero() || e.Time.After(c.received) {
				e.Time = c.received
			}
			f := newFact(e, e.Time.UnixMilli())
			facts, ch.Log = append(facts, f), append(ch.Log, f.record())
			c.result.Accepted++
			if ch.longest > 0 && f.minute < ch.now-ch.longest {
				c.result.TooOld++
			}
		}
	}
	return facts, nil
}
