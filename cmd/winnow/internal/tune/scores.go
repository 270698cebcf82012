package tune

import "math"

// clearMargin is how many standard errors a change must gain by. The search tries many changes,
// and without a margin it would keep those that were only lucky.
const clearMargin = 2

// A numbering gives each user a number, from 0 in the order in which they come.
type numbering map[string]int

func (n numbering) of(user string) int {
	if _, ok := n[user]; !ok {
		n[user] = len(n)
	}
	return n[user]
}

// scores holds the sum of each user's NDCG. One user's requests are alike, so users are what
// varies.
type scores []float64

func (s *scores) add(user int, ndcg float64) {
	for len(*s) <= user {
		*s = append(*s, 0)
	}
	(*s)[user] += ndcg
}

func (s scores) total() (sum float64) {
	for _, x := range s {
		sum += x
	}
	return sum
}

// clearlyBeats reports whether s is above other, on the same requests, by more than chance.
func (s scores) clearlyBeats(other scores) bool {
	users, gain := float64(len(s)), s.total()-other.total()
	if users < 2 {
		return false
	}
	squares := 0.0
	for user := range s {
		residual := s[user] - other[user] - gain/users
		squares += residual * residual
	}
	return gain > clearMargin*math.Sqrt(squares*users/(users-1))
}
