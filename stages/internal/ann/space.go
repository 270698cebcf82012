package ann

import "math"

// A space describes a whole set of vectors. Codes divide each dimension by its deviation, and
// queries multiply by it, so that no one dimension uses up the precision of a byte.
type space struct {
	mean      []float32
	deviation []float32
	inverse   []float32 // of deviation, or 0 for a dimension that never varies
}

func spaceOf(items []Item, stride int) space {
	mean := newMean(stride)
	for _, item := range items {
		mean.add(item.Vector)
	}
	s := space{mean: mean.vector(), deviation: make([]float32, stride), inverse: make([]float32, stride)}
	squares := make([]float64, stride)
	for _, item := range items {
		for d, number := range item.Vector {
			difference := float64(number) - float64(s.mean[d])
			squares[d] += difference * difference
		}
	}
	for d, sum := range squares {
		if s.deviation[d] = sqrt(sum / float64(len(items))); s.deviation[d] > 0 {
			s.inverse[d] = 1 / s.deviation[d]
		}
	}
	return s
}

// weight returns the deviation of a query's scores, were the dimensions independent.
func (s space) weight(query []float32) float64 {
	var squares float64
	for d, number := range query {
		weighted := float64(number) * float64(s.deviation[d])
		squares += weighted * weighted
	}
	return math.Sqrt(squares)
}

// A mean is the average of the vectors that are added to it.
type mean struct {
	sums  []float64
	count int
}

func newMean(stride int) mean { return mean{sums: make([]float64, stride)} }

func (m *mean) add(vector []float32) {
	m.count++
	sums := m.sums[:len(vector)]
	for d, number := range vector {
		sums[d] += float64(number)
	}
}

// vector returns zeros if nothing was added.
func (m *mean) vector() []float32 {
	vector := make([]float32, len(m.sums))
	for d, sum := range m.sums {
		vector[d] = float32(sum / float64(max(m.count, 1)))
	}
	return vector
}

func squaredDistance(a, b []float32) (sum float64) {
	for d, number := range a {
		difference := float64(number - b[d])
		sum += difference * difference
	}
	return sum
}

func sqrt(x float64) float32 { return float32(math.Sqrt(x)) }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
