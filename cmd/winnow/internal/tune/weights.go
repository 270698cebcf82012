package tune

import (
	"context"
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	// fitRequests and fitCandidates bound the memory of a fit.
	fitRequests   = 2500
	fitCandidates = 3_000_000
)

// A term is one of those of a weighted_sum.
type term struct {
	Column  string
	Log     bool
	Missing *float64
	weight  float64
}

// valueOf returns what the stage multiplies by the weight, which is NaN if it is missing.
func (m term) valueOf(column *pipeline.Data, row int) float64 {
	x := math.NaN()
	switch {
	case column.IsMissing(row):
		if m.Missing != nil {
			x = *m.Missing
		}
	case column.Type == pipeline.TypeInt:
		x = float64(column.Ints[row])
	default:
		x = column.Floats[row]
	}
	if m.Log {
		return math.Log1p(x)
	}
	return x
}

// tuneWeights fits the weights of the feed's weighted_sum, and keeps them if a replay confirms the
// gain. It returns the parameters that need no further search.
func (t *tuner) tuneWeights(ctx context.Context) (settled []string, _ error) {
	terms, names := t.termsOfSum()
	if len(terms) < 2 {
		return nil, nil
	}
	kept, err := t.keepColumns(ctx, terms)
	if err != nil || !kept.decideTheScore {
		return nil, err
	}
	t.Step("fitting the weights")
	weights, err := kept.fit(ctx, false)
	if err != nil || weights == nil {
		return nil, err
	}
	fitted := pipeline.Params{}
	for i, name := range names {
		fitted[name] = weights[i]
	}
	// The fit knows nothing of the selectors that follow the sum.
	scored, err := t.score(ctx, "trying the fitted weights", fitRequests, nil, fitted)
	if err != nil || !scored[1].clearlyBeats(scored[0]) {
		return nil, err
	}
	for _, name := range names {
		t.setParam(name, fitted[name])
	}
	return names, nil
}

// termsOfSum returns the terms that are switched on, and the parameter of each, if the feed has
// just one weighted_sum.
func (t *tuner) termsOfSum() (terms []term, params []string) {
	sums := slices.DeleteFunc(slices.Clone(t.stages()), func(stage *yaml.Node) bool { return kindOf(stage) != "weighted_sum" })
	var all []term
	if len(sums) != 1 || get(sums[0], "terms").Decode(&all) != nil {
		return nil, nil
	}
	uses := map[string]int{}
	for _, m := range all {
		name := "weight." + m.Column
		if uses[m.Column]++; uses[m.Column] > 1 {
			name += "_" + strconv.Itoa(uses[m.Column])
		}
		if m.weight, _ = t.feed.Setting(name).(float64); m.weight != 0 {
			terms, params = append(terms, m), append(params, name)
		}
	}
	return terms, params
}

// keepColumns retrieves and fetches once, and keeps the value of each term for each candidate.
func (t *tuner) keepColumns(ctx context.Context, terms []term) (*keptColumns, error) {
	kept, users := &keptColumns{terms: terms, decideTheScore: true}, numbering{}
	err := t.replay(ctx, "collecting candidates and their columns", fitRequests, replay.Trials{
		Params: []pipeline.Params{nil}, Detail: pipeline.DetailAll,
		Observe: func(o replay.Outcome) { kept.add(users.of(o.User), o) },
	})
	kept.users = len(users)
	return kept, err
}

// keptColumns is what weights are fitted to.
type keptColumns struct {
	terms []term
	// decideTheScore says that every candidate's last score was the sum of the terms.
	decideTheScore bool

	requests   []keptRequest
	users      int
	candidates int
}

// A keptRequest is a request with a relevant candidate. No weights could change the others' NDCG.
type keptRequest struct {
	user   int
	values []float32 // for each candidate, those of all the terms
	gains  []float32 // for each candidate, its grade over the request's ideal gain
}

func (k *keptColumns) add(user int, o replay.Outcome) {
	table := o.Page.Candidates
	columns := make([]*pipeline.Data, len(k.terms))
	for i, m := range k.terms {
		columns[i] = &table.Columns[slices.IndexFunc(table.Columns, func(d pipeline.Data) bool { return d.Name == m.Column })]
	}
	request := keptRequest{user: user, values: make([]float32, 0, len(table.IDs)*len(k.terms))}
	values, first := make([]float64, len(k.terms)), []float64(nil)
	for row, id := range table.IDs {
		sum, size := 0.0, 0.0
		for i, m := range k.terms {
			values[i] = m.valueOf(columns[i], row)
			sum, size = sum+m.weight*values[i], size+math.Abs(m.weight*values[i])
		}
		if math.IsNaN(sum) || math.IsInf(sum, 0) {
			continue // No weights would move it.
		}
		if math.Abs(sum-table.Scores[row]) > 1e-9*size {
			k.decideTheScore = false
		}
		// Only differences within a request matter, and those of times fit in a float32.
		if first == nil {
			first = slices.Clone(values)
		}
		for i, x := range values {
			request.values = append(request.values, float32(x-first[i]))
		}
		request.gains = append(request.gains, float32(float64(o.Grades[id])/o.IdealGain))
	}
	if len(request.gains) == 0 || slices.Max(request.gains) == 0 {
		return
	}
	k.requests, k.candidates = append(k.requests, request), k.candidates+len(request.gains)
	for ; k.candidates > fitCandidates && len(k.requests) > 1; k.requests = k.requests[1:] { // The latest stay.
		k.candidates -= len(k.requests[0].gains)
		k.requests[0] = keptRequest{}
	}
}

// rounded returns x with two significant digits, which is as much as a search can tell.
func rounded(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 2, 64), 64) // It reads all that is written.
	return x
}
