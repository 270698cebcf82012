package ann

import "math/bits"

// chunkBlocks is the most blocks that one call of a kernel estimates.
const chunkBlocks = 32

// estimates is the result of a kernel: a score for each row, and for each block a mask with
// a bit for each row whose score reached the floor.
type estimates struct {
	scores [chunkBlocks * blockRows]float32
	masks  [chunkBlocks]uint32
}

// appendPassed appends the rows of the first blocks that reached the floor, numbered from first.
func (e *estimates) appendPassed(hits []hit, blocks, first int) []hit {
	for block, mask := range e.masks[:blocks] {
		for ; mask != 0; mask &= mask - 1 {
			row := block*blockRows + bits.TrailingZeros32(mask)
			hits = append(hits, hit{e.scores[row], uint32(first + row)})
		}
	}
	return hits
}

// estimatePortable estimates the blocks of c from one up to another, and adds base to each score.
func estimatePortable(out *estimates, c *codes, from, to int, p *probe, base, floor float32) {
	for block := from; block < to; block++ {
		var sums [blockRows]int32
		bytes := c.bytes[block*blockRows*c.stride:]
		for d := 0; d < c.stride; d += groupDimensions {
			group := (*[groupBytes]uint8)(bytes[d*blockRows:])
			q0, q1, q2, q3 := int32(p.numbers[d]), int32(p.numbers[d+1]), int32(p.numbers[d+2]), int32(p.numbers[d+3])
			for row := range sums {
				at := row * groupDimensions
				sums[row] += q0*int32(group[at]) + q1*int32(group[at+1]) + q2*int32(group[at+2]) + q3*int32(group[at+3])
			}
		}
		terms, mask := c.terms[block*2*blockRows:], uint32(0)
		for row, sum := range sums {
			// The outer conversion keeps the compiler from fusing the product with the sum.
			score := float32(float32(sum-p.excess)*p.step*terms[row]) + terms[blockRows+row] + base
			out.scores[(block-from)*blockRows+row] = score
			if score >= floor {
				mask |= 1 << row
			}
		}
		out.masks[block-from] = mask
	}
}

// rescorePortable sets the score of each hit to the dot product of query with its row of vectors.
// The length of a row is that of query, which is a multiple of floatsPerRegister.
func rescorePortable(hits []hit, query, vectors []float32) {
	for i := range hits {
		var s0, s1, s2, s3 float32 // four sums, so that no addition waits for the last
		q, v := query, vectors[int(hits[i].row)*len(query):]
		for ; len(q) >= 4 && len(v) >= 4; q, v = q[4:], v[4:] {
			s0 += q[0] * v[0]
			s1 += q[1] * v[1]
			s2 += q[2] * v[2]
			s3 += q[3] * v[3]
		}
		hits[i].score = s0 + s1 + s2 + s3
	}
}

// dot returns the dot product of two padded vectors.
func dot(a, b []float32) float32 {
	var only [1]hit
	rescore(only[:], a, b)
	return only[0].score
}
