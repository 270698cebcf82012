package ingest

import (
	"context"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// rebuildStep is how many events or items a rebuild holds in memory.
const rebuildStep = 20_000

// reconcile makes the store hold what the writer is set up to keep, and makes the
// manifest say exactly that. Whatever the writer will not keep up to date leaves
// the manifest now, so that a later writer which wants it knows to rebuild.
func (w *Writer) reconcile(ctx context.Context) error {
	have, err := manifest.Load(ctx, w.store)
	if err != nil {
		return err
	}
	now := tile.Minute(w.clock())
	want := &manifest.Manifest{
		Numeric:    have.Numeric,
		Kinds:      have.Kinds,
		Tiles:      map[string]manifest.Tiles{},
		Viewing:    w.viewing.Hash(),
		Signals:    w.signalsHash(),
		Covisiting: w.covisiting.Hash(),
	}
	if w.history != nil {
		want.Viewing = ^want.Viewing // so that a move, either way, brings the rows along
	}
	stale := parts{viewed: have.Viewing != want.Viewing || have.Signals != want.Signals, similar: have.Covisiting != want.Covisiting}
	for _, top := range w.tops {
		want.Tops = append(want.Tops, top.name)
		stale.counters = stale.counters || !slices.Contains(have.Tops, top.name)
	}
	for _, e := range w.entities {
		stale.counters = stale.counters || !e.builtIn(have.Tiles[e.name], now) || e.overlookedIn(have) && !have.Tiles[e.name].AnySpelling
	}
	for _, e := range w.entities {
		t := manifest.Tiles{Filters: e.hashes, Key: e.Type, AnySpelling: e.overlookedIn(have)}
		if len(e.retention) > 0 {
			t.Sizes, t.Retention, t.Horizon = w.sizes, e.retention, tile.Horizon(now)
			if !stale.counters {
				t.Horizon = max(t.Horizon, have.Tiles[e.name].Horizon)
			}
		}
		want.Tiles[e.name] = t
	}

	defer w.features.Invalidate()
	if stale != (parts{}) {
		if err := w.rebuild(ctx, stale, want, now); err != nil {
			return err
		}
	}
	if err := w.publish(ctx, want); err != nil {
		return err
	}
	// No sweep will hear of an entity that has left the manifest.
	gone := map[string]int64{}
	for entity := range have.Tiles {
		if _, ok := want.Tiles[entity]; !ok {
			gone[entity] = math.MaxInt64
		}
	}
	if len(gone) == 0 {
		return nil
	}
	return w.store.Drop(ctx, Drop{Claim: w.claim, TilesBefore: gone})
}

func (w *Writer) publish(ctx context.Context, m *manifest.Manifest) error {
	ch := w.newChange(0, nil)
	ch.Features.Lists[manifest.Name] = m.Encode()
	return ch.commit(ctx)
}

// rebuild derives the stale parts again from the log. It first strikes them from
// the manifest, so that a crash leaves them unbuilt rather than wrong.
func (w *Writer) rebuild(ctx context.Context, stale parts, want *manifest.Manifest, now int64) error {
	// This ends any bulk load, whose lists the manifest calls unbuilt, and so are stale.
	w.held = &heldLists{blobs: map[string][]byte{}}
	defer func() { w.held = nil }()
	meanwhile, drop := *want, Drop{Claim: w.claim}
	if stale.counters {
		meanwhile.Tiles, meanwhile.Tops = nil, nil
		drop.AllTiles, drop.Lists = true, []string{ranking.TopPrefix}
	}
	if stale.similar {
		meanwhile.Covisiting = 0
		drop.Lists = append(drop.Lists, ranking.RecentPrefix, ranking.SimilarPrefix)
	}
	if stale.viewed {
		meanwhile.Viewing, drop.History = 0, true
	}
	if err := w.publish(ctx, &meanwhile); err != nil {
		return err
	}
	if err := w.store.Drop(ctx, drop); err != nil {
		return err
	}
	step := func(facts []fact, items []pipeline.ID) error {
		ch := w.newChange(now, want.Tiles)
		if err := ch.derive(ctx, stale, facts, items); err != nil {
			return err
		}
		return ch.commit(ctx)
	}
	if err := w.replayLog(ctx, step); err != nil {
		return err
	}
	if err := w.release(ctx); err != nil || !stale.counters {
		return err
	}
	return w.replayCatalogue(ctx, step)
}

func (w *Writer) replayLog(ctx context.Context, step func([]fact, []pipeline.ID) error) error {
	done := 0
	return w.scanLog(ctx, func(facts []fact) error {
		if err := step(facts, nil); err != nil {
			return err
		}
		done += len(facts)
		w.progress(done)
		return nil
	})
}

// scanLog passes the whole log to visit, in order and a part at a time.
func (w *Writer) scanLog(ctx context.Context, visit func([]fact) error) error {
	for from := uint64(0); ; {
		records, err := w.store.ReadLog(ctx, from, rebuildStep)
		if err != nil || len(records) == 0 {
			return err
		}
		facts := make([]fact, len(records))
		for i, r := range records {
			if facts[i], err = decodeFact(r); err != nil {
				return err
			}
		}
		if err := visit(facts); err != nil {
			return err
		}
		from = records[len(records)-1].Seq + 1
	}
}

func (w *Writer) replayCatalogue(ctx context.Context, step func([]fact, []pipeline.ID) error) error {
	for from := pipeline.ID(0); ; {
		items, err := w.store.ScanItems(ctx, from, rebuildStep)
		if err != nil || len(items) == 0 {
			return err
		}
		ids := make([]pipeline.ID, len(items))
		for i, item := range items {
			ids[i] = item.ID
		}
		if err := step(nil, ids); err != nil {
			return err
		}
		if from = ids[len(ids)-1] + 1; from == 0 { // past the last id there can be
			return nil
		}
	}
}
