package ann

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	samplesPerCluster = 32
	settlingRounds    = 3 // rounds of k-means after the last cluster is added
)

// cluster divides items into groups of close vectors, by k-means on a sample.
//
// Centres that start at random leave some natural clusters to share one, and every search must
// visit such a wide cluster. So it starts with few, and in each round splits the widest.
func (s space) cluster(ctx context.Context, items []Item) ([][]Item, error) {
	rng := rand.New(rand.NewPCG(1, 1))
	wanted := 2 * int(math.Sqrt(float64(len(items))))
	sample := make([]Item, wanted*samplesPerCluster)
	for i := range sample {
		sample[i] = items[rng.IntN(len(items))]
	}
	var centres [][]float32
	for _, item := range sample[:wanted/16] {
		centres = append(centres, item.Vector)
	}
	for planned, settled := len(centres), 0; settled < settlingRounds; {
		groups, err := s.assign(ctx, sample, centres)
		if err != nil {
			return nil, err
		}
		if planned == wanted {
			settled++
		}
		planned = min(planned+planned/3, wanted)
		centres = s.centresOf(groups, planned, rng)
	}
	return s.assign(ctx, items, centres)
}

// centresOf returns the mean of each group that has items. To come closer to the wanted number,
// it gives two centres to the groups that have the most squared error.
func (s space) centresOf(groups [][]Item, wanted int, rng *rand.Rand) [][]float32 {
	type summary struct {
		centre, member []float32
		squares        float64
	}
	var summaries []summary
	for _, group := range groups {
		if len(group) == 0 {
			continue
		}
		mean := newMean(len(s.mean))
		for _, item := range group {
			mean.add(item.Vector)
		}
		g := summary{centre: mean.vector(), member: group[rng.IntN(len(group))].Vector}
		for _, item := range group {
			g.squares += squaredDistance(item.Vector, g.centre)
		}
		summaries = append(summaries, g)
	}
	slices.SortStableFunc(summaries, func(a, b summary) int { return cmp.Compare(b.squares, a.squares) })
	var centres [][]float32
	for i, g := range summaries {
		centres = append(centres, g.centre)
		if len(summaries)+i >= wanted {
			continue
		}
		// The two centres part a little, toward and away from one member.
		twin := slices.Clone(g.centre)
		for d, number := range g.member {
			step := (number - g.centre[d]) / 8
			twin[d] += step
			g.centre[d] -= step
		}
		centres = append(centres, twin)
	}
	return centres
}

// assign returns the items that are closest to each centre. It leaves half the processors to requests.
func (s space) assign(ctx context.Context, items []Item, centres [][]float32) ([][]Item, error) {
	// The closest centre c to v is the one with the highest v·c - c·c/2.
	table := newCodes(len(centres), len(s.mean))
	for i, centre := range centres {
		table.set(i, s, centre, s.mean)
		table.setOffset(i, float32(-squaredDistance(centre, s.mean)/2))
	}
	const batch = 4096
	closest := make([]uint32, len(items))
	var workers errgroup.Group
	workers.SetLimit(max(1, runtime.GOMAXPROCS(0)/2))
	for from := 0; from < len(items); from += batch {
		workers.Go(func() error {
			if ctx.Err() == nil {
				s.findClosest(closest[from:], items[from:min(from+batch, len(items))], &table)
			}
			return ctx.Err()
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	groups := make([][]Item, len(centres))
	for i, item := range items {
		groups[closest[i]] = append(groups[closest[i]], item)
	}
	return groups, nil
}

// findClosest sets closest to the row of centres with the highest estimate, for each item.
func (s space) findClosest(closest []uint32, items []Item, centres *codes) {
	var (
		p      probe
		e      estimates
		passed []hit
	)
	centred := make([]float32, len(s.mean))
	for i, item := range items {
		for d, number := range item.Vector {
			centred[d] = number - s.mean[d]
		}
		p.set(s, centred)
		// The steps start small, so that the floor rises before many rows have passed it.
		best := hit{score: noFloor}
		for from, step := 0, 1; from < centres.blocks(); from, step = from+step, min(4*step, chunkBlocks) {
			to := min(from+step, centres.blocks())
			estimate(&e, centres, from, to, &p, 0, best.score)
			passed = e.appendPassed(passed[:0], to-from, from*blockRows)
			for _, h := range passed {
				if h.score > best.score {
					best = h
				}
			}
		}
		closest[i] = best.row
	}
}
