package admin

import "github.com/winnowfeed/winnow/pipeline/experiment"

// status is the state of the process. What the Config leaves out is null.
type status struct {
	Feed     string    `json:"feed"`
	Feeds    []string  `json:"feeds"`
	Overload *load     `json:"overload"`
	Cache    *cache    `json:"cache"`
	Breakers []breaker `json:"breakers"`
	Arms     []string  `json:"arms"`
	Params   []param   `json:"params"`
}

type load struct {
	Running int     `json:"running"`
	Limit   int     `json:"limit"`
	Waiting int     `json:"waiting"`
	Budget  float64 `json:"budget"`
	Refused int64   `json:"refused"`
}

// cache counts the ids that were read since the process started.
type cache struct {
	HitRate number `json:"hit_rate"`
	Hits    int64  `json:"hits"`
	Misses  int64  `json:"misses"`
	Failed  int64  `json:"failed"`
	Rows    int    `json:"rows"`
	Bytes   int    `json:"bytes"`
}

type breaker struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

type param struct {
	Name        string `json:"name"`
	Value       string `json:"value"`
	Default     string `json:"default"`
	Range       string `json:"range"`
	Description string `json:"description"`
}

func (h *handler) status() *status {
	s := &status{Feed: h.feed.Name(), Feeds: h.feeds, Arms: []string{}}
	if h.Guard != nil {
		g := h.Guard.Stats()
		s.Overload = &load{g.Running, g.Limit, g.Waiting, g.Budget, g.Refused}
	}
	if h.Features != nil {
		c := h.Features.Stats()
		s.Cache = &cache{number(c.Hits) / number(c.Hits+c.Misses), c.Hits, c.Misses, c.Failed, c.Rows, c.Bytes}
	}
	if h.Telemetry != nil {
		s.Breakers = []breaker{}
		for _, b := range h.Telemetry.Breakers() {
			s.Breakers = append(s.Breakers, breaker(b))
		}
	}
	for _, v := range h.set().Variants() {
		s.Arms = append(s.Arms, armName(v.Arm))
	}
	for _, p := range h.feed.Params() {
		s.Params = append(s.Params, param{
			p.Name(), experiment.Format(h.feed.Setting(p.Name())), experiment.Format(p.Default()), p.Range(), p.Description(),
		})
	}
	return s
}
