package tile

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/internal/wire"
)

func cellOf(values ...float64) Cell {
	c := Cell{Filter: 9, Valued: true}
	for _, v := range values {
		c.Add(CellOf(v))
	}
	return c
}

func TestValuesAreExactInAnyOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 0))
	for range 500 {
		values, exact := []float64{0, math.Copysign(0, -1)}, new(big.Rat)
		for range rng.IntN(40) {
			v := (rng.Float64()*2 - 1) * math.Pow10(rng.IntN(25)-6)
			values = append(values, v)
			exact.Add(exact, new(big.Rat).SetFloat64(v))
		}
		c := cellOf(values...)
		want, _ := exact.Float64()
		if got := c.Sum.Float(); math.Abs(got-want) > float64(len(values))*5e-10+math.Abs(want)*1e-15 ||
			c.Min != slices.Min(values) || c.Max != slices.Max(values) {
			t.Fatalf("%v: got %+v with sum %v, want %v", values, c, got, want)
		}
		cells := []Cell{{Filter: 1, Count: 300}, c}
		row := AppendRow(nil, cells)
		if got, err := decodeRow(nil, row); err != nil || !slices.Equal(got, cells) {
			t.Fatalf("%+v came back as %+v, %v", cells, got, err)
		}
		if _, err := decodeRow(nil, row[:len(row)-1]); !errors.Is(err, wire.ErrCorrupt) {
			t.Fatalf("a row cut short gave %v", err)
		}
		rng.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		if !bytes.Equal(row, AppendRow(nil, []Cell{cells[0], cellOf(values...)})) {
			t.Fatalf("%v: the row depends on the order", values)
		}
	}
}

func TestSubtractionLeavesNoDust(t *testing.T) {
	if got := cellOf(MaxValue, 0.1, 0.7, 0.2).Sum.Plus(cellOf(0.7, MaxValue).Sum.Negated()).Float(); got != 0.3 {
		t.Errorf("got %v, want 0.3", got)
	}
}
