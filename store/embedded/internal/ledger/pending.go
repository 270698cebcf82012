package ledger

import (
	"strings"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// entryOverhead is about the memory that an item, a user or a row takes in a pending set
// before it has any changes.
const entryOverhead = 160

// pending is the changes since the last checkpoint. The zero value is an empty set that
// can be read.
type pending struct {
	rows  map[rowKey]*rowChange
	users map[string]*userChange
	pages map[pageKey]*page
	// An event changes up to 21 items, so they are found by number and not through a map.
	items     []itemChange
	itemPlace []uint32 // by item number: 1 more than its index in items, or 0

	events int
	bytes  int
}

// A rowKey names the counters of one id of an entity.
type rowKey struct {
	entity *entity
	id     pipeline.ID
}

// A rowChange is bytes to append to a row, or else to replace it with.
type rowChange struct {
	data     []byte
	replaces bool
}

type itemChange struct {
	meetings []uint32 // the items that it has met, in order, and any ticks
	blocks   []uint64 // the positions in the log of its events
	number   uint32
	tick     uint32 // the last among the meetings, if they fade
}

type userChange struct {
	recent       []visit // the whole list, if recentLoaded
	recentLoaded bool
	recentDirty  bool
	views        [dedupclient.Ignored + 1][]visit // by kind of history
	blocks       []uint64
}

func newPending() *pending {
	return &pending{rows: map[rowKey]*rowChange{}, users: map[string]*userChange{}, pages: map[pageKey]*page{}}
}

// findItem returns nil if the item has no changes.
func (p *pending) findItem(number uint32) *itemChange {
	if int(number) < len(p.itemPlace) && p.itemPlace[number] != 0 {
		return &p.items[p.itemPlace[number]-1]
	}
	return nil
}

// item returns the changes of an item, to add to. They are valid until the next call.
func (p *pending) item(number uint32) *itemChange {
	if c := p.findItem(number); c != nil {
		return c
	}
	if missing := int(number) + 1 - len(p.itemPlace); missing > 0 {
		p.itemPlace = append(p.itemPlace, make([]uint32, missing)...)
	}
	p.items = append(p.items, itemChange{number: number})
	p.itemPlace[number] = uint32(len(p.items))
	p.bytes += entryOverhead
	return &p.items[len(p.items)-1]
}

func (p *pending) user(name string) *userChange {
	c := p.users[name]
	if c == nil {
		c = &userChange{}
		p.users[strings.Clone(name)] = c // The name may be part of a whole request.
		p.bytes += 2*entryOverhead + len(name)
	}
	return c
}

// userOf is user for a record that is being applied, which asks several times.
func (p *pending) userOf(r *record) *userChange {
	if r.changes == nil {
		r.changes = p.user(r.user)
	}
	return r.changes
}

func (p *pending) row(key rowKey) *rowChange {
	c := p.rows[key]
	if c == nil {
		c = &rowChange{}
		p.rows[key] = c
		p.bytes += entryOverhead
	}
	return c
}
