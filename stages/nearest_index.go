package stages

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/internal/ann"
)

// Limits of an [Index].
const (
	MaxIndexItems   = 1 << 24
	MaxIndexNumbers = 1 << 30 // items × dimension, which is 4 GiB
)

// A Metric is how an [Index] compares vectors.
type Metric uint8

// The metrics.
const (
	ByCosine Metric = iota
	ByDot
)

// prepare returns v in the form whose dot product is the metric, or nil if it has none.
// The result may be v itself.
func (m Metric) prepare(v []float32) []float32 {
	if m == ByDot {
		return v
	}
	length := math.Sqrt(dot(v, v))
	if length == 0 {
		return nil
	}
	unit, scale := make([]float32, len(v)), 1/length
	for i, x := range v {
		unit[i] = float32(float64(x) * scale)
	}
	return unit
}

// An Embedding is an item and its vector.
type Embedding struct {
	ID     string
	Vector []float32
}

// An Index holds vectors in memory, for [Nearest]. It is safe for concurrent use:
// a request sees all of one filling, and never waits for the next.
type Index struct {
	metric    Metric
	attribute string // by whose values the items are grouped, if any
	current   atomic.Pointer[filling]

	mu        sync.Mutex  // held while the index is filled
	rereadsAt pipeline.ID // where the next Refresh starts to read indexed items again
}

// NewIndex returns an index that is yet to be filled.
func NewIndex(metric Metric) *Index { return &Index{metric: metric} }

// A filling is what an index holds at one time. It never changes.
type filling struct {
	*ann.Index
	texts   map[pipeline.ID]string     // of the hashed ids
	byValue map[pipeline.ID]ann.Subset // the items with each value of the attribute
}

// Names implements [pipeline.Namer].
func (f *filling) Names(_ context.Context, ids []pipeline.ID) ([]string, error) {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = f.texts[id]
	}
	return names, nil
}

// Replace makes a copy of items the whole of the index. Their ids must be distinct,
// and their vectors finite and of one length; after an error the index is as it
// was. A vector of zeros has no cosine, and by that metric is never offered.
func (x *Index) Replace(items []Embedding) error {
	dimension := 0
	if len(items) > 0 {
		dimension = len(items[0].Vector)
	}
	if err := checkIndexSize(len(items), dimension); err != nil {
		return err
	}
	prepared, texts := make([]ann.Item, len(items)), map[pipeline.ID]string{}
	for i, item := range items {
		if err := item.check(dimension); err != nil {
			return fmt.Errorf("%w: item %.60q: %w", pipeline.ErrInvalid, item.ID, err)
		}
		id := pipeline.IDOf(item.ID)
		prepared[i] = ann.Item{ID: id, Vector: x.metric.prepare(item.Vector)}
		if id.Hashed() {
			texts[id] = item.ID
		}
	}
	slices.SortFunc(prepared, func(a, b ann.Item) int { return cmp.Compare(a.ID, b.ID) })
	for i := 1; i < len(prepared); i++ {
		if id := prepared[i].ID; id == prepared[i-1].ID {
			return fmt.Errorf("%w: item %.60q is given twice", pipeline.ErrInvalid, cmp.Or(texts[id], fmt.Sprint(uint64(id))))
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.fill(context.Background(), slices.DeleteFunc(prepared, func(item ann.Item) bool { return item.Vector == nil }), texts, nil)
}

// fill makes items the whole of the index. They are in the order of their ids, so that equal
// scores are too. texts has the hashed ids that the index does not have yet. groups may be nil.
func (x *Index) fill(ctx context.Context, items []ann.Item, texts map[pipeline.ID]string, groups *valueGroups) error {
	old := cmp.Or(x.current.Load(), &filling{})
	index, err := ann.Build(ctx, items, old.Index)
	if err != nil {
		return err
	}
	next := &filling{Index: index, texts: old.texts}
	if index != old.Index {
		next.texts = texts
		for _, item := range items {
			if text, known := old.texts[item.ID]; known {
				texts[item.ID] = text
			}
		}
	}
	if groups != nil {
		next.byValue = groups.subsets(index, old)
	}
	x.current.Store(next)
	return nil
}

func (e Embedding) check(dimension int) error {
	if err := pipeline.CheckID(e.ID); err != nil {
		return fmt.Errorf("its id %w", err)
	}
	if len(e.Vector) != dimension {
		return fmt.Errorf("its vector has %d dimensions, and the first has %d", len(e.Vector), dimension)
	}
	if !isFinite(e.Vector) {
		return fmt.Errorf("its vector of %d numbers is empty or not finite", dimension)
	}
	return nil
}

// isFinite reports whether v has numbers, and all are finite.
func isFinite(v []float32) bool { return dot(v, v) <= math.MaxFloat64 }

func checkIndexSize(items, dimension int) error {
	if items > MaxIndexItems || items*dimension > MaxIndexNumbers {
		return fmt.Errorf("%w: an index holds up to %d items and %d numbers, not %d items of %d dimensions",
			pipeline.ErrInvalid, MaxIndexItems, MaxIndexNumbers, items, dimension)
	}
	return nil
}
