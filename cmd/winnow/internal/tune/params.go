package tune

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow/pipeline"
)

const (
	paramRounds = 5
	// runsInARound is about how many pages a round asks for, over all its trials.
	runsInARound          = 10_000
	leastRequests         = 300
	mostRequests          = 1500
	paramStep     float64 = 3
)

// A move is another value for one parameter.
type move struct {
	name  string
	value any
}

// tuneParams searches the parameters that are not among settled. Each round tries a step up and a
// step down for each of them, and the next goes on with those that moved.
func (t *tuner) tuneParams(ctx context.Context, settled []string) error {
	var names []string
	for _, param := range t.feed.Params() {
		if t.mayTune(param.Name()) && !slices.Contains(settled, param.Name()) {
			names = append(names, param.Name())
		}
	}
	best := pipeline.Params{}
	for round := 1; round <= paramRounds; round++ {
		moves := t.movesFrom(best, names)
		if len(moves) == 0 {
			break
		}
		taken, err := t.chooseMoves(ctx, round, best, moves)
		if err != nil {
			return err
		}
		best, names = with(best, taken...), nil
		for _, m := range taken {
			names = append(names, m.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(best)) {
		t.setParam(name, best[name])
	}
	return nil
}

// chooseMoves returns the moves that clearly gain, or only the best of them if that does better
// than all together.
func (t *tuner) chooseMoves(ctx context.Context, round int, from pipeline.Params, moves []move) ([]move, error) {
	trials := []pipeline.Params{from}
	for _, m := range moves {
		trials = append(trials, with(from, m))
	}
	requests := min(max(runsInARound/len(trials), leastRequests), mostRequests)
	scored, err := t.score(ctx, fmt.Sprintf("trying %d changes of parameters, round %d", len(moves), round), requests, trials...)
	if err != nil {
		return nil, err
	}
	var taken []move
	var bestAlone move
	bestTotal, totals := 0.0, map[string]float64{}
	for i, m := range moves {
		total := scored[i+1].total()
		if !scored[i+1].clearlyBeats(scored[0]) || total <= totals[m.name] {
			continue
		}
		totals[m.name] = total
		taken = append(slices.DeleteFunc(taken, func(other move) bool { return other.name == m.name }), m)
		if total > bestTotal {
			bestAlone, bestTotal = m, total
		}
	}
	if len(taken) < 2 {
		return taken, nil
	}
	together, err := t.score(ctx, "trying the good changes together", requests, with(from, taken...))
	if err != nil || together[0].total() >= bestTotal {
		return taken, err
	}
	return []move{bestAlone}, nil
}

func with(params pipeline.Params, moves ...move) pipeline.Params {
	params = maps.Clone(params)
	for _, m := range moves {
		params[m.name] = m.value
	}
	return params
}

// movesFrom returns the steps that the feed accepts. A parameter at 0 is off, and stays so.
func (t *tuner) movesFrom(params pipeline.Params, names []string) (moves []move) {
	for _, name := range names {
		current, ok := params[name]
		if !ok {
			current = t.feed.Setting(name)
		}
		for _, factor := range []float64{1 / paramStep, paramStep} {
			value := current
			switch x := current.(type) {
			case float64:
				value = rounded(x * factor)
			case int:
				if x > 0 {
					value = max(int(rounded(float64(x)*factor)), 1)
				}
			case time.Duration:
				if x > 0 {
					value = scaled(x, factor)
				}
			}
			if value != current && t.feed.Check(pipeline.Params{name: value}) == nil {
				moves = append(moves, move{name, value})
			}
		}
	}
	return moves
}

// mayTune reports whether a parameter bears only on retrieval and order. The others, such as
// caps, timeouts and how long seen items stay hidden, are the user's policy.
func (t *tuner) mayTune(name string) bool {
	if stage, ok := strings.CutSuffix(name, ".limit"); ok {
		// The limit of new_items is how much of a page goes to exploring, which replay cannot value.
		explores := t.feed.Setting(stage+".views") != nil
		return !explores && slices.ContainsFunc(t.feed.Stages(), func(s pipeline.StageInfo) bool {
			return s.Name == stage && (s.Kind == pipeline.KindSource || strings.HasPrefix(stage, "keep"))
		})
	}
	inFormula := slices.ContainsFunc(t.stages(), func(stage *yaml.Node) bool {
		return has(get(stage, "params"), name) || has(get(stage, "when", "params"), name)
	})
	if inFormula {
		return t.onlyOrders("params." + name)
	}
	return isWeight(name) || strings.HasSuffix(name, ".half_life") || strings.HasSuffix(name, ".seeds")
}

func isWeight(name string) bool { return strings.Contains("."+name, ".weight.") }
