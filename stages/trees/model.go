// Package trees reads LightGBM and XGBoost models and scores rows as their
// trainers do. A model that it cannot score that way is refused, with the reason.
//
// Get a model from [Load], or from [Watch] to follow its file. Give it to
// stages.Trees, or call [Model.Predict].
//
// A [Model] is immutable, and a [File] swaps one whole model for another, so both
// are safe for concurrent use.
package trees

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/winnowfeed/winnow/stages/trees/internal/forest"
)

// MaxFileBytes is the size past which a model is refused.
const MaxFileBytes = 1 << 30

// ErrUnsupported is wrapped by the error for a sound model of a kind that this
// package does not score.
var ErrUnsupported = errors.New("not supported")

var errTooLarge = fmt.Errorf("the model is over the limit of %d MiB", MaxFileBytes>>20)

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s is %w", fmt.Sprintf(format, args...), ErrUnsupported)
}

// unknownKey refuses a part of a model file that this package has never heard of.
func unknownKey(name string) error {
	return fmt.Errorf("%w: it is unknown, and could change the scores", unsupported("the key %.200q", name))
}

// A Model gives each row one score.
type Model struct {
	features []Feature
	forest   *forest.Forest
	trees    []forest.Tree // as they were before compiling, for Explain
	base     float64       // added to the sum of the leaves
	link     link
	scratch  sync.Pool
}

// Load reads the model in a file, as [Parse] does.
func Load(path string) (*Model, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > MaxFileBytes {
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	m, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Parse reads a LightGBM 4 text model or an XGBoost 2 or 3 JSON model, and tells
// them apart by their content.
func Parse(data []byte) (*Model, error) {
	if len(data) > MaxFileBytes {
		return nil, errTooLarge
	}
	data = bytes.TrimLeft(data, "\ufeff \t\r\n")
	begins := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) == 0:
		return nil, errors.New("the model is empty")
	case begins("tree"):
		return parseLightGBM(string(data))
	case begins("{L"), begins("{i"), begins("{U"):
		return nil, fmt.Errorf("%w; save the model under a name that ends in .json", unsupported("XGBoost's UBJSON format"))
	case begins("{"):
		return parseXGBoost(data)
	case begins("\x80"):
		return nil, fmt.Errorf("%w; write the model with save_model", unsupported("a Python pickle"))
	}
	return nil, errors.New("this is neither a LightGBM text model nor an XGBoost JSON model; write it with save_model")
}

func newModel(features []Feature, trees []forest.Tree, base float64, link link) (*Model, error) {
	seen := make(map[string]bool, len(features))
	for _, f := range features {
		if f.name == "" || seen[f.name] {
			return nil, fmt.Errorf("the feature name %.80q is empty or repeated", f.name)
		}
		seen[f.name] = true
	}
	compiled, err := forest.Compile(len(features), trees)
	if err != nil {
		return nil, err
	}
	m := &Model{features: features, forest: compiled, trees: trees, base: base, link: link}
	m.scratch.New = func() any { return &scratch{columns: make([][]float64, len(features))} }
	return m, nil
}

// scale multiplies a tree's leaves by weight.
func scale(t forest.Tree, weight float64) {
	for i := range t.Leaves {
		t.Leaves[i] *= weight
	}
}

// Features returns the model's inputs, in the order in which it was trained.
func (m *Model) Features() []Feature { return slices.Clone(m.features) }

// scratch holds the columns of one call as the trees see them.
type scratch struct {
	columns [][]float64
	encoded []float64
}

// Predict sets scores[row] to the trainer's prediction for that row. There is a
// column for each of [Model.Features], in order, as long as scores. It runs on
// the calling goroutine alone.
func (m *Model) Predict(columns []Column, scores []float64) error {
	if len(columns) != len(m.features) {
		return fmt.Errorf("got %d columns for a model of %d features", len(columns), len(m.features))
	}
	rows := len(scores)
	if rows == 0 {
		return nil
	}
	encoded := 0
	for i := range columns {
		if err := m.features[i].check(&columns[i], rows); err != nil {
			return err
		}
		if !m.features[i].takesAsIs(&columns[i]) {
			encoded += rows
		}
	}
	s := m.scratch.Get().(*scratch)
	s.encoded = slices.Grow(s.encoded[:0], encoded)
	free := s.encoded[:encoded]
	for i := range columns {
		if f, c := &m.features[i], &columns[i]; f.takesAsIs(c) {
			s.columns[i] = c.Floats
		} else {
			s.columns[i], free = free[:rows], free[rows:]
			f.encode(c, s.columns[i])
		}
	}
	m.forest.Sum(s.columns, scores)
	clear(s.columns)
	m.scratch.Put(s)

	for row, sum := range scores {
		if sum += m.base; m.link.apply != nil {
			sum = m.link.apply(sum)
		}
		scores[row] = sum
	}
	return nil
}
