package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

const (
	// leaders is how many items at the head of a ranking show how much evidence it has.
	leaders = 5
	// shortListLength is how far a source reads the shorter of two rankings. Its leaders
	// have only a few users, so what lies further down has next to none.
	shortListLength = 256
	// longRunWeight is small enough that the long run orders only the items that have no trend.
	longRunWeight = 1e-4
)

// RankedFeatures reads counters and their rankings. A [featureclient.Client] is one.
type RankedFeatures interface {
	Rankings
	Features
}

// A Ladder finds what is popular now, whether the items go stale in minutes or last for years.
//
// A short memory is up to date but noisy, and a long one is sure but stale. A ladder has
// several counters, and uses the shortest memory in which the leading items have enough
// users to stand out from chance. That is usually a mix of two neighbouring counters. The
// choice is made afresh from the rankings at each request, so there is nothing to warm up.
type Ladder struct {
	// Counters are ranked counters of items, from the shortest memory to the longest. They
	// should count each user once, and the last should be for all time.
	Counters []string
	// Fallback, if set, takes the place of Counters while the store lacks one of them.
	Fallback []string
}

// Trending offers the items that lead in the ladder's present mix. The source score is an
// item's greatest weighted count; [Ladder.Trend] gives the whole mix.
func (l Ladder) Trending(features RankedFeatures) Source {
	evidence := evidenceParam("trending")
	s := newSource("trending", features, func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		m, err := l.mixAt(ctx, features, req.Now, evidence.Get(req))
		return m.entries, err
	})
	s.spec.Params, s.spec.Err = params(evidence), l.check(features)
	return s
}

// Trend fills two columns. The column trend is an item's count in the ladder's present mix,
// on a scale where the leading items have about 1. It is 0 for an item that has only ever had
// one user. The column lasting is the same for all candidates: it is the mean trend of the
// all-time favourites, which is near 0 where items go stale and near 1 where they last.
func (l Ladder) Trend(features RankedFeatures) pipeline.Hydrator {
	evidence, trend, lasting := evidenceParam("trend"), pipeline.Float("trend"), pipeline.Float("lasting")
	spec := pipeline.Spec{
		Name: "trend", Writes: keys(trend, lasting), Params: params(evidence), Catalogue: catalogueOf(features), Err: l.check(features),
	}
	return pipeline.HydratorFunc(spec, func(ctx context.Context, req *pipeline.Request, b *pipeline.Batch) error {
		m, err := l.mixAt(ctx, features, req.Now, evidence.Get(req))
		if errors.Is(err, featureclient.ErrNotBuilt) {
			req.Degrade(err)
			b.Data(trend).Unbuilt, b.Data(lasting).Unbuilt = true, true
			return nil
		}
		if err != nil {
			return err
		}
		ids := slices.Clone(b.IDs())
		for _, e := range m.longRun.leaders {
			ids = append(ids, e.ID)
		}
		trends, err := m.read(ctx, features, req, ids)
		if err != nil {
			return err
		}
		copy(b.Data(trend).Floats, trends)
		var mean float64
		for _, favourite := range trends[b.Len():] {
			mean += favourite / leaders
		}
		for row := range b.Len() {
			b.Data(lasting).Floats[row] = mean
		}
		return nil
	})
}

// evidenceParam has a default of 4 because a count of 4 is twice its own standard error.
func evidenceParam(stage string) experiment.Param[float64] {
	return experiment.Float(stage+".evidence", 4).Between(1, 1e9).About("users that the leading items must have; more lengthens the memory")
}

func (l Ladder) check(features Rankings) error {
	if len(l.Counters) < 2 || len(l.Fallback) == 1 {
		return errors.New("a ladder needs at least two counters, from the shortest memory to the longest")
	}
	for _, counter := range slices.Concat(l.Counters, l.Fallback) {
		if err := features.CheckTop(counter); err != nil {
			return err
		}
	}
	return nil
}

// A rung is one counter of a ladder, at one time.
type rung struct {
	counter string
	ranking iter.Seq[featureclient.Entry]
	leaders []featureclient.Entry
	// evidence is the mean count of the leaders.
	evidence float64
}

func readRung(ctx context.Context, features Rankings, counter string, at time.Time) (rung, error) {
	ranking, err := features.Top(ctx, counter, at)
	if err != nil {
		return rung{}, fmt.Errorf("rank by %s: %w", counter, err)
	}
	r := rung{counter: counter, ranking: ranking, leaders: firstEntries(ranking, leaders)}
	for _, e := range r.leaders {
		r.evidence += e.Score / float64(len(r.leaders))
	}
	return r, nil
}

