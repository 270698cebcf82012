package stages

import (
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

const exploreName = "explore"

// Propensity returns the column that [Explore] writes: for each item of the page,
// the probability that its slot went to it, given the items above.
func Propensity() pipeline.Column[float64] { return pipeline.Float("propensity") }

// Explore gives each slot, with probability rate, to a candidate drawn evenly from
// those that the other rules allow. The rate is the default of the parameter
// explore.rate. The draws follow from explore.seed, the user and the request's time,
// so a replay makes the same ones.
func Explore(rate float64) Rule {
	chance := experiment.Float("explore.rate", rate).Between(0, 1).About("probability that a slot is filled at random")
	seed := experiment.Text("explore.seed", "").About("changes the draws")
	column := Propensity()
	return Rule{pipeline.Spec{Name: exploreName, Writes: keys(column), Params: params(chance, seed)}, func(p *Layout) RuleState {
		rng := rand.New(rand.NewPCG(xxhash.Sum64String(seed.Get(p.req)+"\x00"+p.req.User), uint64(p.req.Now.UnixNano())))
		rate, propensities := chance.Get(p.req), column.In(p.batch)
		p.explore = func(suitable []int, best int) int {
			choice := best
			if rng.Float64() < rate {
				choice = suitable[rng.IntN(len(suitable))]
			}
			if propensities[choice] = rate / float64(len(suitable)); choice == best {
				propensities[choice] += 1 - rate
			}
			return choice
		}
		return RuleState{}
	}}
}
