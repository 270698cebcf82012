package forest

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
)

// Limits of a model. Compile refuses one that exceeds them.
const (
	MaxFeatures = 1 << 20
	MaxTrees    = 1 << 20
	// MaxNodes counts the nodes of all trees together.
	MaxNodes = 1 << 24
	// MaxCategoryWords counts the words of all category bitsets together, and
	// maxCategories their members.
	MaxCategoryWords = 1 << 26
	maxCategories    = 1 << 24
)

// zeroBand is the magnitude up to which LightGBM takes a value for zero.
const zeroBand = float64(float32(1e-35))

// Node is one split of a tree.
type Node struct {
	// Feature is the index of the column that holds x.
	Feature int
	// Threshold sends x left if x <= Threshold, compared as float64.
	Threshold float64
	// Categories, if not nil, is a bitset that takes the place of Threshold:
	// x goes left if its integer part is in the set.
	Categories []uint32
	// MissingLeft says where NaN goes.
	MissingLeft bool
	// ZeroMissing sends |x| <= float64(float32(1e-35)) where NaN goes.
	ZeroMissing bool
	// Left and Right are each a node's index, or ^i for leaf i.
	Left, Right int
}

// goesLeft defines what a node means. Every faster path must agree with it.
func (n *Node) goesLeft(x float64) bool {
	switch {
	case math.IsNaN(x), n.ZeroMissing && math.Abs(x) <= zeroBand:
		return n.MissingLeft
	case n.Categories == nil:
		return x <= n.Threshold
	case x <= -1 || x >= 32*float64(len(n.Categories)) || len(n.Categories) == 0:
		return false
	}
	c := int(x)
	return n.Categories[c/32]>>(c%32)&1 != 0
}

// Tree is a decision tree whose root is Nodes[0]. With no nodes it is the
// constant Leaves[0]. Nodes and leaves that the root does not reach are ignored.
type Tree struct {
	Nodes  []Node
	Leaves []float64
	// NodeCovers and LeafCovers say how much of the training data reached each node and
	// leaf. Only [Tree.Contribute] needs them.
	NodeCovers, LeafCovers []float64
}

// root returns the tree's root in the form of Node.Left.
func (t *Tree) root() int {
	if len(t.Nodes) == 0 {
		return ^0
	}
	return 0
}

func validate(features int, trees []Tree) error {
	if features < 0 || features > MaxFeatures {
		return fmt.Errorf("%d features: the limit is %d", features, MaxFeatures)
	}
	if len(trees) > MaxTrees {
		return fmt.Errorf("%d trees: the limit is %d", len(trees), MaxTrees)
	}
	nodes, words, members := 0, 0, 0
	for i, t := range trees {
		if nodes += len(t.Nodes); nodes > MaxNodes {
			return fmt.Errorf("more than %d nodes", MaxNodes)
		}
		for j := range t.Nodes {
			if words += len(t.Nodes[j].Categories); words > MaxCategoryWords {
				return fmt.Errorf("category sets of more than %d words", MaxCategoryWords)
			}
			for _, word := range t.Nodes[j].Categories {
				members += bits.OnesCount32(word)
			}
			if members > maxCategories {
				return fmt.Errorf("category sets of more than %d members", maxCategories)
			}
		}
		if err := t.validate(features); err != nil {
			return fmt.Errorf("tree %d: %w", i, err)
		}
	}
	return nil
}

// validate checks what the root reaches.
func (t *Tree) validate(features int) error {
	if len(t.Leaves) == 0 {
		return errors.New("no leaves")
	}
	seen := make([]bool, len(t.Nodes))
	for todo := []int{t.root()}; len(todo) > 0; {
		at := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		switch {
		case ^at >= len(t.Leaves):
			return fmt.Errorf("leaf %d does not exist", ^at)
		case at < 0:
			if v := t.Leaves[^at]; math.IsNaN(v) || math.IsInf(v, 0) {
				return fmt.Errorf("leaf %d is %v", ^at, v)
			}
			continue
		case at >= len(t.Nodes):
			return fmt.Errorf("node %d does not exist", at)
		case seen[at]:
			return fmt.Errorf("node %d is reached twice", at)
		}
		seen[at] = true
		n := &t.Nodes[at]
		if n.Feature < 0 || n.Feature >= features {
			return fmt.Errorf("node %d splits on feature %d, and the model has %d", at, n.Feature, features)
		}
		if n.Categories == nil && math.IsNaN(n.Threshold) {
			return fmt.Errorf("node %d has a threshold of NaN", at)
		}
		todo = append(todo, n.Left, n.Right)
	}
	return nil
}
