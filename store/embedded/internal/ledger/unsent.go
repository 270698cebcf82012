package ledger

import (
	"strings"

	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
)

// unsent names what has changed since a shared store was last sent anything. It holds no values,
// so a feature that changes many times is sent once. A checkpoint stores which similar lists
// are unsent. It waits until the rest has gone, or else stores that as [arrears]. Catching up with
// the log after a crash notes the later changes again.
//
// Its methods do nothing on nil.
type unsent struct {
	firstItem  int // the number from which items' names are unsent
	attributes map[string]map[pipeline.ID]bool
	minutes    map[rowKey][]int64
	users      map[string]bool
	similar    itemBits
	revived    map[pipeline.ID]bool            // the items that were put again after their deletion
	values     map[string]map[pipeline.ID]bool // by attribute, for the lists that it divides
	sets       map[string]bool                 // by the names of their lists
	// sent has a hash of what was last sent under each name, for the few lists that are compared
	// and not tracked.
	sent map[string]uint64
	// sentSchedule is the head of the schedule as it was last sent.
	sentSchedule schedule.Head
}

func newUnsent(items int) *unsent {
	return &unsent{
		firstItem: items, attributes: map[string]map[pipeline.ID]bool{}, minutes: map[rowKey][]int64{},
		users: map[string]bool{}, revived: map[pipeline.ID]bool{}, sent: map[string]uint64{},
		values: map[string]map[pipeline.ID]bool{}, sets: map[string]bool{},
	}
}

func (u *unsent) markMinute(key rowKey, minute int64) {
	if u == nil {
		return
	}
	if minutes := u.minutes[key]; len(minutes) == 0 || minutes[len(minutes)-1] != minute {
		u.minutes[key] = append(minutes, minute)
	}
}

func (u *unsent) markAttributes(entity string, id pipeline.ID) {
	if u == nil {
		return
	}
	if u.attributes[entity] == nil {
		u.attributes[entity] = map[pipeline.ID]bool{}
	}
	u.attributes[entity][id] = true
}

func (u *unsent) markRevived(item pipeline.ID) {
	if u != nil {
		u.revived[item] = true
	}
}

func (u *unsent) markUser(user string) {
	if u != nil && !u.users[user] {
		u.users[strings.Clone(user)] = true
	}
}

// itemBits is a set of items, with a bit for each number.
type itemBits []byte

func (b *itemBits) add(item uint32) {
	if missing := int(item/8) + 1 - len(*b); missing > 0 {
		*b = append(*b, make([]byte, missing)...)
	}
	(*b)[item/8] |= 1 << (item % 8)
}

func (b itemBits) has(item uint32) bool { return int(item/8) < len(b) && b[item/8]>>(item%8)&1 == 1 }

// all yields the items in order.
func (b itemBits) all(yield func(uint32) bool) {
	for i, bits := range b {
		for item := uint32(8 * i); bits != 0; item, bits = item+1, bits>>1 {
			if bits&1 == 1 && !yield(item) {
				return
			}
		}
	}
}
