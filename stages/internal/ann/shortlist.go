package ann

import (
	"cmp"
	"math"
	"slices"
)

// A hit is a row and its score. The vector kernel relies on this layout.
type hit struct {
	score float32
	row   uint32
}

// noFloor is passed by every finite score.
const noFloor = -math.MaxFloat32

// A shortlist keeps the best of the hits that are added to it. It selects and sorts by
// dividing the range of scores into buckets, since comparing hits would take a branch for
// each that the processor cannot predict.
type shortlist struct {
	hits  []hit
	want  int
	floor float32 // every hit so far that reached it has been kept
	kept  int     // how many hits the last cut left

	counts []int32
	spare  []hit
}

func (s *shortlist) reset(want int, floor float32) {
	s.hits, s.want, s.floor, s.kept = s.hits[:0], want, floor, 0
}

// add estimates all the rows of c, which are numbered from first.
func (s *shortlist) add(e *estimates, c *codes, first int, p *probe, base float32) {
	for from := 0; from < c.blocks(); from += chunkBlocks {
		to := min(from+chunkBlocks, c.blocks())
		estimate(e, c, from, to, p, base, s.floor)
		s.hits = e.appendPassed(s.hits, to-from, first+from*blockRows)
		s.cutIfLong()
	}
}

// cutIfLong cuts once enough hits have been added to make that worth its cost.
func (s *shortlist) cutIfLong() {
	if len(s.hits) >= 2*s.kept {
		s.cut()
	}
}

// cut raises the floor as far as it can cheaply, while at least the wanted number of hits remain.
func (s *shortlist) cut() {
	if len(s.hits) < s.want || len(s.hits) == s.kept {
		return
	}
	const buckets = 256
	scale := s.count(buckets)
	last := 0
	for kept := int(s.counts[0]); kept < s.want; kept += int(s.counts[last]) {
		last++
	}
	hits, kept := s.hits, 0
	for _, h := range hits {
		hits[kept] = h
		if scale.bucket(h.score) <= last {
			kept++
		}
	}
	s.hits, s.kept = hits[:kept], kept
	s.floor, _ = scoreRange(s.hits)
}

// sort puts the best hit first, and equal scores in the order of their rows.
func (s *shortlist) sort() {
	if len(s.hits) < 2 {
		return
	}
	scale := s.count(4 * len(s.hits))
	var start, fullest int32
	for bucket, count := range s.counts {
		s.counts[bucket], start, fullest = start, start+count, max(fullest, count)
	}
	sorted := slices.Grow(s.spare[:0], len(s.hits))[:len(s.hits)]
	for _, h := range s.hits {
		next := &s.counts[scale.bucket(h.score)]
		sorted[*next] = h
		*next++
	}
	s.hits, s.spare = sorted, s.hits

	// Only hits that share a bucket can be out of order, which suits an insertion sort unless they are many.
	if fullest > 64 {
		slices.SortFunc(sorted, func(a, b hit) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.row, b.row)) })
		return
	}
	for i, h := range sorted {
		for ; i > 0 && h.before(sorted[i-1]); i-- {
			sorted[i] = sorted[i-1]
		}
		sorted[i] = h
	}
}

func (h hit) before(other hit) bool {
	return h.score > other.score || h.score == other.score && h.row < other.row
}

// A bucketScale gives the best score the bucket 0, and worse scores later ones.
type bucketScale struct{ best, perScore float64 }

func (b bucketScale) bucket(score float32) int { return int((b.best - float64(score)) * b.perScore) }

// count sets counts to the number of hits in each of so many buckets.
func (s *shortlist) count(buckets int) bucketScale {
	worst, best := scoreRange(s.hits)
	scale := bucketScale{best: float64(best)}
	if best > worst {
		scale.perScore = float64(buckets-1) / (float64(best) - float64(worst))
	}
	counts := slices.Grow(s.counts[:0], buckets)[:buckets]
	clear(counts)
	for _, h := range s.hits {
		counts[scale.bucket(h.score)]++
	}
	s.counts = counts
	return scale
}

// scoreRange returns the lowest and the highest score, or those of an empty range. An estimate
// that overflowed is lowered to the highest finite score, so that it has a bucket.
func scoreRange(hits []hit) (worst, best float32) {
	// Integers are compared without a branch, and floats are not.
	low, high := ordinal(math.MaxFloat32), ordinal(noFloor)
	for _, h := range hits {
		n := ordinal(h.score)
		low, high = min(low, n), max(high, n)
	}
	if high > ordinal(math.MaxFloat32) {
		for i, h := range hits {
			hits[i].score = min(h.score, math.MaxFloat32)
		}
		high = ordinal(math.MaxFloat32)
	}
	return scoreOf(low), scoreOf(high)
}

// ordinal returns an integer that orders as score does.
func ordinal(score float32) int32 {
	n := int32(math.Float32bits(score))
	return n ^ (n >> 31 & math.MaxInt32)
}

// scoreOf is the inverse of ordinal.
func scoreOf(n int32) float32 { return math.Float32frombits(uint32(n ^ (n >> 31 & math.MaxInt32))) }
