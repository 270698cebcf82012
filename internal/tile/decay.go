package tile

import "math"

// A decayed total is kept in epochs, each of a fixed number of half-lives. Within its epoch, an
// event weighs 2^(the half-lives since the epoch began). That does not change as time passes,
// and it is rounded to a [Sum], so events add up in any order and can be taken back exactly.
const (
	halfLivesPerEpoch = 16
	// EpochsKept is how many epochs before its latest a total needs. An event that is older still
	// weighs less than 2^-64 of the latest.
	EpochsKept = 4
)

// A HalfLife is the milliseconds in which an event loses half its weight. With 0, nothing fades.
type HalfLife int64

// Weigh returns the epoch of a time in Unix milliseconds, and what a value at that time adds to it.
func (h HalfLife) Weigh(millis int64, value float64) (epoch int64, weight Sum) {
	length := int64(h) * halfLivesPerEpoch
	start := floor(millis, length)
	whole, rest := (millis-start)/int64(h), (millis-start)%int64(h)
	s := sumOf(float64(value * exp2(float64(rest)/float64(h))))
	return start / length, Sum{s.hi<<whole | s.lo>>(64-whole), s.lo << whole}
}

// exp2 returns 2^x for x from 0 to 1, by its Taylor series. Unlike [math.Exp2], it gives the same
// bits on every processor: the conversions forbid fusing a product with a sum.
func exp2(x float64) float64 {
	y, result := float64(x*math.Ln2), 0.0
	for _, coefficient := range [...]float64{
		1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1,
	} {
		result = float64(result*y) + coefficient
	}
	return result
}

// A Decayed is the total of some events, as it would stand at the start of an epoch.
type Decayed struct {
	Epoch int64
	Total float64
}

// Add takes in the weights of an epoch that is no later than d's.
func (d *Decayed) Add(epoch int64, weights Sum) {
	d.Total += math.Ldexp(weights.Float(), int(epoch-d.Epoch)*halfLivesPerEpoch)
}

// Rank returns a score that orders totals above 0 as their values do at any one time. It is the
// base-2 logarithm of the total as it would stand at the start of 1970.
func (d Decayed) Rank() float64 { return float64(d.Epoch*halfLivesPerEpoch) + math.Log2(d.Total) }

// Cell returns the form in which a tile's row holds d. A decayed total has no extremes, so the
// epoch and the total take their places, and any reader of rows can pass over the cell.
func (d Decayed) Cell(filter uint64) Cell {
	return Cell{Filter: filter, Count: 1, Valued: true, Min: float64(d.Epoch), Max: d.Total}
}

// decayed is the inverse of [Decayed.Cell].
func (c *Cell) decayed() Decayed { return Decayed{Epoch: int64(c.Min), Total: c.Max} }

// Value returns what is left of a total at the end of a minute.
func (h HalfLife) Value(d Decayed, minute int64) float64 {
	if d.Total == 0 {
		return 0
	}
	age := endOf(minute) - d.Epoch*halfLivesPerEpoch*int64(h)
	return finite(d.Total * math.Exp2(-float64(age)/float64(h)))
}

// ValueOfRank is [HalfLife.Value] for the total that has a [Decayed.Rank].
func (h HalfLife) ValueOfRank(rank float64, minute int64) float64 {
	return finite(math.Exp2(rank - float64(endOf(minute))/float64(h)))
}

// endOf returns the end of a minute, in Unix milliseconds.
func endOf(minute int64) int64 { return (minute + 1) * 60_000 }

// finite bounds the value of a total that is read as of long before its events.
func finite(x float64) float64 { return max(-math.MaxFloat64, min(x, math.MaxFloat64)) }
