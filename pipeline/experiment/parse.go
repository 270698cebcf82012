package experiment

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
)

// maxExperiments bounds the work of checking every pair, and of each request.
const maxExperiments = 1000

type fileYAML struct {
	At          yamlfile.Node `yaml:"-"`
	Holdout     float64
	Experiments []experimentYAML
}

type experimentYAML struct {
	At               yamlfile.Node `yaml:"-"`
	Name, Layer      string
	Feeds            []string
	Range            []float64
	Coverage         *float64
	Target           map[string][]string
	Force            map[string]string
	Goal, Guardrails yamlfile.Node
	Arms             []armYAML
}

type armYAML struct {
	At     yamlfile.Node `yaml:"-"`
	Name   string
	Weight *float64
	Params pipeline.Params
}

// Load reads a file of experiments on the parameters of one or more feeds;
// docs/guides/experiments.md has the format. An error gives the file and line.
func Load(path string, feeds ...*pipeline.Pipeline) (*Set, error) {
	text, err := yamlfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text, feeds...)
}

// Parse is [Load] for text that errors will call name.
func Parse(name string, text []byte, feeds ...*pipeline.Pipeline) (*Set, error) {
	if len(feeds) == 0 {
		return nil, errors.New("there is no feed to check the experiments against")
	}
	root, err := yamlfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	var file fileYAML
	if err := root.Decode(&file); err != nil {
		return nil, err
	}
	if file.Experiments == nil {
		return nil, root.Errorf("the key experiments is missing; to run none, write `experiments: []`")
	}
	if len(file.Experiments) > maxExperiments {
		return nil, root.Errorf("there are %d experiments, over the limit of %d", len(file.Experiments), maxExperiments)
	}
	s := &Set{goals: map[string]Goals{}, revisions: map[string]string{}}
	if h := file.Holdout; !isShare(h) {
		return nil, root.Key("holdout").Errorf("the holdout is %v, and must be a share from 0 to 1", h)
	} else if h > 0 {
		s.holdout = &experiment{ranges: bucketRanges(1, []float64{h, 1 - h}), arms: []Variant{
			{Arm: pipeline.Arm{Experiment: Holdout, Name: HeldOut, Weight: h, Control: true}},
			{Arm: pipeline.Arm{Experiment: Holdout, Name: Exposed, Weight: 1 - h}},
		}}
	}
	for i, y := range file.Experiments {
		e, err := y.build(feeds)
		if err == nil {
			e.share, err = file.shareOf(i)
		}
		if err == nil {
			err = y.addGoals(s.goals)
		}
		for _, earlier := range s.experiments {
			if err == nil {
				err = y.checkAgainst(e, earlier)
			}
		}
		if err != nil {
			return nil, err
		}
		s.experiments, s.revisions[e.name] = append(s.experiments, e), e.revision()
	}
	return s, nil
}

func isShare(x float64) bool { return 0 <= x && x <= 1 }

