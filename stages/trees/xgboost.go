package trees

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/winnowfeed/winnow/stages/trees/internal/forest"
)

type xgbFile struct {
	Version  []int
	TreeInfo json.RawMessage `json:"tree_info"` // only in LightGBM's JSON dump
	Learner  *xgbLearner
}

type xgbLearner struct {
	Attributes   map[string]string
	FeatureNames []string   `json:"feature_names"`
	FeatureTypes []string   `json:"feature_types"`
	Booster      xgbBooster `json:"gradient_booster"`
	Objective    struct{ Name string }
	Param        struct {
		BaseScore  string `json:"base_score"`
		NumClass   int    `json:"num_class,string"`
		NumFeature int    `json:"num_feature,string"`
		NumTarget  int    `json:"num_target,string"`
	} `json:"learner_model_param"`
}

type xgbBooster struct {
	Name       string
	Model      xgbModel
	GBTree     struct{ Model xgbModel } // where a booster named dart keeps its trees
	WeightDrop []xgbFloat               `json:"weight_drop"` // and their weights
}

type xgbModel struct {
	Trees      []json.RawMessage // decoded one by one, which bounds the memory
	WeightDrop []xgbFloat        `json:"weight_drop"` // where newer versions keep dart's weights, in a booster named gbtree
	Outputs    []int             `json:"tree_info"`   // the output to which each tree adds
	Iterations []int             `json:"iteration_indptr"`
	Param      struct {
		NumTrees int `json:"num_trees,string"`
	} `json:"gbtree_model_param"`
	Cats struct{ Enc []xgbCategories }
}

// xgbCategories are the categories of one feature: numbers, or with offsets the
// bytes of strings.
type xgbCategories struct {
	Offsets []int
	Values  []json.Number
}

// An xgbFloat is a float32 that may be one of the words that quoteWords quotes.
type xgbFloat float32

func (f *xgbFloat) UnmarshalJSON(text []byte) error {
	v, err := strconv.ParseFloat(string(bytes.Trim(text, `"`)), 32)
	if err != nil {
		return fmt.Errorf("%.40q is not a float32", text)
	}
	*f = xgbFloat(v)
	return nil
}

// quoteWords makes JSON of the bare NaN and Infinity that XGBoost writes.
func quoteWords(data []byte) []byte {
	var out []byte
	copied, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case !inString && (c == 'N' || c == 'I' || c == '-'):
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				if bytes.HasPrefix(data[i:], []byte(word)) {
					out = strconv.AppendQuote(append(out, data[copied:i]...), word)
					copied = i + len(word)
					i = copied - 1
					break
				}
			}
		}
	}
	if out == nil {
		return data
	}
	return append(out, data[copied:]...)
}

func parseXGBoost(data []byte) (*Model, error) {
	var file xgbFile
	data = quoteWords(data)
	err := json.Unmarshal(data, &file)
	switch {
	case file.TreeInfo != nil:
		return nil, fmt.Errorf("%w; write the model with save_model", unsupported("LightGBM's JSON dump"))
	case err != nil:
		return nil, fmt.Errorf("the XGBoost model is cut short or damaged: %w", err)
	case file.Learner == nil || len(file.Version) == 0:
		return nil, errors.New("this JSON is not an XGBoost model; write it with save_model")
	case file.Version[0] != 2 && file.Version[0] != 3:
		return nil, fmt.Errorf("%w; load and save it with XGBoost 2 or 3", unsupported("a model of XGBoost %d", file.Version[0]))
	}
	l := file.Learner
	model := &l.Booster.Model
	switch {
	case l.Param.NumClass > 1:
		return nil, unsupported("a multiclass model (num_class=%d)", l.Param.NumClass)
	case l.Param.NumTarget > 1:
		return nil, unsupported("a model with several targets or vector leaves (num_target=%d)", l.Param.NumTarget)
	case l.Booster.Name == "dart":
		model = &l.Booster.GBTree.Model
	case l.Booster.Name != "gbtree":
		return nil, unsupported("the booster %.40q", l.Booster.Name)
	}
	base, link, err := l.link()
	if err != nil {
		return nil, err
	}
	if err := xgbFileKeys().check(data, ""); err != nil {
		return nil, err
	}
	features, err := l.features(model.Cats.Enc)
	if err != nil {
		return nil, err
	}
	trees, err := l.trees(model, features)
	if err != nil {
		return nil, err
	}
	return newModel(features, trees, base, link)
}

// link returns the objective's link, and base_score taken back through it.
func (l *xgbLearner) link() (base float64, _ link, err error) {
	if base, err = strconv.ParseFloat(strings.Trim(l.Param.BaseScore, "[] "), 32); err != nil {
		return 0, link{}, fmt.Errorf("base_score %.40q is not one number", l.Param.BaseScore)
	}
	var f link
	switch l.Objective.Name {
	case "reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror",
		"reg:expectileerror", "binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map":
	case "binary:logistic", "reg:logistic":
		base, f = -math.Log(float64(1/float32(base)-1)), sigmoidLink(1) // near 1, the float32 rounding shows
	case "count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft":
		base, f = math.Log(base), expLink()
	case "binary:hinge":
		f = hingeLink()
	default:
		return 0, link{}, unsupported("the objective %.80q", l.Objective.Name)
	}
	if math.IsNaN(base) || math.IsInf(base, 0) {
		return 0, link{}, fmt.Errorf("base_score %.40q is out of range for %s", l.Param.BaseScore, l.Objective.Name)
	}
	return base, f, nil
}

