package forest

import "slices"

// This file is TreeSHAP, which is Algorithm 2 of Lundberg, Erion and Lee, "Consistent
// Individualized Feature Attribution for Tree Ensembles". A tree's value for a set of known
// features follows the row at their splits, and at every other split goes both ways, in
// proportion to the covers. A feature's contribution is its Shapley value in that game.

// HasCovers reports whether the tree has what [Tree.Contribute] needs.
func (t *Tree) HasCovers() bool {
	return len(t.Nodes) == 0 || len(t.NodeCovers) == len(t.Nodes) && len(t.LeafCovers) == len(t.Leaves)
}

// Contribute adds each feature's part in the leaf that row reaches to contributions, and returns
// the rest, which is the tree's mean. The tree must have covers, and have passed [Compile].
func (t *Tree) Contribute(row, contributions []float64) (mean float64) {
	w := shapWalk{tree: t, row: row, contributions: contributions}
	w.visit(t.root(), nil, pathStep{feature: -1, unknown: 1, known: 1})
	return t.mean(t.root())
}

func (t *Tree) mean(at int) float64 {
	if at < 0 {
		return t.Leaves[^at]
	}
	n := &t.Nodes[at]
	return t.share(at, n.Left)*t.mean(n.Left) + t.share(at, n.Right)*t.mean(n.Right)
}

// share is the part of a node's cover that goes to one of its children.
func (t *Tree) share(node, child int) float64 {
	switch whole := t.NodeCovers[node]; {
	case !(whole > 0):
		return 0.5
	case child < 0:
		return t.LeafCovers[^child] / whole
	default:
		return t.NodeCovers[child] / whole
	}
}

// A pathStep stands for all the splits on one feature between the root and a node.
type pathStep struct {
	feature int
	// unknown is the share that passes those splits if the feature is not known. known is 1
	// if the row passes them, and otherwise 0.
	unknown, known float64
	// weight belongs to the step's index i, not to its feature. It is the share that arrives,
	// summed over the sets of i known features, each with its Shapley weight.
	weight float64
}

type shapWalk struct {
	tree               *Tree
	row, contributions []float64
	paths              []pathStep // a stack, with the path of each node that is being visited
}

// visit goes to a node by the path to its parent and one more step.
func (w *shapWalk) visit(at int, toParent []pathStep, last pathStep) {
	if last.unknown == 0 && last.known == 0 {
		return // Nothing comes this way, whatever is known.
	}
	start := len(w.paths)
	w.paths = append(append(w.paths, toParent...), last)
	path := w.paths[start:]
	extend(path)
	if at < 0 {
		w.credit(path, w.tree.Leaves[^at])
	} else {
		w.split(at, path)
	}
	w.paths = w.paths[:start]
}

// split visits both children of a node.
func (w *shapWalk) split(at int, path []pathStep) {
	n := &w.tree.Nodes[at]
	taken, other := n.Right, n.Left
	if n.goesLeft(w.row[n.Feature]) {
		taken, other = other, taken
	}
	// A feature is on a path only once, so an earlier split on it joins this one.
	earlier := pathStep{unknown: 1, known: 1}
	if i := slices.IndexFunc(path, func(s pathStep) bool { return s.feature == n.Feature }); i >= 0 {
		earlier = path[i]
		path = without(path, i)
	}
	w.visit(taken, path, pathStep{feature: n.Feature, unknown: earlier.unknown * w.tree.share(at, taken), known: earlier.known})
	w.visit(other, path, pathStep{feature: n.Feature, unknown: earlier.unknown * w.tree.share(at, other)})
}

// credit divides a leaf's value among the features on its path. The first step is the root's, and has none.
func (w *shapWalk) credit(path []pathStep, leaf float64) {
	for _, step := range path[1:] {
		sum := 0.0
		unwind(path, step, func(_ int, weight float64) { sum += weight })
		w.contributions[step.feature] += sum * (step.known - step.unknown) * leaf
	}
}

// extend brings the weights of a path up to date with its last step, which is new.
func extend(path []pathStep) {
	n := len(path) - 1
	if n == 0 {
		path[0].weight = 1
	}
	for i := n - 1; i >= 0; i-- {
		path[i+1].weight += path[n].known * path[i].weight * float64(i+1) / float64(n+1)
		path[i].weight *= path[n].unknown * float64(n-i) / float64(n+1)
	}
}

// unwind undoes extend: it gives use each weight that the path would have without one of its
// steps. It has read a weight of the path by the time that it calls use with that index.
func unwind(path []pathStep, step pathStep, use func(i int, weight float64)) {
	n := len(path) - 1
	rest := path[n].weight
	for i := n - 1; i >= 0; i-- {
		kept := step.unknown * float64(n-i) / float64(n+1)
		if step.known == 0 {
			use(i, path[i].weight/kept)
			continue
		}
		weight := rest * float64(n+1) / float64(i+1)
		rest = path[i].weight - weight*kept
		use(i, weight)
	}
}

// without takes a step out of a path, in place.
func without(path []pathStep, step int) []pathStep {
	unwind(path, path[step], func(i int, weight float64) { path[i].weight = weight })
	for i := step; i < len(path)-1; i++ {
		weight := path[i].weight
		path[i] = path[i+1]
		path[i].weight = weight
	}
	return path[:len(path)-1]
}
