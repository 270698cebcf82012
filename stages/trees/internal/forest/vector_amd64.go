package forest

import "golang.org/x/sys/cpu"

//go:generate go run -C asm . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg forest

func hasVector() bool { return cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT }

// rankVector does what rank does, while it draws the values at next into cache.
func (r *ranker) rankVector(values []float64, next *float64, s *scratch) {
	// The kernel reads 32 rows at a time. What it makes of those past the end
	// is never looked at.
	runs := (len(values) + 31) / 32
	if len(values)%32 != 0 {
		copy(s.values[:], values)
		values = s.values[:]
	}
	cellsAVX2(&r.low, &values[0], &s.cells[0], runs)
	searchAVX2(&values[0], &s.cells[0], &r.starts[0], &r.thresholds[0], runs, next)
	scatter(&s.cells[0], &s.byRank[0], runs)
	accumulateAVX2(&s.byRank[0], &s.masks[r.firstMask], r.missingRank())
}

// addVector does what add does.
func (g *group) addVector(s *scratch, rows int) {
	for i := range g.parts {
		p := &g.parts[i]
		if p.slot == 0 {
			splitAVX2(&p.splits[0].above, len(p.splits), &s.masks[0], &s.slots[0])
		}
		encodeAVX2(&s.slots[p.slot], p.chunks, &s.index[i][0])
	}
	addAVX2(&g.leaves, &s.index[0][0], &s.sums[0], (rows+7)/8)
}
