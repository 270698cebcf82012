package ledger

import (
	"math"

	"github.com/winnowfeed/winnow/internal/tile"
)

// In a tally that fades, a meeting weighs more the later it is, so that time alone changes no
// count. Each count is then the bits of a float32, which sort as the floats do.
//
// Times are ticks. A tick among the meetings dates all those that follow it.
const (
	ticksPerHalfLife = 16
	// halfLivesPerEra bounds the weights: when a tally enters a new era, its counts are scaled down.
	halfLivesPerEra = 32
	ticksPerEra     = halfLivesPerEra * ticksPerHalfLife
	// tickBit tells a tick from the number of an item.
	tickBit = 1 << 31
)

// tickOf returns the tick of a time in Unix milliseconds. None is 0, which stands for no tick.
func tickOf(millis int64, halfLife tile.HalfLife) uint32 {
	return uint32(min(max(millis*ticksPerHalfLife/int64(halfLife), 1), tickBit-2))
}

// meetFading is [pending.meet] for tallies that fade. Two items meet at the later of their visits.
func (p *pending) meetFading(v visit, near []visit, halfLife tile.HalfLife) {
	for _, other := range near {
		if other.item != v.item {
			tick := tickOf(max(v.millis, other.millis), halfLife)
			p.addDatedMeeting(v.item, other.item, tick)
			p.addDatedMeeting(other.item, v.item, tick)
		}
	}
}

// addDatedMeeting adds a pending meeting to a tally that fades.
func (p *pending) addDatedMeeting(item, other, tick uint32) {
	c := p.item(item)
	if p.reserveMeetings(c, 2); c.tick != tick {
		c.meetings, c.tick = append(c.meetings, tickBit|tick), tick
	}
	c.meetings = append(c.meetings, other)
}

// A tallyClock is the time in a tally. It is zero in one that does not fade.
type tallyClock struct {
	latest  uint32 // the latest tick of any meeting
	current uint32 // the tick of the meetings to come
}

func (c tallyClock) fades() bool { return c.latest != 0 }

// weight returns that of a meeting at a tick, where one at the start of the latest era weighs 1.
func (c tallyClock) weight(tick uint32) float32 {
	eraStart := c.latest / ticksPerEra * ticksPerEra
	return float32(math.Exp2(float64(int64(tick)-int64(eraStart)) / ticksPerHalfLife))
}

func (s slot) weight() float32 { return math.Float32frombits(s.count()) }

// setTick dates the meetings to come, and reports whether that has scaled the counts.
func (t *tally) setTick(tick uint32) (scaled bool) {
	eras := int(tick/ticksPerEra) - int(t.latest/ticksPerEra)
	if t.latest, t.current = max(t.latest, tick), tick; eras <= 0 {
		return false
	}
	for i, s := range t.slots {
		t.slots[i] = newSlot(s.item(), math.Float32bits(float32(math.Ldexp(float64(s.weight()), -eras*halfLivesPerEra))))
	}
	return true
}

// countFading is the loop of [tallier.count] for a tally that fades. A newcomer of weight w takes a
// last place of weight n with probability w/(n+w), and starts at n+w.
func (w *tallier) countFading(t *tally, others []uint32) {
	weight := t.weight(t.current)
	for _, other := range others {
		if other&tickBit != 0 {
			if t.setTick(other &^ tickBit) {
				w.last = w.last[:0]
			}
			weight = t.weight(t.current)
			continue
		}
		t.meetings++
		i := int(w.place[other])
		switch {
		case i < len(t.slots) && t.slots[i].item() == other:
		case len(t.slots) < similarLength:
			i, t.slots = len(t.slots), append(t.slots, 0)
		default:
			i = w.lastPlace(t)
			lowest, roll := t.slots[i].weight(), float32(mix(t.meetings)>>40)/(1<<24)
			if lowest+weight == lowest || roll*(lowest+weight) >= weight {
				continue
			}
		}
		w.place[other], t.slots[i] = uint8(i), newSlot(other, math.Float32bits(t.slots[i].weight()+weight))
	}
}
