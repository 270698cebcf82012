// Package manifest is a store's description of itself: which attributes it has
// seen, and what its derived data was built from. The writer keeps it true in the
// same commits that change the data. Readers use it to tell "no events" from
// "never counted".
package manifest

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// Name is the name under which the manifest is stored, among the lists.
const Name = "manifest"

// A Manifest describes a store. The zero value of a field means that the part
// it describes is not built, or only half built.
type Manifest struct {
	// Stored is false for a store that no writer has touched.
	Stored bool `json:"-"`
	// Numeric has every attribute, by entity and name, and says whether it is a number.
	Numeric map[string]map[string]bool `json:"numeric,omitempty"`
	// Kinds tells more of the attributes in Numeric, but for those that only an earlier
	// release has written.
	Kinds map[string]map[string]attr.Kind `json:"kinds,omitempty"`
	// Tiles describes the tiles of each entity.
	Tiles map[string]Tiles `json:"tiles,omitempty"`
	// Tops names the top lists that are up to date.
	Tops []string `json:"tops,omitempty"`
	// ListsBy has the lists by attribute that are up to date, and the number in their names.
	ListsBy map[string]uint32 `json:"lists_by,omitempty"`
	// Viewing and Covisiting are the hashes of the filters behind the viewed
	// rows, and behind the recent and similar lists.
	Viewing    uint64 `json:"viewing,omitempty,string"`
	Covisiting uint64 `json:"covisiting,omitempty,string"`
	// Signals is a hash of the actions behind the signal rows; 0 if there are none.
	Signals uint64 `json:"signals,omitempty,string"`
}

// Tiles describes the tiles of one entity.
type Tiles struct {
	Filters []uint64 `json:"filters"`
	// Sizes is empty if only the tile for all time is kept.
	Sizes []int64 `json:"sizes,omitempty"`
	// Retention says for how long the tiles of each size are kept.
	Retention tile.Retention `json:"retention,omitempty"`
	// Horizon is the earliest minute whose reads find all their tiles.
	Horizon int64 `json:"horizon"`
	// Key is the type that the entity's attribute was read as, if it has one.
	Key pipeline.Type `json:"key,omitempty"`
	// AnySpelling says that the tiles were rebuilt for [Manifest.Overlooked].
	AnySpelling bool `json:"any_spelling,omitempty"`
}

// Answer reports whether the tiles can count a window in the minute now.
func (t Tiles) Answer(filter uint64, sizes []int64, window, now int64) bool {
	return t.Hold(tile.Query{Filter: filter, Window: window}, sizes, now)
}

// Hold reports whether every tile that a query needs in the minute now is kept.
func (t Tiles) Hold(q tile.Query, sizes []int64, now int64) bool {
	var plan [32]tile.Term
	return slices.Contains(t.Filters, q.Filter) &&
		!slices.ContainsFunc(tile.Plan(plan[:0], sizes, q.Window, now, q.Aggregate.Subtracts()), func(term tile.Term) bool {
			return !t.Retention.Keeps(term.Key, t.Horizon)
		})
}

// Oldest returns the earliest start of any tile that is kept for a window.
func (t Tiles) Oldest() int64 {
	oldest := int64(math.MaxInt64)
	for _, age := range t.Retention {
		oldest = min(oldest, t.Horizon-age)
	}
	return oldest
}

// A Source is the part of a store that holds lists.
type Source interface {
	ReadLists(ctx context.Context, names []string) ([][]byte, error)
}

// Load reads the manifest of a store.
func Load(ctx context.Context, src Source) (*Manifest, error) {
	blobs, err := src.ReadLists(ctx, []string{Name})
	if err != nil {
		return nil, fmt.Errorf("manifest: %w", err)
	}
	return Decode(blobs[0])
}

// Decode reads the stored form of a manifest. A nil blob is that of an untouched store.
func Decode(blob []byte) (*Manifest, error) {
	m := &Manifest{Stored: blob != nil}
	if !m.Stored {
		return m, nil
	}
	r := wire.Open(blob)
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("manifest: %w", err)
	}
	if err := json.Unmarshal(r.Rest(), m); err != nil {
		return nil, fmt.Errorf("manifest: %w: %w", wire.ErrCorrupt, err)
	}
	return m, nil
}

// Encode returns the stored form of m.
func (m *Manifest) Encode() []byte {
	text, _ := json.Marshal(m) // nothing in a Manifest can fail to marshal
	return append([]byte{wire.Version}, text...)
}
