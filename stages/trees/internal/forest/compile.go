package forest

import (
	"math"
	"math/bits"
	"slices"
)

// Compile checks trees and prepares them for Sum, in time and memory nearly
// proportional to their size. It keeps no reference to them. It refuses a node
// that is reached twice, an index out of range, a NaN threshold, a leaf that is
// not finite, and a model past the package's limits.
func Compile(features int, trees []Tree) (*Forest, error) {
	if err := validate(features, trees); err != nil {
		return nil, err
	}
	f := &Forest{masks: constantMasks, slots: chunkSlots, vector: hasVector()}
	f.scratch.New = f.newScratch
	c := compiler{Forest: f, rankerOf: map[view]int{}}
	c.addRankers(trees)
	for i := range trees {
		c.addTree(&trees[i])
	}
	c.addGroups()
	return f, nil
}

type compiler struct {
	*Forest
	rankerOf map[view]int
	parts    []part
	leaves   []float64
}

// A view is a feature together with the meaning of missing.
type view struct {
	feature     int
	zeroMissing bool
}

func (n *Node) view() view { return view{n.Feature, n.ZeroMissing} }

// appendEdges appends the thresholds at which the node's answer changes.
func (n *Node) appendEdges(edges []float64) []float64 {
	if n.Categories == nil {
		return append(edges, n.Threshold)
	}
	below := func(category int) float64 {
		if category == 0 {
			return -1 // the integer part of -0.5 is 0
		}
		return math.Nextafter(float64(category), 0)
	}
	var carry uint32
	for i, word := range n.Categories {
		for changes := word ^ (word<<1 | carry); changes != 0; changes &= changes - 1 {
			edges = append(edges, below(32*i+bits.TrailingZeros32(changes)))
		}
		carry = word >> 31
	}
	if carry != 0 {
		edges = append(edges, below(32*len(n.Categories)))
	}
	return edges
}

// reachable returns the nodes that the root reaches, level by level. In that
// order a split seldom waits for the one before it.
func (t *Tree) reachable() []*Node {
	if len(t.Nodes) == 0 {
		return nil
	}
	nodes := append(make([]*Node, 0, len(t.Nodes)), &t.Nodes[0])
	for i := 0; i < len(nodes); i++ {
		for _, child := range [...]int{nodes[i].Left, nodes[i].Right} {
			if child >= 0 {
				nodes = append(nodes, &t.Nodes[child])
			}
		}
	}
	return nodes
}

func (c *compiler) addRankers(trees []Tree) {
	edges := map[view][]float64{}
	var views []view
	for i := range trees {
		for _, n := range trees[i].reachable() {
			v := n.view()
			if _, ok := edges[v]; !ok {
				views = append(views, v)
			}
			edges[v] = n.appendEdges(edges[v])
		}
	}
	for i, v := range views {
		slices.Sort(edges[v])
		r := newRanker(v, slices.Compact(edges[v]), c.masks)
		c.rankerOf[v] = i
		c.rankers = append(c.rankers, r)
		c.masks += r.ranks()
		c.ranks = max(c.ranks, r.ranks())
	}
}

// splitOf returns the split that does to a slot what n does.
func (c *compiler) splitOf(n *Node, slot int) split {
	r := &c.rankers[c.rankerOf[n.view()]]
	var above int
	if n.Categories == nil {
		above = r.maskAbove(n.Threshold)
	} else {
		above = c.masks
		c.masks++
		set := categorySet{mask: above, terms: []uint32{uint32(r.firstMask)}}
		for _, edge := range n.appendEdges(nil) {
			set.terms = append(set.terms, uint32(r.maskAbove(edge)))
		}
		c.sets = append(c.sets, set)
	}
	missing := noRows
	if !n.MissingLeft {
		missing = r.firstMask + r.missingRank()
	}
	return split{uint32(above) * maskBytes, uint32(missing) * maskBytes, uint32(slot) * maskBytes}
}

func (c *compiler) addTree(t *Tree) {
	nodes := t.reachable()
	splits := make([]split, 0, len(nodes)+chunkSlots)
	values := []float64{0} // by slot
	newSlot := func(s split) int {
		splits, values = append(splits, s), append(values, 0)
		return len(values) - 1
	}
	var slotOf []int // in the order of nodes
	place := func(child, slot int) {
		if child < 0 {
			values[slot] = t.Leaves[^child]
		} else {
			slotOf = append(slotOf, slot)
		}
	}

	// A row that is in none of a part's slots is encoded as the first. In a
	// tree of several parts, that slot is therefore kept empty and worth 0.
	root := 0
	if len(nodes) >= partSlots {
		root = newSlot(split{above: allRows * maskBytes})
	}
	place(t.root(), root)
	for i, n := range nodes {
		if len(values)%partSlots == 0 {
			newSlot(split{})
		}
		place(n.Left, slotOf[i])
		place(n.Right, newSlot(c.splitOf(n, slotOf[i])))
	}
	for len(values)%chunkSlots != 0 {
		newSlot(split{})
	}

	for slot := 0; slot < len(values); slot += partSlots {
		c.parts = append(c.parts, part{splits: splits, slot: slot, chunks: min(partSlots, len(values)-slot) / chunkSlots})
		splits = nil
	}
	c.leaves = append(c.leaves, values...)
	c.slots = max(c.slots, len(values))
}

func (c *compiler) addGroups() {
	for len(c.parts)%groupParts != 0 {
		c.addTree(&Tree{Leaves: []float64{0}})
	}
	// The parts' leaves overlap in one array, so that any byte is a valid index.
	leaves := slices.Concat(c.leaves, make([]float64, partSlots))
	c.groups = make([]group, len(c.parts)/groupParts)
	for i, p := range c.parts {
		g := &c.groups[i/groupParts]
		g.parts[i%groupParts], g.leaves[i%groupParts] = p, (*[partSlots]float64)(leaves)
		leaves = leaves[p.chunks*chunkSlots:]
	}
}
