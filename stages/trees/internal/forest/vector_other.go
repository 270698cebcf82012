//go:build !amd64

package forest

func hasVector() bool { return false }

func (r *ranker) rankVector(values []float64, _ *float64, s *scratch) { r.rank(values, s) }

func (g *group) addVector(s *scratch, rows int) { g.add(s, rows) }
