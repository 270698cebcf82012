package stages

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/internal/ann"
)

// rereadsPerRefresh is how many of the vectors that an index has are read again by one refresh.
const rereadsPerRefresh = 1 << 16

// NamedFeatures reads features and the text of ids. A [featureclient.Client] is one.
type NamedFeatures interface {
	Features
	pipeline.Namer
}

// onceReader is the further ability of a [featureclient.Client] that a large load uses.
type onceReader interface {
	ReadOnce(ctx context.Context, entity string, ids []pipeline.ID, at time.Time, into ...*pipeline.Data) error
}

// Load is [Index.Replace] with the item feature of each id, as of at. It passes
// over items with no vector or no known text and, since the vectors of an attribute
// may differ, those whose length is not the commonest.
func (x *Index) Load(ctx context.Context, features NamedFeatures, feature string, ids []pipeline.ID, at time.Time) error {
	return x.load(ctx, features, feature, ids, at, len(ids))
}

// Refresh is a cheaper [Index.Load], for keeping a large index up to date. It adds and removes
// items just the same, but of those that the index has already, each call reads only the next
// 65,536 again. If over a tenth of them have changed, as after a model is retrained, it reads all.
func (x *Index) Refresh(ctx context.Context, features NamedFeatures, feature string, ids []pipeline.ID, at time.Time) error {
	return x.load(ctx, features, feature, ids, at, rereadsPerRefresh)
}

func (x *Index) load(ctx context.Context, features NamedFeatures, feature string, ids []pipeline.ID, at time.Time, rereads int) error {
	if err := wantType(features, featureclient.Item, feature, pipeline.TypeVector); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	l := &vectorLoad{
		features: features, feature: feature, at: at, metric: x.metric,
		items: make([]ann.Item, len(ids)), texts: map[pipeline.ID]string{}, lengths: map[int]int{},
	}
	if x.attribute != "" {
		typ, err := groupingType(features, x.attribute)
		if err != nil {
			return err
		}
		l.groups = &valueGroups{column: pipeline.Data{Name: x.attribute, Type: typ}, members: map[pipeline.ID][]pipeline.ID{}}
	}
	absent, indexed := l.startFrom(x.current.Load(), ids, x.rereadsAt)
	due, rest := indexed[:min(rereads, len(indexed))], indexed[min(rereads, len(indexed)):]
	if _, err := l.read(ctx, absent); err != nil {
		return err
	}
	changed, err := l.read(ctx, due)
	if err == nil && changed > len(due)/10 {
		_, err = l.read(ctx, rest)
	}
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		x.rereadsAt = rest[0].ID
	}
	dimension := l.commonestLength()
	items := slices.DeleteFunc(l.items, func(item ann.Item) bool { return item.Vector == nil || len(item.Vector) != dimension })
	return x.fill(ctx, items, l.texts, l.groups)
}

// A vectorLoad gathers the next filling of an index.
type vectorLoad struct {
	features NamedFeatures
	feature  string
	at       time.Time
	metric   Metric

	items   []ann.Item             // in the order of their ids; a vector is nil or prepared
	texts   map[pipeline.ID]string // of the hashed ids that are new
	lengths map[int]int            // how many items have a vector of each length
	groups  *valueGroups           // nil if the index has no attribute
}

// startFrom gives each item the vector that it has in old, which may be nil. It returns the items
// that have none, and the others, both from the id first on and around to the start.
func (l *vectorLoad) startFrom(old *filling, ids []pipeline.ID, first pipeline.ID) (absent, indexed []*ann.Item) {
	start, _ := slices.BinarySearch(ids, first)
	for n := range ids {
		i := (start + n) % len(ids)
		item := &l.items[i]
		item.ID = ids[i]
		if old != nil {
			item.Vector = old.Vector(item.ID)
		}
		if item.Vector == nil {
			absent = append(absent, item)
		} else {
			indexed = append(indexed, item)
		}
	}
	if len(indexed) > 0 {
		l.lengths[old.Dimension()] = len(indexed)
	}
	return absent, indexed
}

// read gives items their stored vectors, and returns how many that changed.
func (l *vectorLoad) read(ctx context.Context, items []*ann.Item) (changed int, _ error) {
	for chunk := range slices.Chunk(items, 2048) {
		vectors, err := l.readVectors(ctx, chunk)
		if err != nil {
			return 0, fmt.Errorf("read %s: %w", l.feature, err)
		}
		var unnamed []*ann.Item
		for i, item := range chunk {
			var vector []float32
			if isFinite(vectors[i]) {
				vector = l.metric.prepare(vectors[i])
			}
			if slices.Equal(vector, item.Vector) {
				continue
			}
			if item.Vector == nil && item.ID.Hashed() {
				unnamed = append(unnamed, item)
			}
			l.setVector(item, vector)
			changed++
		}
		if err := l.name(ctx, unnamed); err != nil {
			return 0, fmt.Errorf("read the items' names: %w", err)
		}
		dimension := l.commonestLength()
		if err := checkIndexSize(l.lengths[dimension], dimension); err != nil {
			return 0, err
		}
	}
	return changed, nil
}

// readVectors returns the stored vectors of items, and notes their values of the attribute.
func (l *vectorLoad) readVectors(ctx context.Context, items []*ann.Item) ([][]float32, error) {
	read := l.features.Read
	// A small index is read whole each time, so the cache helps it. A large one would only flush the cache.
	if once, ok := l.features.(onceReader); ok && len(l.items) > rereadsPerRefresh {
		read = once.ReadOnce
	}
	ids, columns := idsOfItems(items), []*pipeline.Data{{Name: l.feature, Type: pipeline.TypeVector}}
	if l.groups != nil {
		columns = append(columns, &l.groups.column)
	}
	if err := read(ctx, featureclient.Item, ids, l.at, columns...); err != nil {
		return nil, err
	}
	if l.groups != nil {
		l.groups.add(ids)
	}
	return columns[0].Vectors, nil
}

// name finds the texts of items, and leaves out those that have none.
func (l *vectorLoad) name(ctx context.Context, items []*ann.Item) error {
	if len(items) == 0 {
		return nil
	}
	names, err := l.features.Names(ctx, idsOfItems(items))
	if err != nil {
		return err
	}
	for i, item := range items {
		if names[i] == "" {
			l.setVector(item, nil)
		} else {
			l.texts[item.ID] = names[i]
		}
	}
	return nil
}

func (l *vectorLoad) setVector(item *ann.Item, vector []float32) {
	if item.Vector != nil {
		l.lengths[len(item.Vector)]--
	}
	if vector != nil {
		l.lengths[len(vector)]++
	}
	item.Vector = vector
}

// commonestLength prefers the longer of two lengths that are equally common.
func (l *vectorLoad) commonestLength() (commonest int) {
	for length, count := range l.lengths {
		if most := l.lengths[commonest]; count > most || count == most && length > commonest {
			commonest = length
		}
	}
	return commonest
}

func idsOfItems(items []*ann.Item) []pipeline.ID {
	ids := make([]pipeline.ID, len(items))
	for i, item := range items {
		ids[i] = item.ID
	}
	return ids
}
