package forest

import (
	"encoding/binary"
	"math/bits"
)

// add adds the group's leaves to the sums of the block's first rows.
func (g *group) add(s *scratch, rows int) {
	for i := range g.parts {
		g.parts[i].findLeaves(s, &s.index[i])
	}
	addLeaves(&g.leaves, &s.index, s.sums[:rows])
}

// findLeaves sets index[row] to the part's slot that the row ends in.
func (p *part) findLeaves(s *scratch, index *[blockRows]uint8) {
	if p.slot == 0 {
		runSplits(p.splits, s.masks, s.slots)
	}
	var digits [8]mask // digits[b] holds the rows whose slot has bit b set
	for chunk := range p.chunks {
		m := (*[chunkSlots]mask)(s.slots[p.slot+chunk*chunkSlots:])
		var all mask
		for w := range all {
			m1, m3, m5, m7 := m[1][w], m[3][w], m[5][w], m[7][w]
			m23, m67 := m[2][w]|m3, m[6][w]|m7
			upper := m[4][w] | m5 | m67
			digits[0][w] |= m1 | m3 | m5 | m7
			digits[1][w] |= m23 | m67
			digits[2][w] |= upper
			all[w] = m[0][w] | m1 | m23 | upper
		}
		for high := uint8(chunk * chunkSlots); high != 0; high &= high - 1 {
			d := &digits[bits.TrailingZeros8(high)%8]
			d[0], d[1], d[2], d[3] = d[0]|all[0], d[1]|all[1], d[2]|all[2], d[3]|all[3]
		}
	}
	transpose(&digits, index)
}

// runSplits takes a block's rows from the root to the slots of their leaves.
func runSplits(splits []split, masks, slots []mask) {
	slots[0] = fullMask()
	fresh := slots[1:][:len(splits)]
	for i := range splits {
		s := &splits[i]
		above, missing := &masks[s.above/maskBytes], &masks[s.missing/maskBytes]
		from, to := &slots[s.from/maskBytes], &fresh[i]
		a, b := from[0]&(above[0]|missing[0]), from[1]&(above[1]|missing[1])
		c, d := from[2]&(above[2]|missing[2]), from[3]&(above[3]|missing[3])
		from[0], from[1], from[2], from[3] = from[0]^a, from[1]^b, from[2]^c, from[3]^d
		to[0], to[1], to[2], to[3] = a, b, c, d
	}
}

// transpose turns eight masks, one for each bit, into one byte for each row.
func transpose(digits *[8]mask, index *[blockRows]uint8) {
	const ones, pairs, nibbles = 0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f
	for w := range len(mask{}) {
		d0, d1 := swapBits(digits[0][w], digits[1][w], 1, ones)
		d2, d3 := swapBits(digits[2][w], digits[3][w], 1, ones)
		d0, d2 = swapBits(d0, d2, 2, pairs)
		d1, d3 = swapBits(d1, d3, 2, pairs)
		d4, d5 := swapBits(digits[4][w], digits[5][w], 1, ones)
		d6, d7 := swapBits(digits[6][w], digits[7][w], 1, ones)
		d4, d6 = swapBits(d4, d6, 2, pairs)
		d5, d7 = swapBits(d5, d7, 2, pairs)
		to := (*[blockRows - 24]uint8)(index[8*w:])
		put := func(row int, low, high uint64) {
			low, high = swapBits(low, high, 4, nibbles)
			binary.LittleEndian.PutUint64(to[row:], low)
			binary.LittleEndian.PutUint64(to[row+blockRows/2:], high)
		}
		put(0, d0, d4)
		put(32, d1, d5)
		put(64, d2, d6)
		put(96, d3, d7)
	}
}

// swapBits exchanges the chosen bits of b with those n places higher in a.
func swapBits(a, b uint64, n uint, chosen uint64) (uint64, uint64) {
	t := (a>>n ^ b) & chosen
	return a ^ t<<n, b ^ t
}

// addLeaves adds one leaf of each part to each row, in order.
func addLeaves(leaves *[groupParts]*[partSlots]float64, index *[groupParts][blockRows]uint8, out []float64) {
	l0, l1, l2, l3 := leaves[0][:], leaves[1][:], leaves[2][:], leaves[3][:]
	l4, l5, l6, l7 := leaves[4][:], leaves[5][:], leaves[6][:], leaves[7][:]
	out = out[:min(len(out), blockRows)] // spares the loop its bounds checks
	for i := range out {
		out[i] = out[i] + l0[index[0][i]] + l1[index[1][i]] + l2[index[2][i]] + l3[index[3][i]] +
			l4[index[4][i]] + l5[index[5][i]] + l6[index[6][i]] + l7[index[7][i]]
	}
}
