package trees

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/stages/trees/internal/forest"
)

// The parts of a LightGBM decision_type.
const (
	lgbCategorical = 1 << 0
	lgbDefaultLeft = 1 << 1
	lgbMissingMask = 3 << 2
	lgbMissingNone = 0 << 2
	lgbMissingZero = 1 << 2
	lgbMissingNaN  = 2 << 2
)

// lgbZero is the magnitude up to which LightGBM reads an input as 0.
const lgbZero = float64(float32(1e-35))

// A section is the key=value lines of the header or of one tree.
type section struct {
	values map[string]string
	err    error // the first, so that a run of reads needs one check
}

func newSection(text string) *section {
	const mostKeys = 100 // LightGBM writes about twenty
	s := &section{values: map[string]string{}}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if _, repeated := s.values[key]; repeated && key != "" || len(s.values) > mostKeys {
			s.err = fmt.Errorf("the key %.40q is repeated or stray", key)
			break
		}
		s.values[key] = value
	}
	return s
}

// allowOnly refuses a key that is not among the known ones.
func (s *section) allowOnly(known keySet) error {
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		if _, ok := known[key]; !ok && key != "" {
			return unknownKey(key)
		}
	}
	return nil
}

// list reads exactly n values under key.
func list[T any](s *section, key string, n int, parse func(string) (T, error)) []T {
	if s.err != nil {
		return nil
	}
	var values []T
	for field := range strings.SplitSeq(s.values[key], " ") {
		if field == "" {
			continue
		}
		if len(values) >= n {
			s.err = fmt.Errorf("%s has more than %d values", key, n)
			return nil
		}
		v, err := parse(field)
		if err != nil {
			s.err = fmt.Errorf("%s has the bad value %.40q", key, field)
			return nil
		}
		values = append(values, v)
	}
	if len(values) != n {
		s.err = fmt.Errorf("%s has %d values, and needs %d", key, len(values), n)
	}
	return values
}

// count reads one whole number from lo to hi.
func (s *section) count(key string, lo, hi int) int {
	v := list(s, key, 1, strconv.Atoi)
	if s.err != nil {
		return lo
	}
	if v[0] < lo || v[0] > hi {
		s.err = fmt.Errorf("%s is %d, and must be from %d to %d", key, v[0], lo, hi)
		return lo
	}
	return v[0]
}

func parseText(s string) (string, error)   { return strings.Clone(s), nil } // or it pins the file
func parseFloat(s string) (float64, error) { return strconv.ParseFloat(s, 64) }

func parseWord(s string) (uint32, error) {
	v, err := strconv.ParseUint(s, 10, 32)
	return uint32(v), err
}

func parseLightGBM(text string) (*Model, error) {
	body, trailer, whole := strings.Cut(text, "\nend of trees")
	top, body, hasTrees := strings.Cut(body, "\nTree=")
	header := newSection(top)
	// The categories come last, so a file cut after its trees could score wrongly.
	sizes, sized := header.values["tree_sizes"]
	if !whole || sized && !strings.Contains(trailer, "\nend of parameters") {
		return nil, errors.New("the LightGBM model is cut short")
	}
	if v := header.values["version"]; v != "v4" && header.err == nil {
		return nil, fmt.Errorf("%w; load and save it with LightGBM 4", unsupported("LightGBM model version %.20q", v))
	}
	classes := max(header.count("num_class", 1, math.MaxInt32), header.count("num_tree_per_iteration", 1, math.MaxInt32))
	if classes > 1 {
		return nil, unsupported("a multiclass model (num_class=%d)", classes)
	}
	width := header.count("max_feature_idx", 0, forest.MaxFeatures-1) + 1
	names, infos := list(header, "feature_names", width, parseText), list(header, "feature_infos", width, parseText)
	if header.err != nil {
		return nil, header.err
	}
	if err := header.allowOnly(keys(lgbHeaderKeys)); err != nil {
		return nil, err
	}
	// A parser of the user's own turns the rows of a file into other features than they hold.
	if _, parser, _ := strings.Cut(trailer, "\nparser:"); parser != "" {
		return nil, unsupported("a model with a custom parser (parser_config_file)")
	}
	link, err := lightGBMLink(header.values["objective"])
	if err != nil {
		return nil, err
	}
	if !hasTrees {
		return nil, errors.New("the model has no trees")
	}

	var trees []forest.Tree
	treeKeys := keys(lgbTreeKeys)
	for block := range strings.SplitSeq(body, "\nTree=") {
		if len(trees) == forest.MaxTrees {
			return nil, fmt.Errorf("the model is over the limit of %d trees", forest.MaxTrees)
		}
		tree, err := lightGBMTree(newSection("Tree="+block), treeKeys)
		if err != nil {
			return nil, fmt.Errorf("tree %d: %w", len(trees), err)
		}
		trees = append(trees, tree)
	}
	if n := strings.Count(sizes, " ") + 1; sized && n != len(trees) {
		return nil, fmt.Errorf("the model has %d trees, and tree_sizes lists %d", len(trees), n)
	}
	if _, average := header.values["average_output"]; average {
		for _, tree := range trees {
			scale(tree, 1/float64(len(trees)))
		}
	}

	features := make([]Feature, width)
	for i, name := range names {
		features[i].name = name
	}
	if err := bindPandasCategories(features, infos, trailer); err != nil {
		return nil, err
	}
	return newModel(features, trees, 0, link)
}

