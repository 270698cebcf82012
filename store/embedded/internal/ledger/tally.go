package ledger

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sync"

	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/wire"
)

const (
	similarLength = lists.SimilarLength
	// clockFollows comes before the length in the summary of a tally that fades. No length is so large.
	clockFollows = similarLength + 1
)

// A tally counts how often an item has met others, and keeps the similarLength that it has
// met most.
//
// A full tally uses randomised admission: a newcomer takes a last place, whose count is n,
// with probability 1/(n+1), and starts at n+1. That is how many meetings it takes on average to
// get in, so counts stay close to the truth, a frequent newcomer soon enters, and the long tail
// of chance meetings does not wash out the list. The dice are a hash of the number of meetings,
// so the outcome does not depend on when the meetings are counted.
//
// The stored form is an optional summary, which begins with a zero byte, and then each later
// meeting as 1 more than the other item's number.
type tally struct {
	slots    []slot
	meetings uint64
	tallyClock
}

// A slot has an item's number in its high half and a count in its low half, so that slots sort
// by item.
type slot uint64

func newSlot(item, count uint32) slot { return slot(item)<<32 | slot(count) }
func (s slot) item() uint32           { return uint32(s >> 32) }
func (s slot) count() uint32          { return uint32(s) }

// A tallier is the working memory for counting meetings.
type tallier struct {
	// place has, by item number, the index of the item's slot. It is never cleared: an index
	// is believed only if that slot does hold the item.
	place []uint8
	// last lists the slots that had the lowest count, by item, and may since have risen.
	last   []slot // an item, and the index of its slot
	lowest uint32
	tail   []uint32
	sorter tallySorter
}

// borrowTallier takes a tallier from a pool, for a store that has so many items.
func borrowTallier(pool *sync.Pool, items int) *tallier {
	w, ok := pool.Get().(*tallier)
	if !ok {
		w = &tallier{}
	}
	w.place = slices.Grow(w.place[:0], items)[:items]
	return w
}

// decode replaces t with a stored tally.
func (w *tallier) decode(t *tally, value []byte) error {
	in := wire.NewReader(value)
	*t = tally{slots: t.slots[:0]}
	if len(value) > 0 && value[0] == 0 {
		in.Uvarint()
		t.meetings = in.Uvarint()
		length := in.Index(clockFollows + 1)
		if length == clockFollows {
			t.latest, t.current = uint32(in.Uvarint()), uint32(in.Uvarint())
			length = in.Index(similarLength + 1)
		}
		var item uint32
		for range length {
			item += in.Index(len(w.place) - int(item))
			t.slots = append(t.slots, newSlot(item, uint32(in.Uvarint())))
		}
	}
	for w.tail = w.tail[:0]; in.More(); {
		next := in.Uvarint() - 1
		isTick := next > tickBit && next <= math.MaxUint32 && (t.fades() || t.meetings == 0 && (len(w.tail) == 0 || w.tail[0] > tickBit))
		if !isTick && next >= uint64(len(w.place)) {
			in.Fail()
		}
		w.tail = append(w.tail, uint32(next))
	}
	if err := in.Err(); err != nil {
		return err
	}
	w.count(t, w.tail)
	return nil
}

// count adds meetings with other items to t.
func (w *tallier) count(t *tally, others []uint32) {
	if len(others) == 0 {
		return
	}
	for i, s := range t.slots {
		w.place[s.item()] = uint8(i)
	}
	w.last = w.last[:0]
	if t.fades() || others[0]&tickBit != 0 {
		w.countFading(t, others)
		return
	}
	for _, other := range others {
		t.meetings++
		switch i := int(w.place[other]); {
		case i < len(t.slots) && t.slots[i].item() == other:
			t.slots[i]++
		case len(t.slots) < similarLength:
			w.place[other] = uint8(len(t.slots))
			t.slots = append(t.slots, newSlot(other, 1))
		default:
			i = w.lastPlace(t)
			if roll, _ := bits.Mul64(mix(t.meetings), uint64(w.lowest)+1); roll == 0 {
				w.place[other], t.slots[i] = uint8(i), newSlot(other, w.lowest+1)
			}
		}
	}
}

// lastPlace returns the slot with the lowest count, and of those the one with the lowest item.
func (w *tallier) lastPlace(t *tally) int {
	for {
		for ; len(w.last) > 0; w.last = w.last[:len(w.last)-1] {
			if i := w.last[len(w.last)-1].count(); t.slots[i].count() == w.lowest {
				return int(i)
			}
		}
		w.lowest = t.slots[0].count()
		for _, s := range t.slots {
			w.lowest = min(w.lowest, s.count())
		}
		for i, s := range t.slots {
			if s.count() == w.lowest {
				w.last = append(w.last, newSlot(s.item(), uint32(i)))
			}
		}
		sortByItem(w.last)
		slices.Reverse(w.last)
	}
}

// encode appends the summary of t.
func (t *tally) encode(dst []byte) []byte {
	sortByItem(t.slots)
	if dst = binary.AppendUvarint(append(dst, 0), t.meetings); t.fades() {
		dst = binary.AppendUvarint(dst, clockFollows)
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(t.latest)), uint64(t.current))
	}
	dst = binary.AppendUvarint(dst, uint64(len(t.slots)))
	var last uint32
	for _, s := range t.slots {
		dst, last = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(s.item()-last)), uint64(s.count())), s.item()
	}
	return dst
}

// sortByItem sorts the slots of one tally, a byte of the item's number at a time. Folding spends
// a third of its time here with a general sort, whose comparisons the processor cannot predict.
func sortByItem(slots []slot) {
	if len(slots) < 32 {
		slices.Sort(slots)
		return
	}
	var (
		buffer [similarLength]slot
		used   slot
	)
	for _, s := range slots {
		used |= s
	}
	for shift := 32; shift < 64 && used>>shift != 0; shift += 8 {
		var starts [256]uint8 // A tally has fewer than 256 slots.
		for _, s := range slots {
			starts[uint8(s>>shift)]++
		}
		var sum uint8
		for digit, n := range starts {
			starts[digit], sum = sum, sum+n
		}
		for _, s := range slots {
			digit := uint8(s >> shift)
			buffer[starts[digit]] = s
			starts[digit]++
		}
		copy(slots, buffer[:])
	}
}

func appendMeetings(dst []byte, others []uint32) []byte {
	for _, other := range others {
		dst = binary.AppendUvarint(dst, uint64(other)+1)
	}
	return dst
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