func (y experimentYAML) build(all []*pipeline.Pipeline) (*experiment, error) {
	coverage := *cmp.Or(y.Coverage, new(1.0))
	switch err := pipeline.CheckID(y.Name); {
	case err != nil:
		return nil, y.At.Errorf("the experiment's name %w", err)
	case y.Name == Holdout:
		return nil, y.At.Errorf("the name %q is taken by the file's own holdout", Holdout)
	case !isShare(coverage):
		return nil, y.At.Key("coverage").Errorf("the coverage is %v, and must be from 0 to 1", coverage)
	case len(y.Arms) == 0:
		return nil, y.At.Errorf("experiment %q has no arms", y.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(y.Target)) {
		if len(y.Target[name]) == 0 {
			return nil, y.At.Key("target").Key(name).Errorf("the target %q lists no values, so no request would match", name)
		}
	}
	e := &experiment{name: y.Name, layer: y.Layer, target: y.Target, force: map[string]int{}}
	feeds, err := y.chooseFeeds(all)
	if err != nil {
		return nil, err
	}
	if len(feeds) < len(all) {
		e.feeds = namesOf(feeds)
	}
	indexOf := func(name string) int { return slices.IndexFunc(e.arms, func(v Variant) bool { return v.Name == name }) }
	weights, sum := make([]float64, len(y.Arms)), 0.0
	for i, a := range y.Arms {
		weights[i] = *cmp.Or(a.Weight, new(1/float64(len(y.Arms))))
		sum += weights[i]
		switch err := pipeline.CheckID(a.Name); {
		case err != nil:
			return nil, a.At.Errorf("the arm's name %w", err)
		case indexOf(a.Name) >= 0:
			return nil, a.At.Errorf("experiment %q has two arms named %q", y.Name, a.Name)
		case !isShare(weights[i]):
			return nil, a.At.Key("weight").Errorf("the weight is %v, and must be from 0 to 1", weights[i])
		}
		if err := a.checkParams(feeds, len(all) > 1); err != nil {
			return nil, err
		}
		e.arms = append(e.arms, Variant{pipeline.Arm{Experiment: y.Name, Name: a.Name, Weight: weights[i]}, a.Params})
	}
	// Thirds may be written 0.333; the users in the gap take no part.
	if math.Abs(sum-1) > 0.001+1e-9 {
		return nil, y.At.Key("arms").Errorf("the weights of experiment %q sum to %.6g, not 1", y.Name, sum)
	}
	e.arms[max(indexOf("control"), 0)].Control = true
	e.ranges = bucketRanges(coverage, weights)
	for user, arm := range y.Force {
		if e.force[user] = indexOf(arm); e.force[user] < 0 {
			return nil, y.At.Key("force").Key(user).Errorf("experiment %q has no arm %q", y.Name, arm)
		}
	}
	return e, nil
}

// shareOf returns experiment i's range of its layer. Without ranges, a layer's
// experiments share it equally, in the order of the file.
func (f fileYAML) shareOf(i int) (interval, error) {
	y := f.Experiments[i]
	if y.Range != nil && (y.Layer == "" || len(y.Range) != 2 || !isShare(y.Range[0]) || !isShare(y.Range[1]) || y.Range[0] > y.Range[1]) {
		return interval{}, y.At.Key("range").Errorf("a range needs a layer, and a start and an end from 0 to 1, as in [0, 0.5]")
	}
	var before, all float64
	for j, other := range f.Experiments {
		if y.Layer == "" || other.Layer != y.Layer {
			continue
		}
		if (other.Range == nil) != (y.Range == nil) {
			return interval{}, other.At.Errorf("in layer %q, give every experiment a range, or none", y.Layer)
		}
		if all++; j < i {
			before++
		}
	}
	if y.Range != nil {
		return interval{y.Range[0], y.Range[1]}, nil
	}
	return interval{before / max(all, 1), (before + 1) / max(all, 1)}, nil
}

// checkAgainst refuses e if it could meet an earlier experiment where it must not.
func (y experimentYAML) checkAgainst(e, earlier *experiment) error {
	if e.name == earlier.name {
		return y.At.Errorf("there are two experiments named %q", e.name)
	}
	if e.layer != "" && e.layer == earlier.layer {
		if max(e.share.start, earlier.share.start) < min(e.share.end, earlier.share.end) {
			return y.At.Key("range").Errorf("the range overlaps that of experiment %q", earlier.name)
		}
		for _, user := range slices.Sorted(maps.Keys(e.force)) {
			if _, both := earlier.force[user]; both {
				return y.At.Key("force").Key(user).Errorf("user %q is also forced into experiment %q, of the same layer", user, earlier.name)
			}
		}
		return nil
	}
	if e.feeds != nil && !slices.ContainsFunc(e.feeds, earlier.runsOn) {
		return nil // no feed has both
	}
	for name, values := range e.target {
		if others, ok := earlier.target[name]; ok && !slices.ContainsFunc(values, func(v string) bool { return slices.Contains(others, v) }) {
			return nil // no request can match both
		}
	}
	for _, a := range y.Arms {
		for _, name := range slices.Sorted(maps.Keys(a.Params)) {
			if slices.ContainsFunc(earlier.arms, func(v Variant) bool { _, sets := v.Params[name]; return sets }) {
				return a.At.Key("params").Key(name).Errorf("experiments %q and %q can both set %s for one user; put them in one layer", earlier.name, e.name, name)
			}
		}
	}
	return nil
}
