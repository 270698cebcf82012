package ann

import "math/bits"

// A rowSet has a bit for each row.
type rowSet []uint64

func newRowSet(rows int) rowSet { return make(rowSet, rows/64+1) }

func (s rowSet) add(row uint32) { s[row/64] |= 1 << (row % 64) }

func (s rowSet) has(h hit) bool { return s[h.row/64]&(1<<(h.row%64)) != 0 }

// rows returns the members in ascending order.
func (s rowSet) rows() (rows []uint32) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			rows = append(rows, uint32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return rows
}
