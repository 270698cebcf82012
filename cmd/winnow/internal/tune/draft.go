package tune

import (
	"context"
	_ "embed" // for the template
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest/replay"
)

//go:embed draft.yaml.tmpl
var draftTemplate string

// A draft is a pipeline with many terms, of which the fit keeps those that help.
type draft struct {
	// Trending and Popular are the counters that the sources of those names read.
	Trending, Popular string
	Counters          []draftCounter
	Terms             []draftTerm
}

type draftCounter struct {
	Name, Keys string
	Column     string // the name by which it is fetched
}

type draftTerm struct {
	term
	Formula string   // what computes the column, unless it is fetched or is a source's score
	Reads   []string // the counters' columns that it needs
	Comment string
}

// Weight is for the template.
func (m draftTerm) Weight() float64 { return m.weight }

// canDraft reports whether the feed is the built-in one, and nothing in the config depends on its
// stages or could clash with the draft's counters.
func (t *tuner) canDraft(cfg winnow.Config) bool {
	for name := range cfg.Params {
		if owner, _, _ := strings.Cut(name, "."); !slices.Contains([]string{"viewed", "sent", "seen"}, owner) {
			return false
		}
	}
	root := t.doc.root
	return t.isTopLevel() && !has(root, "pipeline") && !has(root, "fields") && !has(root, "experiments") && !has(get(root, "features"), "counters")
}

// draftFeed gives the config a pipeline that suits the events. It returns the parameters that need
// no further search.
func (t *tuner) draftFeed(ctx context.Context, cfg winnow.Config, trend replay.Trend) (settled []string, _ error) {
	// A shared history may keep views for less time, and would refuse the window.
	if _, given := cfg.Params["viewed.max_age"]; !given && cfg.Scylla == nil && len(cfg.History.Remote) == 0 && cfg.Events.Retention == 0 {
		age := scalar(forever)
		age.LineComment = "# a viewed item never comes back"
		set(section(t.doc.root, "params"), "viewed.max_age", age)
	}
	d := newDraft(trend, t.Past.Goal)
	if err := d.writeTo(t.doc); err != nil {
		return nil, err
	}
	var terms []term
	for _, m := range d.Terms {
		terms = append(terms, m.term)
	}
	kept, err := t.keepColumns(ctx, terms)
	if err != nil {
		return nil, err
	}
	t.Step(fmt.Sprintf("choosing among %d terms", len(terms)))
	weights, err := kept.fit(ctx, true)
	if err != nil {
		return nil, err
	}
	for i, weight := range weights { // With no fit, the draft stays plain trending.
		d.Terms[i].weight = weight
	}
	d.Terms = slices.DeleteFunc(d.Terms, func(m draftTerm) bool { return m.weight == 0 })
	t.changes = append(t.changes, fmt.Sprintf("a new pipeline that scores by %d of the %d terms that were tried", len(d.Terms), len(terms)))
	if err := d.writeTo(t.doc); err != nil {
		return nil, err
	}
	if cfg, err = t.config(); err != nil {
		return nil, err
	}
	for _, m := range d.Terms {
		settled = append(settled, "weight."+m.Column)
	}
	return settled, t.buildFeed(ctx, cfg)
}