func (l *xgbLearner) features(categories []xgbCategories) ([]Feature, error) {
	n := l.Param.NumFeature
	if n < 1 || n > forest.MaxFeatures {
		return nil, fmt.Errorf("num_feature is %d, and must be from 1 to %d", n, forest.MaxFeatures)
	}
	if len(l.FeatureNames) != 0 && len(l.FeatureNames) != n || len(categories) != 0 && len(categories) != n {
		return nil, fmt.Errorf("feature_names or cats disagrees with the num_feature of %d", n)
	}
	for _, kind := range l.FeatureTypes {
		if !slices.Contains([]string{"float", "int", "i", "q", "c"}, kind) {
			return nil, unsupported("the feature type %.40q", kind)
		}
	}
	features := make([]Feature, n)
	for i := range features {
		f := &features[i]
		if f.name = "f" + strconv.Itoa(i); len(l.FeatureNames) > 0 {
			f.name = l.FeatureNames[i]
		}
		if len(categories) == 0 || len(categories[i].Values) == 0 {
			continue
		}
		labels, err := categories[i].labels()
		if err != nil {
			return nil, fmt.Errorf("feature %.80q: %w", f.name, err)
		}
		if err := f.setCategories(labels, len(categories[i].Offsets) == 0); err != nil {
			return nil, err
		}
	}
	return features, nil
}

func (c xgbCategories) labels() (labels []string, _ error) {
	if len(c.Offsets) == 0 {
		for _, v := range c.Values {
			labels = append(labels, v.String())
		}
		return labels, nil
	}
	text := make([]byte, len(c.Values))
	for i, v := range c.Values {
		b, err := v.Int64()
		if err != nil || b < 0 || b > unicode.MaxASCII {
			// XGBoost counts characters where it means bytes, and cuts the text there.
			return nil, fmt.Errorf("%w, as XGBoost does not save it whole; train on codes", unsupported("a category that is not ASCII"))
		}
		text[i] = byte(b)
	}
	if c.Offsets[0] != 0 || !slices.IsSorted(c.Offsets) || c.Offsets[len(c.Offsets)-1] != len(text) {
		return nil, errors.New("the offsets of its categories are damaged")
	}
	for i, end := range c.Offsets[1:] {
		labels = append(labels, string(text[c.Offsets[i]:end]))
	}
	return labels, nil
}

func (l *xgbLearner) trees(model *xgbModel, features []Feature) ([]forest.Tree, error) {
	n, weights := len(model.Trees), l.Booster.WeightDrop
	if len(model.WeightDrop) > 0 {
		if len(weights) > 0 {
			return nil, unsupported("weight_drop in both the booster and its model")
		}
		weights = model.WeightDrop
	}
	if slices.ContainsFunc(model.Outputs, func(output int) bool { return output != 0 }) {
		return nil, unsupported("a tree_info that names several outputs")
	}
	if n != model.Param.NumTrees || (l.Booster.Name == "dart" || len(weights) > 0) && n != len(weights) {
		return nil, fmt.Errorf("num_trees or weight_drop disagrees with the %d trees", n)
	}
	if n > forest.MaxTrees {
		return nil, fmt.Errorf("the model is over the limit of %d trees", forest.MaxTrees)
	}
	// After early stopping, the scikit-learn estimators predict with the trees up
	// to the best iteration, and Booster.predict with all.
	if best, stopped := l.Attributes["best_iteration"]; stopped && l.Attributes["scikit_learn"] != "" {
		i, err := strconv.Atoi(best)
		if err != nil || i < 0 || i >= len(model.Iterations)-1 || model.Iterations[i+1] < 0 || model.Iterations[i+1] > n {
			return nil, fmt.Errorf("best_iteration %.20q is not an iteration of the model", best)
		}
		n = model.Iterations[i+1]
	}
	trees, spareWords := make([]forest.Tree, n), forest.MaxCategoryWords
	treeKeys := xgbTreeKeys()
	for i := range trees {
		var t xgbTree
		err := json.Unmarshal(model.Trees[i], &t)
		if err == nil {
			trees[i], err = t.convert(features, &spareWords)
		}
		// An unknown key is the likeliest cause of a tree that makes no sense, but one with
		// vector leaves has keys of its own and is better refused as what it is.
		if !errors.Is(err, ErrUnsupported) {
			err = cmp.Or(treeKeys.check(model.Trees[i], ""), err)
		}
		if err != nil {
			return nil, fmt.Errorf("tree %d: %w", i, err)
		}
		if len(weights) > 0 {
			scale(trees[i], float64(weights[i]))
		}
	}
	return trees, nil
}