// firstEntries returns up to n entries from the head of a ranking, and none without a count.
func firstEntries(ranking iter.Seq[featureclient.Entry], n int) []featureclient.Entry {
	head := make([]featureclient.Entry, 0, n)
	for e := range ranking {
		if len(head) == n || e.Score <= 0 {
			break
		}
		head = append(head, e)
	}
	return head
}

// A mix is a weighted sum of two neighbouring rungs.
type mix struct {
	short, long             rung
	shortWeight, longWeight float64
	// longRun is the last rung of the ladder.
	longRun rung
}

func (l Ladder) mixAt(ctx context.Context, features Rankings, at time.Time, evidence float64) (mix, error) {
	m, err := chooseMix(ctx, features, l.Counters, at, evidence)
	if errors.Is(err, featureclient.ErrNotBuilt) && len(l.Fallback) > 0 {
		return chooseMix(ctx, features, l.Fallback, at, evidence)
	}
	return m, err
}

// chooseMix climbs to the first counter whose leaders have the evidence, and mixes it with
// the one before so that they have just that much.
func chooseMix(ctx context.Context, features Rankings, counters []string, at time.Time, evidence float64) (m mix, err error) {
	if m.longRun, err = readRung(ctx, features, counters[len(counters)-1], at); err != nil {
		return m, err
	}
	for i, counter := range counters {
		m.short = m.long
		if m.long, err = readRung(ctx, features, counter, at); err != nil {
			return m, err
		}
		if i > 0 && max(m.short.evidence, m.long.evidence) >= evidence {
			break
		}
	}
	switch {
	case m.short.evidence >= evidence: // Even the shortest memory has enough.
		m.shortWeight = 1 / m.short.evidence
	case m.long.evidence <= evidence: // Even the longest has too little.
		m.longWeight = 1 / evidence
	default:
		share := (evidence - m.short.evidence) / (m.long.evidence - m.short.evidence)
		m.shortWeight, m.longWeight = (1-share)/evidence, share/evidence
	}
	return m, nil
}

// entries merges the two rankings by their weighted counts, and yields each item once.
func (m mix) entries(yield func(featureclient.Entry) bool) {
	if m.longWeight == 0 {
		// The shorter ranking is all that matters, so it is walked to any depth.
		m.long, m.longWeight, m.shortWeight = m.short, m.shortWeight, 0
	}
	var short []featureclient.Entry
	if m.shortWeight > 0 {
		short = firstEntries(m.short.ranking, shortListLength)
	}
	var yielded idset.Index[pipeline.ID]
	yielded.Reset(shortListLength)
	offer := func(id pipeline.ID, score float64) bool {
		_, isNew := yielded.Number(id)
		return !isNew || yield(featureclient.Entry{ID: id, Score: score})
	}
	offerShortAbove := func(score float64) bool {
		for ; len(short) > 0 && short[0].Score*m.shortWeight > score; short = short[1:] {
			if !offer(short[0].ID, short[0].Score*m.shortWeight) {
				return false
			}
		}
		return true
	}
	for e := range m.long.ranking {
		if e.Score <= 0 {
			break
		}
		if score := e.Score * m.longWeight; !offerShortAbove(score) || !offer(e.ID, score) {
			return
		}
	}
	offerShortAbove(0)
}

// read returns the trend of each item. One that cannot be read has none.
func (m mix) read(ctx context.Context, features Features, req *pipeline.Request, ids []pipeline.ID) ([]float64, error) {
	short, long, longRun := floatsOf(m.short.counter), floatsOf(m.long.counter), floatsOf(m.longRun.counter)
	if err := readItems(ctx, features, req, ids, short, long, longRun); err != nil {
		return nil, err
	}
	tieWeight := longRunWeight / cmp.Or(m.longRun.evidence, 1)
	trends := make([]float64, len(ids))
	for i := range trends {
		trend := m.shortWeight*short.Floats[i] + m.longWeight*long.Floats[i] + tieWeight*longRun.Floats[i]
		if longRun.Floats[i] > 1 && trend > 0 { // Both are false for a missing value.
			trends[i] = trend
		}
	}
	return trends, nil
}

func floatsOf(counter string) *pipeline.Data {
	return &pipeline.Data{Name: counter, Type: pipeline.TypeFloat}
}

// readItems reads features of items. If only part of the read fails, it degrades the request.
func readItems(ctx context.Context, features Features, req *pipeline.Request, ids []pipeline.ID, into ...*pipeline.Data) error {
	err := features.Read(ctx, featureclient.Item, ids, req.Now, into...)
	if errors.Is(err, featureclient.ErrPartial) {
		req.Degrade(err)
		return nil
	}
	return err
}