// newDraft returns counters whose half-lives lie around that of the trend. Each counts a user once,
// so that no one user can lift an item.
func newDraft(trend replay.Trend, goal replay.Goal) *draft {
	d := &draft{}
	relevant := keysOfGoal(goal)
	for _, factor := range []float64{1.0 / 16, 1.0 / 4, 1, 4, 16} {
		halfLife := scaled(trend.HalfLife, factor)
		all := d.addCounter("users", "", halfLife)
		if factor == 1 {
			d.Trending = all
		}
		if relevant != "" && factor >= 1 {
			d.addCounter("fans", relevant, halfLife)
		}
	}
	d.Popular = d.addCounter("users", "", 0)
	for i := range d.Terms {
		if d.Terms[i].Column == d.Trending {
			d.Terms[i].weight = 1
		}
	}

	const activity, lately = "user.activity", "user.lately"
	d.Counters = append(d.Counters,
		draftCounter{"activity", "entity: user", activity},
		draftCounter{"lately", "entity: user, half_life: " + format(scaled(trend.HalfLife, 1)), lately})
	d.Terms = append(d.Terms, draftTerm{term: term{Column: "source.similar", Missing: new(0.0)}, Comment: "visited with the user's latest items"})
	compute := func(column, formula, comment string, reads ...string) {
		d.Terms = append(d.Terms, draftTerm{term{Column: column, Missing: new(0.0)}, formula, reads, comment})
	}
	compute("related", "sqrt(source.similar)", "like source.similar, with more weight on weak ties")
	freshness := func(age time.Duration) string {
		return fmt.Sprintf(`0.5 ** ((now() - source.newest) / duration("%s"))`, format(age))
	}
	ages := slices.Compact([]time.Duration{scaled(trend.HalfLife, 1), scaled(trend.HalfLife, 4)})
	for _, age := range ages {
		compute("fresh_"+format(age), freshness(age), "1 for a new item, and half after "+format(age))
	}
	// A user who came lately has already passed over all but the newest items.
	compute("returning_fresh", "tanh(user.lately) * "+freshness(ages[0]), "how much more new items matter to a user who came lately", lately)
	compute("returning_trending", "tanh(user.lately) * log1p("+d.Trending+")", "how much more trends matter to a user who came lately", lately, d.Trending)
	compute("regular_related", "log1p(user.activity) * sqrt(source.similar)", "how much more related items matter to a regular user", activity)
	compute("regular_trending", "log1p(user.activity) * log1p("+d.Trending+")", "how much more trends matter to a regular user", activity, d.Trending)
	compute("regular_popular", "log1p(user.activity) * log1p("+d.Popular+")", "how much more fame matters to a regular user", activity, d.Popular)
	return d
}

// addCounter adds a counter and its term, unless the draft has them, and returns the name. A
// half-life of 0 stands for all time.
func (d *draft) addCounter(who, filter string, halfLife time.Duration) string {
	name, keys, comment := who+"_all", filter+"once_per_user: true", "all its "+who
	if halfLife > 0 {
		name, keys, comment = who+"_"+format(halfLife), "half_life: "+format(halfLife)+", "+keys, "its "+who+", who count half after "+format(halfLife)
	}
	if !slices.ContainsFunc(d.Counters, func(c draftCounter) bool { return c.Name == name }) {
		d.Counters = append(d.Counters, draftCounter{name, keys, name})
		d.Terms = append(d.Terms, draftTerm{term: term{Column: name, Log: true}, Reads: []string{name}, Comment: comment})
	}
	return name
}

// keysOfGoal returns the keys that have a counter take about the events that meet the goal. A
// counter has one least value for all its actions, so it gets the lowest.
func keysOfGoal(goal replay.Goal) (keys string) {
	var actions []string
	var leastValues []float64
	for _, label := range goal.Labels {
		if !slices.Contains(actions, label.Action) {
			actions = append(actions, label.Action)
		}
		if label.MinValue != nil {
			leastValues = append(leastValues, *label.MinValue)
		}
	}
	if len(actions) > 0 {
		list, _ := json.Marshal(actions) // Strings cannot fail, and JSON is YAML.
		keys = "actions: " + string(list) + ", "
	}
	least := goal.MinValue
	if least == nil && len(actions) > 0 && len(leastValues) == len(goal.Labels) {
		least = new(slices.Min(leastValues))
	}
	if least != nil {
		keys += fmt.Sprintf("min_value: %v, ", *least)
	}
	return keys
}

// Fetched returns the columns that the terms read.
func (d *draft) Fetched() (columns []string) {
	for _, c := range d.Counters {
		if slices.ContainsFunc(d.Terms, func(m draftTerm) bool { return slices.Contains(m.Reads, c.Column) }) {
			columns = append(columns, c.Column)
		}
	}
	return columns
}

// writeTo replaces the counters and the pipeline of doc with those of the draft.
func (d *draft) writeTo(doc *document) error {
	d.Counters = slices.DeleteFunc(d.Counters, func(c draftCounter) bool {
		return c.Name != d.Trending && c.Name != d.Popular && !slices.Contains(d.Fetched(), c.Column)
	})
	var text strings.Builder
	layout := template.Must(template.New("draft").Funcs(template.FuncMap{"join": strings.Join}).Parse(draftTemplate))
	if err := layout.Execute(&text, d); err != nil {
		return err
	}
	var drafted yaml.Node
	if err := yaml.Unmarshal([]byte(text.String()), &drafted); err != nil {
		return fmt.Errorf("draft a pipeline: %w", err)
	}
	set(section(doc.root, "features"), "counters", get(drafted.Content[0], "counters"))
	set(doc.root, "pipeline", get(drafted.Content[0], "pipeline"))
	return nil
}