// lightGBMLink reads an objective line, such as "binary sigmoid:1".
func lightGBMLink(objective string) (link, error) {
	switch objective {
	case "", "custom", "lambdarank", "rank_xendcg":
		return link{}, nil
	case "poisson", "gamma", "tweedie":
		return expLink(), nil
	case "cross_entropy":
		return sigmoidLink(1), nil
	case "cross_entropy_lambda":
		return softplusLink(), nil
	}
	switch name, option, _ := strings.Cut(objective, " "); name {
	case "regression", "regression_l1", "huber", "fair", "quantile", "mape":
		if option == "sqrt" {
			return squareLink(), nil
		}
		if option == "" {
			return link{}, nil
		}
	case "binary":
		slope, err := parseFloat(strings.TrimPrefix(option, "sigmoid:"))
		if err == nil && slope > 0 && !math.IsInf(slope, 0) {
			return sigmoidLink(slope), nil
		}
	}
	return link{}, unsupported("the objective %.80q", objective)
}

func lightGBMTree(s *section, known keySet) (forest.Tree, error) {
	if linear := s.values["is_linear"]; linear != "" && linear != "0" {
		return forest.Tree{}, unsupported("linear_tree")
	}
	if err := s.allowOnly(known); err != nil {
		return forest.Tree{}, err
	}
	n := s.count("num_leaves", 1, forest.MaxNodes) - 1
	var (
		leaves     = list(s, "leaf_value", n+1, parseFloat)
		features   = list(s, "split_feature", n, strconv.Atoi)
		thresholds = list(s, "threshold", n, parseFloat)
		decisions  = list(s, "decision_type", n, parseWord)
		left       = list(s, "left_child", n, strconv.Atoi)
		right      = list(s, "right_child", n, strconv.Atoi)
		sets       = lightGBMSets(s, n)
	)
	if s.err != nil {
		return forest.Tree{}, s.err
	}
	nodes := make([]forest.Node, n)
	for i, decision := range decisions {
		node, t := forest.Node{Feature: features[i], Left: left[i], Right: right[i]}, thresholds[i]
		switch missing := decision & lgbMissingMask; {
		case decision > lgbMissingNaN|lgbDefaultLeft|lgbCategorical:
			return forest.Tree{}, unsupported("decision_type %d", decision)
		case decision&lgbCategorical != 0: // NaN goes right, whatever the other bits say
			if !(t >= 0 && t < float64(len(sets))) {
				return forest.Tree{}, fmt.Errorf("node %d uses category set %v of %d", i, t, len(sets))
			}
			node.Categories = sets[int(t)]
		case missing == lgbMissingNone: // NaN is read as 0
			node.Threshold, node.MissingLeft = outsideZero(t), t >= 0
		default:
			node.Threshold, node.MissingLeft = outsideZero(t), decision&lgbDefaultLeft != 0
			node.ZeroMissing = missing == lgbMissingZero
		}
		nodes[i] = node
	}
	// Scores do not depend on the counts, so a tree without them is no error until it is explained.
	nodeCounts, leafCounts := list(s, "internal_count", n, parseFloat), list(s, "leaf_count", n+1, parseFloat)
	return forest.Tree{Nodes: nodes, Leaves: leaves, NodeCovers: nodeCounts, LeafCovers: leafCounts}, nil
}

// outsideZero moves a threshold so that all that LightGBM reads as 0 falls on the
// side that 0 does. It matters: a split just below zero is written as -lgbZero.
func outsideZero(t float64) float64 {
	switch {
	case t >= 0 && t < lgbZero:
		return lgbZero
	case t < 0 && t >= -lgbZero:
		return math.Nextafter(-lgbZero, -1)
	}
	return t
}

// lightGBMSets reads the bitsets of a tree's categorical splits.
func lightGBMSets(s *section, nodes int) [][]uint32 {
	n := s.count("num_cat", 0, nodes)
	if n == 0 {
		return nil
	}
	bounds := list(s, "cat_boundaries", n+1, strconv.Atoi)
	if s.err != nil {
		return nil
	}
	words := list(s, "cat_threshold", bounds[n], parseWord)
	sets := make([][]uint32, n)
	for i := 0; i < n && s.err == nil; i++ {
		if lo, hi := bounds[i], bounds[i+1]; 0 <= lo && lo < hi && hi <= len(words) {
			sets[i] = words[lo:hi]
		} else {
			s.err = errors.New("cat_boundaries is out of order")
		}
	}
	return sets
}
