package trees

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/stages/trees/internal/forest"
)

// xgbMaxCategory is the last whole number that a float32 tells from the next.
const xgbMaxCategory = 1<<24 - 1

// An xgbTree has splits and leaves in the same arrays. A leaf has no left child,
// and its value is its condition.
type xgbTree struct {
	Left        []int      `json:"left_children"`
	Right       []int      `json:"right_children"`
	Feature     []int      `json:"split_indices"`
	Condition   []xgbFloat `json:"split_conditions"`
	Type        []int      `json:"split_type"`
	DefaultLeft []int      `json:"default_left"`
	Cover       []xgbFloat `json:"sum_hessian"`

	Categories []int `json:"categories"`
	SetNodes   []int `json:"categories_nodes"`
	SetStarts  []int `json:"categories_segments"`
	SetSizes   []int `json:"categories_sizes"`

	Param struct {
		LeafSize int `json:"size_leaf_vector,string"`
	} `json:"tree_param"`
}

// convert builds the tree, and marks the features that it splits by category.
// Its bitsets are taken from spareWords.
func (t *xgbTree) convert(features []Feature, spareWords *int) (tree forest.Tree, _ error) {
	if t.Param.LeafSize > 1 {
		return tree, unsupported("a tree with vector leaves")
	}
	n := len(t.Left)
	if n == 0 || len(t.Right) != n || len(t.Feature) != n || len(t.Condition) != n || len(t.Type) != n || len(t.DefaultLeft) != n {
		return tree, errors.New("its arrays are empty or differ in length")
	}
	sets, err := t.sets(spareWords)
	if err != nil {
		return tree, err
	}
	place, splits := make([]int, n), 0 // each entry's index as forest.Node.Left has it
	for i, left := range t.Left {
		if left == -1 {
			place[i] = ^len(tree.Leaves)
			tree.Leaves = append(tree.Leaves, float64(t.Condition[i]))
		} else {
			place[i] = splits
			splits++
		}
	}
	tree.NodeCovers, tree.LeafCovers = t.covers()
	if t.Left[0] == -1 {
		return tree, nil
	}
	tree.Nodes = make([]forest.Node, splits)
	for i, left := range t.Left {
		if left == -1 {
			continue
		}
		right, feature := t.Right[i], t.Feature[i]
		if min(left, right) < 0 || max(left, right) >= n {
			return tree, fmt.Errorf("a child of node %d does not exist", i)
		}
		node := forest.Node{Feature: feature, Left: place[left], Right: place[right], MissingLeft: t.DefaultLeft[i] != 0}
		switch {
		case t.Type[i] == 0:
			node.Threshold = lastBelow(float32(t.Condition[i]))
		case t.Type[i] == 1 && sets[i] != nil && feature >= 0 && feature < len(features):
			// XGBoost sends the members of the set right.
			node.Left, node.Right, node.MissingLeft = node.Right, node.Left, !node.MissingLeft
			node.Categories, features[feature].narrow = sets[i], true
		case t.Type[i] != 1:
			return tree, unsupported("split_type %d", t.Type[i])
		default:
			return tree, fmt.Errorf("node %d is not a sound split of type %d", i, t.Type[i])
		}
		tree.Nodes[place[i]] = node
	}
	return tree, nil
}

// covers returns those of the splits and of the leaves, or nil if the file lacks some.
func (t *xgbTree) covers() (splits, leaves []float64) {
	if len(t.Cover) != len(t.Left) {
		return nil, nil
	}
	for i, cover := range t.Cover {
		if t.Left[i] == -1 {
			leaves = append(leaves, float64(cover))
		} else {
			splits = append(splits, float64(cover))
		}
	}
	return splits, leaves
}

// sets returns the bitset of each categorical split, by node.
func (t *xgbTree) sets(spareWords *int) (map[int][]uint32, error) {
	errDamaged := errors.New("its categories are damaged")
	if len(t.SetStarts) != len(t.SetNodes) || len(t.SetSizes) != len(t.SetNodes) {
		return nil, errDamaged
	}
	sets, end := map[int][]uint32{}, 0
	for i, node := range t.SetNodes {
		start, size := t.SetStarts[i], t.SetSizes[i]
		if start < end || size < 1 || size > len(t.Categories)-start {
			return nil, errDamaged
		}
		end = start + size
		members := t.Categories[start:end]
		last := slices.Max(members)
		if slices.Min(members) < 0 || last > xgbMaxCategory {
			return nil, errDamaged
		}
		if *spareWords -= last/32 + 1; *spareWords < 0 {
			return nil, fmt.Errorf("the category sets are over the limit of %d MiB", forest.MaxCategoryWords*4>>20)
		}
		set := make([]uint32, last/32+1)
		for _, c := range members {
			set[c/32] |= 1 << (c % 32)
		}
		sets[node] = set
	}
	return sets, nil
}

// lastBelow returns the greatest float64 that rounds to a float32 below t, so that
// x <= lastBelow(t) is XGBoost's float32(x) < t.
func lastBelow(t float32) float64 {
	const overflow = 0x1p128 // where rounding takes an infinity to be
	below := math.Nextafter32(t, float32(math.Inf(-1)))
	half := (max(float64(below), -overflow) + min(float64(t), overflow)) / 2
	if math.Float32bits(below)&1 == 0 { // a tie rounds to the even one
		return half
	}
	return math.Nextafter(half, math.Inf(-1))
}
