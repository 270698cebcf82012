package stages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages/trees"
)

// A TreeScorer scores candidates with a LightGBM or XGBoost model.
type TreeScorer struct {
	spec   pipeline.Spec
	models map[string]*boundModel
	choice *modelChoice // nil with one model
	into   *pipeline.Column[float64]
}

// Trees scores each candidate with model, a [trees.Model] or a [trees.File] that
// reloads. Each feature reads the column of its name: a float, or a label if its
// categories are text. Give in columns the key of any that has another type, or is
// spelt in another letter case, or with the spaces that LightGBM saves as underscores.
//
// A reloaded model may use the features of the first, and columns. One that needs
// anything else is refused.
func Trees(model trees.Source, columns ...pipeline.Key) TreeScorer {
	return newTreeScorer(map[string]trees.Source{"": model}, columns)
}

// TreesBy is [Trees] with the model that choice names, so that an experiment's
// arm can serve another. The parameter accepts only the names in models.
func TreesBy(choice experiment.Param[string], models map[string]trees.Source, columns ...pipeline.Key) TreeScorer {
	s := newTreeScorer(models, columns)
	s.choice = &modelChoice{choice, slices.Sorted(maps.Keys(models))}
	s.spec.Params = []pipeline.Param{s.choice}
	return s
}

// AsNumber marks a label column whose texts stand for numbers, as "true" and "false" do
// for 1 and 0. Given to [Trees], it can supply a feature that was trained as a number.
// Any other text in it is missing.
func AsNumber(column pipeline.Key) pipeline.Key { return numberLabel{column} }

type numberLabel struct{ pipeline.Key }

// parses reports whether the labels of key must be read as numbers for f.
func parses(f trees.Feature, key pipeline.Key) bool {
	_, marked := key.(numberLabel)
	return marked && key.Type() == pipeline.TypeLabel && !f.Accepts(pipeline.TypeLabel)
}

func numbersOf(labels []string) []float64 {
	numbers := make([]float64, len(labels))
	for i, label := range labels {
		var ok bool
		if numbers[i], ok = attr.Float(label); !ok {
			numbers[i] = math.NaN()
		}
	}
	return numbers
}

func newTreeScorer(models map[string]trees.Source, columns []pipeline.Key) TreeScorer {
	s := TreeScorer{spec: pipeline.Spec{Name: "trees", Reads: slices.Clone(columns)}, models: map[string]*boundModel{}}
	if len(models) == 0 {
		s.spec.Err = errors.New("it has no model")
	}
	keys := map[string]pipeline.Key{}
	for _, key := range columns {
		keys[key.Name()] = key
	}
	given := slices.Sorted(maps.Keys(keys))
	names := slices.Sorted(maps.Keys(models))
	for _, name := range names {
		if models[name] == nil || models[name].Current() == nil {
			s.spec.Err = errors.New("a model is nil")
			return s
		}
		for _, f := range models[name].Current().Features() {
			if keys[f.Name()] == nil && attr.ForModel(f.Name(), given) < 0 {
				keys[f.Name()] = pipeline.KeyOf(f.Name(), f.Type())
				s.spec.Reads = append(s.spec.Reads, keys[f.Name()])
			}
		}
	}
	for _, name := range names {
		bound := &boundModel{source: models[name], keys: keys}
		s.models[name] = bound
		s.spec.Err = errors.Join(s.spec.Err, bound.source.Require(func(m *trees.Model) error {
			_, err := bound.bind(m)
			return err
		}))
	}
	return s
}

// Into returns s writing its scores to column as well, for a later stage to read.
func (s TreeScorer) Into(column pipeline.Column[float64]) TreeScorer {
	s.into, s.spec.Writes = &column, []pipeline.Key{column}
	return s
}

// Spec implements [pipeline.Stage].
func (s TreeScorer) Spec() pipeline.Spec { return s.spec }

