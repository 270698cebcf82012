package experiment

import (
	"bytes"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/internal/yamlfile"
)

// A Description says whom an experiment takes in, and what its arms change.
type Description struct {
	Name string
	// Feeds are those that it runs on, or nil for all.
	Feeds []string
	// Coverage is the share that it takes in of the users who are open to it.
	Coverage float64
	// Layer is "" if it is in none. LayerShare is its share of the layer's users.
	Layer      string
	LayerShare float64
	// Target has the values that each attribute of a request must be among. It must not be changed.
	Target map[string][]string
	Arms   []Variant
	// Forced lists, by the name of an arm, the users who are always in it.
	Forced map[string][]string
}

// Describe returns the experiments in the order of the file, after the holdout if there is one.
func (s *Set) Describe() []Description {
	var all []Description
	if s.holdout != nil {
		all = append(all, Description{Name: Holdout, Coverage: 1, Arms: slices.Clone(s.holdout.arms)})
	}
	for _, e := range s.experiments {
		d := Description{Name: e.name, Feeds: slices.Clone(e.feeds), Target: e.target, Arms: slices.Clone(e.arms), Forced: map[string][]string{}}
		for _, r := range e.ranges {
			d.Coverage += r.end - r.start
		}
		if e.layer != "" {
			d.Layer, d.LayerShare = e.layer, e.share.end-e.share.start
		}
		for _, user := range slices.Sorted(maps.Keys(e.force)) {
			arm := e.arms[e.force[user]].Name
			d.Forced[arm] = append(d.Forced[arm], user)
		}
		all = append(all, d)
	}
	return all
}

// Check reads the file, and says why it cannot serve as it now stands. While that is so, the
// last good version serves.
func (l *Live) Check() error {
	text, err := yamlfile.ReadText(l.path)
	if err != nil || bytes.Equal(text, l.current.Load().text) {
		return err
	}
	_, err = Parse(l.path, text, l.feeds...)
	return err
}
