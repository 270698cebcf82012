package admin

import (
	"net/http"
	"time"

	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Process is what only the program that runs the feeds knows of its state. The zero value
// says that nothing is wrong.
type Process struct {
	// Reloaded is when a changed config was last applied, or zero.
	Reloaded time.Time
	// ConfigRefused is why the last reload was refused, so that an older config serves.
	ConfigRefused error
	// RebuildFailed is why the feeds could not be built again when a stage asked for that.
	RebuildFailed error
	// StoreFault is why the process's own store cannot be written to.
	StoreFault error
	// Built is the share that is done of a build of counters and lists, and 1 if none is under
	// way. It is nil in a process that does not count events.
	Built *float64
}

// status is the state of the process. What the Config leaves out is null.
type status struct {
	Health   health    `json:"health"`
	Feed     string    `json:"feed"`
	Feeds    []string  `json:"feeds"`
	Overload *load     `json:"overload"`
	Cache    *cache    `json:"cache"`
	Breakers []breaker `json:"breakers"`
	Arms     []string  `json:"arms"`
	Params   []param   `json:"params"`

	Traffic     *traffic         `json:"traffic"`
	Events      *eventFlow       `json:"events"`
	Process     processState     `json:"process"`
	Experiments []liveExperiment `json:"experiments"`
}

// processState is a [Process], and the state of the file of experiments.
type processState struct {
	Reloaded           time.Time `json:"reloaded,omitzero"`
	ConfigRefused      string    `json:"config_refused,omitempty"`
	ExperimentsRefused string    `json:"experiments_refused,omitempty"`
	RebuildFailed      string    `json:"rebuild_failed,omitempty"`
	StoreFault         string    `json:"store_fault,omitempty"`
	Built              *float64  `json:"built"`
}

// Building reports whether counters or lists are being built.
func (p processState) Building() bool { return p.Built != nil && *p.Built < 1 }

// Progress is the share of the build that is done, as a percentage.
func (p processState) Progress() string { return percent(*p.Built) }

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

// status adds what is known of the chosen feed to the status of the process.
func (h *handler) status() *status {
	s := processStatus(h.Config, h.feeds)
	s.Feed = h.feed.Name()
	if h.Guard != nil {
		g := h.Guard.Stats()
		s.Overload = &load{g.Running, g.Limit, g.Waiting, g.Budget, g.Refused}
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

// processStatus is the part of the status that is the same whichever feed is chosen.
func processStatus(c Config, feeds []string) *status {
	s := &status{Feeds: feeds, Arms: []string{}, Experiments: []liveExperiment{}, Process: processState{
		Reloaded:      c.Process.Reloaded.UTC(),
		ConfigRefused: errorText(c.Process.ConfigRefused),
		RebuildFailed: errorText(c.Process.RebuildFailed),
		StoreFault:    errorText(c.Process.StoreFault),
		Built:         c.Process.Built,
	}}
	if c.Features != nil {
		f := c.Features.Stats()
		s.Cache = &cache{number(f.Hits) / number(f.Hits+f.Misses), f.Hits, f.Misses, f.Failed, f.Rows, f.Bytes}
	}
	if c.Telemetry != nil {
		s.Breakers = []breaker{}
		for _, b := range c.Telemetry.Breakers() {
			s.Breakers = append(s.Breakers, breaker(b))
		}
		recent := c.Telemetry.Recent()
		s.Traffic, s.Events = trafficOf(recent, feeds), eventFlowOf(recent)
	}
	switch source := c.Experiments.(type) {
	case *experiment.Set:
		s.Experiments = liveExperiments(source)
	case *experiment.Live:
		s.Experiments, s.Process.ExperimentsRefused = liveExperiments(source.Current()), errorText(source.Check())
	}
	s.Health = healthOf(s)
	return s
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// answerWithoutFeeds is the whole page of a process that has nothing to explain, such as one
// that only counts events.
func (v *view) answerWithoutFeeds(w http.ResponseWriter, r *http.Request, c Config) {
	switch r.URL.Path {
	case "/":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		if err := v.template.ExecuteTemplate(w, "without-feeds", screen{Status: processStatus(c, []string{})}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	case "/status.json":
		writeJSON(w, processStatus(c, []string{}), nil)
	default:
		http.Error(w, "this process serves no feed", http.StatusNotFound)
	}
}