// Score implements [pipeline.Scorer].
func (s TreeScorer) Score(_ context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
	name := ""
	if s.choice != nil {
		name = s.choice.Get(req)
	}
	bound, ok := s.models[name]
	if !ok { // another stage declared the same parameter, with other models
		return fmt.Errorf("%w: the stage has no model %q", pipeline.ErrInvalid, name)
	}
	current, err := bound.current()
	if err != nil {
		return err
	}
	columns := make([]trees.Column, len(current.keys))
	for i, key := range current.keys {
		switch data := b.Data(key); {
		case current.parsed[i]:
			columns[i].Floats = numbersOf(data.Labels)
		case key.Type() == pipeline.TypeInt:
			columns[i].Ints = data.Ints
		case key.Type() == pipeline.TypeLabel:
			columns[i].Labels = data.Labels
		default:
			columns[i].Floats = data.Floats
		}
	}
	if err := current.model.Predict(columns, scores); err != nil {
		return err
	}
	if row, ok := b.Followed(); ok {
		req.Explain(func() pipeline.Evidence { return current.explain(b, columns, row) })
	}
	if s.into != nil {
		copy(s.into.In(b), scores)
	}
	return nil
}

// A boundModel matches whatever model its source has to the stage's columns.
type boundModel struct {
	source trees.Source
	keys   map[string]pipeline.Key
	last   atomic.Pointer[binding]
}

// A binding is a model and the key of each of its features.
type binding struct {
	model  *trees.Model
	keys   []pipeline.Key
	parsed []bool // which labels are read as numbers
}

// explain gives each feature's contribution to the score of a row.
func (b *binding) explain(batch *pipeline.Batch, columns []trees.Column, row int) pipeline.Evidence {
	e, err := b.model.Explain(columns, row)
	if err != nil {
		return pipeline.Evidence{Notes: []string{fmt.Sprintf("The score cannot be explained: %v.", err)}}
	}
	terms := make([]pipeline.Term, len(b.keys), len(b.keys)+1)
	for i, key := range b.keys {
		terms[i] = pipeline.Term{Name: key.Name(), Basis: "is " + valueText(batch.Data(key), row), Value: e.Contributions[i]}
	}
	terms = append(terms, pipeline.Term{Name: "base value", Basis: "the mean in training", Value: e.Base})
	return pipeline.Evidence{Terms: terms, Link: e.Link}
}

func (b *boundModel) current() (*binding, error) {
	m := b.source.Current()
	if last := b.last.Load(); last != nil && last.model == m {
		return last, nil
	}
	fresh, err := b.bind(m)
	if err == nil {
		b.last.Store(fresh)
	}
	return fresh, err
}

func (b *boundModel) bind(m *trees.Model) (*binding, error) {
	bound := &binding{model: m}
	names := slices.Sorted(maps.Keys(b.keys))
	for _, f := range m.Features() {
		i := attr.ForModel(f.Name(), names)
		if i < 0 {
			return nil, fmt.Errorf("the model needs the column %q, which the stage does not read", f.Name())
		}
		key := b.keys[names[i]]
		if !f.Accepts(key.Type()) && !parses(f, key) {
			hint := ""
			if key.Type() == pipeline.TypeLabel {
				hint = "; if it is an attribute that holds booleans or numbers, declare it as a float"
			}
			return nil, fmt.Errorf("the model needs %q as %s, and the column is %s%s", f.Name(), f.Type(), key.Type(), hint)
		}
		bound.keys, bound.parsed = append(bound.keys, key), append(bound.parsed, parses(f, key))
	}
	return bound, nil
}

// A modelChoice is a text parameter that takes only the name of a model.
type modelChoice struct {
	experiment.Param[string]
	names []string
}

func (c *modelChoice) Convert(value any) (any, error) {
	name, err := c.Param.Convert(value)
	if err == nil && !slices.Contains(c.names, name.(string)) {
		return nil, fmt.Errorf("there is no model %.80q; the models are %s", name, strings.Join(c.names, ", "))
	}
	return name, err
}

func (c *modelChoice) Range() string { return "one of " + strings.Join(c.names, ", ") }
