package trees

import (
	"errors"
	"fmt"
)

// An Explanation divides one row's score among the features. Base and the contributions add up
// to the sum of the trees, which is the score unless there is a Link.
type Explanation struct {
	// Contributions has a SHAP value for each of [Model.Features], as LightGBM's pred_contrib
	// and XGBoost's pred_contribs do.
	Contributions []float64
	// Base is the mean sum over the rows that trained the model.
	Base float64
	// Link is the function that turns the sum into the score, as in "sigmoid(sum)", or is empty.
	Link string
}

var errNoCovers = errors.New("the model does not say how much training data reached each node, as leaf_count and internal_count or sum_hessian do")

// Explain explains the score that [Model.Predict] gives one row of columns. It visits every node
// of every tree, so it is for a few rows, not for a batch.
func (m *Model) Explain(columns []Column, row int) (Explanation, error) {
	if len(columns) != len(m.features) {
		return Explanation{}, fmt.Errorf("got %d columns for a model of %d features", len(columns), len(m.features))
	}
	values := make([]float64, len(columns))
	for i, whole := range columns {
		c := Column{Floats: only(whole.Floats, row), Ints: only(whole.Ints, row), Labels: only(whole.Labels, row)}
		if err := m.features[i].check(&c, 1); err != nil {
			return Explanation{}, fmt.Errorf("row %d: %w", row, err)
		}
		m.features[i].encode(&c, values[i:i+1])
	}
	e := Explanation{Contributions: make([]float64, len(columns)), Base: m.base, Link: m.link.formula}
	for i := range m.trees {
		if !m.trees[i].HasCovers() {
			return Explanation{}, errNoCovers
		}
		e.Base += m.trees[i].Contribute(values, e.Contributions)
	}
	return e, nil
}

// only returns a slice of one row, or nil if values has no such row.
func only[T any](values []T, row int) []T {
	if row < 0 || row >= len(values) {
		return nil
	}
	return values[row : row+1]
}
