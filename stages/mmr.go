package stages

import (
	"math"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

const mmrName = "mmr"

// MMR is maximal marginal relevance. Of the candidates that the other rules allow,
// it takes the one with the highest
//
//	lambda × relevance - (1 - lambda) × the greatest cosine to an item on the page
//
// among the first mmr.candidates (200). Relevance is the score, scaled so that those
// of the first mmr.candidates of the batch span 0 to 1. A missing embedding, like a
// negative cosine, counts as unlike. Lambda is the default of the parameter mmr.lambda.
func MMR(embedding pipeline.Column[[]float32], lambda float64) Rule {
	balance := experiment.Float("mmr.lambda", lambda).Between(0, 1).About("1 is all relevance, and 0 all diversity")
	depth := experiment.Int("mmr.candidates", 200).Between(1, pipeline.MaxCandidates).About("candidates weighed for each slot")
	return Rule{pipeline.Spec{Name: mmrName, Reads: keys(embedding), Params: params(balance, depth)}, func(p *Layout) RuleState {
		vectors, scores, lambda, depth := embedding.In(p.batch), p.batch.Scores(), balance.Get(p.req), depth.Get(p.req)
		lo, hi := math.Inf(1), math.Inf(-1)
		for _, score := range scores[:min(depth, len(scores))] {
			if !math.IsNaN(score) && !math.IsInf(score, 0) {
				lo, hi = min(lo, score), max(hi, score)
			}
		}
		relevance := func(row int) float64 {
			switch score := scores[row]; {
			case lo < hi && !math.IsNaN(score):
				return max(min((score-lo)/(hi-lo), 1), 0)
			case score >= hi:
				return 1
			}
			return 0
		}
		// Each row is compared with each placed item at most once, and only when weighed.
		likeness, compared := make([]float64, len(scores)), make([]int, len(scores))
		return RuleState{Choose: func(suitable []int, choice int) int {
			best := math.Inf(-1)
			for _, row := range suitable[:min(depth, len(suitable))] {
				for _, other := range p.rows[compared[row]:p.slot] {
					if c := cosine(vectors[row], vectors[other]); c > likeness[row] {
						likeness[row] = c
					}
				}
				compared[row] = p.slot
				if value := lambda*relevance(row) - (1-lambda)*likeness[row]; value > best {
					best, choice = value, row
				}
			}
			return choice
		}}
	}}
}
