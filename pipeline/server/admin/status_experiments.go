package admin

import "github.com/winnowfeed/winnow/pipeline/experiment"

// maxForced is the most forced users that are named for one arm.
const maxForced = 20

// A liveExperiment is an [experiment.Description].
type liveExperiment struct {
	Name       string              `json:"name"`
	Feeds      []string            `json:"feeds"`
	Coverage   float64             `json:"coverage"`
	Layer      string              `json:"layer,omitempty"`
	LayerShare float64             `json:"layer_share,omitempty"`
	Target     map[string][]string `json:"target,omitempty"`
	Arms       []liveArm           `json:"arms"`
}

type liveArm struct {
	Name       string            `json:"name"`
	Weight     float64           `json:"weight"`
	Control    bool              `json:"control"`
	Params     map[string]string `json:"params"`
	Forced     []string          `json:"forced,omitempty"`
	MoreForced int               `json:"more_forced,omitempty"`
}

func liveExperiments(set *experiment.Set) []liveExperiment {
	all := []liveExperiment{}
	for _, d := range set.Describe() {
		e := liveExperiment{Name: d.Name, Feeds: d.Feeds, Coverage: d.Coverage, Layer: d.Layer, LayerShare: d.LayerShare, Target: d.Target}
		for _, v := range d.Arms {
			forced := d.Forced[v.Name]
			named := min(len(forced), maxForced)
			arm := liveArm{v.Name, v.Weight, v.Control, map[string]string{}, forced[:named], len(forced) - named}
			for name, value := range v.Params {
				arm.Params[name] = experiment.Format(value)
			}
			e.Arms = append(e.Arms, arm)
		}
		all = append(all, e)
	}
	return all
}
