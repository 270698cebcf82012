package winnow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
)

// A FlinkConfig accepts ways in which the Flink job counts differently from a writer in Go.
type FlinkConfig struct {
	// AcceptStaleExtremes allows minimums and maximums that are keyed by an attribute. When an
	// item's attribute changes, the job leaves its old value with the extremes that it had.
	AcceptStaleExtremes bool `yaml:"accept_stale_extremes"`
}

// FlinkPlan returns the config as the JSON that the job in ingest/flink reads. It connects
// to nothing, and reads none of the files that the config names.
func FlinkPlan(ctx context.Context, cfg Config) (json.RawMessage, error) {
	plan, err := newFlinkPlan(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return json.MarshalIndent(plan, "", "  ")
}

// A flinkPlan is what the job counts, and where. Plan.java mirrors it. Lengths of time
// are minutes, hashes are signed as Java's are, and no list is nil. Everything that takes
// judgement is settled here, so that the job has only to add and encode.
type flinkPlan struct {
	Version    int              `json:"version"`
	Kafka      flinkKafka       `json:"kafka"`
	Scylla     flinkScylla      `json:"scylla"`
	Sizes      []int64          `json:"sizes"`
	Entities   []flinkEntity    `json:"entities"`
	Counters   []flinkCounter   `json:"counters"`
	Tops       []flinkTop       `json:"tops"`
	ListsBy    []flinkListsBy   `json:"listsBy"`
	Covisits   flinkCovisits    `json:"covisits"`
	Limits     flinkLimits      `json:"limits"`
	Attributes []flinkAttribute `json:"attributes"`
	Histories  []flinkHistory   `json:"histories"`
	// Erased names the tables from which an erasure deletes a user.
	Erased []string `json:"erased"`
	// Merged names the tables whose rows a merge gives to the heir.
	Merged []string `json:"merged"`
	// Manifest is JSON, in which the job sets the horizons, the attributes and the numbers of lists.
	Manifest string `json:"manifest"`
}

type flinkEntity struct {
	Name      string         `json:"name"`
	By        string         `json:"by"`
	Type      string         `json:"type"` // empty unless By is an attribute
	Paired    bool           `json:"paired"`
	Filters   []flinkFilter  `json:"filters"`
	Retention tile.Retention `json:"retention"`
}

// A flinkCounter lets the job tell which counters a build would leave short, and name them.
type flinkCounter struct {
	Name   string `json:"name"`
	Entity string `json:"entity"`
	Filter int64  `json:"filter"`
	Window int64  `json:"window"`
}

type flinkFilter struct {
	Hash     int64    `json:"hash"`
	Actions  []string `json:"actions"`
	MinValue *float64 `json:"minValue"`
	Valued   bool     `json:"valued"`
	HalfLife int64    `json:"halfLife"` // in milliseconds
	Votes    int32    `json:"votes"`
	UndoneBy []string `json:"undoneBy"`
}

func newFlinkFilter(f tile.Filter) flinkFilter {
	return flinkFilter{int64(f.Hash()), foldActions(f.Actions), f.MinValue, f.Valued, int64(f.HalfLife), f.VotesKey(), foldActions(f.UndoneBy)}
}

type flinkListsBy struct {
	Key     string `json:"key"`
	Ranking string `json:"ranking"`
	By      string `json:"by"`
	Type    string `json:"type"`
}

type flinkCovisits struct {
	Filter   flinkFilter `json:"filter"`
	Recent   int         `json:"recent"`
	Pairings int         `json:"pairings"`
	Similar  int         `json:"similar"`
}

type flinkLimits struct {
	Newest        int `json:"newest"`
	ListBy        int `json:"listBy"`
	CataloguePart int `json:"cataloguePart"`
	Set           int `json:"set"`
}

type flinkTop struct {
	Name   string `json:"name"`
	Filter int64  `json:"filter"`
	Window int64  `json:"window"`
	Limit  int    `json:"limit"`
}

type flinkAttribute struct {
	Entity string `json:"entity"`
	Name   string `json:"name"`
	Type   string `json:"type"`
}

// A flinkHistory is a table with a row for each user and "minute" or "millisecond".
type flinkHistory struct {
	Table    string   `json:"table"`
	Actions  []string `json:"actions"` // none: all
	Grouping string   `json:"grouping"`
}

func newFlinkPlan(ctx context.Context, cfg Config) (*flinkPlan, error) {
	if cfg.Kafka == nil || cfg.Scylla == nil || !cfg.featuresOnScylla() {
		return nil, errors.New("the Flink job needs a config with a kafka section, and with its features on scylla")
	}
	if err := checkFlinkCanKeep(cfg); err != nil {
		return nil, err
	}
	similar := cfg.Events.Similar
	covisits := tile.Filter{Actions: similar.Actions, MinValue: similar.MinValue, HalfLife: tile.HalfLife(similar.HalfLife.Milliseconds())}
	p := &flinkPlan{
		Version: 2, Counters: []flinkCounter{}, Tops: []flinkTop{}, ListsBy: []flinkListsBy{}, Attributes: []flinkAttribute{},
		Covisits:  flinkCovisits{newFlinkFilter(covisits), ranking.RecentLength, ranking.Pairings, ranking.SimilarLength},
		Limits:    flinkLimits{ranking.NewestLength, ranking.ByLength, ranking.CataloguePart, featureclient.MaxSetSize},
		Erased:    []string{"sent", "viewed", "intrigued", "ignored", "served", "logged"},
		Merged:    []string{"sent", "viewed", "intrigued", "ignored"}, // A stored page was served to its own user, not to the heir.
		Histories: []flinkHistory{{"viewed", foldActions(cfg.Events.Viewed), "minute"}},
	}
	for _, h := range []flinkHistory{
		{"intrigued", foldActions(cfg.Events.Intrigued), "millisecond"},
		{"ignored", foldActions(cfg.Events.Ignored), "millisecond"},
	} {
		if len(h.Actions) > 0 {
			p.Histories = append(p.Histories, h)
		}
	}
	if err := p.connect(cfg); err != nil {
		return nil, err
	}
	schema, m, err := plannedManifest(ctx, cfg)
	if err != nil {
		return nil, err
	}
	m.Viewing, m.Covisiting = 0, 0 // They only tell a writer in Go what to rebuild.
	m.ListsBy = nil
	for name, tiles := range m.Tiles {
		tiles.Horizon = 0
		m.Tiles[name] = tiles
	}
	p.Sizes, p.Manifest = tile.Sizes(schema.Tiles), string(m.Encode()[1:])
	p.entity(schema, m, featureclient.Item) // items are named even if nothing counts them
	for _, c := range schema.Counters {
		p.count(p.entity(schema, m, c.Entity), c)
	}
	p.divide(schema)
	for _, a := range schema.Attributes {
		p.Attributes = append(p.Attributes, flinkAttribute{cmp.Or(a.Entity, featureclient.Item), a.Name, a.Type.String()})
	}
	// The job refuses an attribute that a family declares, as a writer does.
	for _, family := range schema.Families {
		for _, f := range family.Features {
			p.Attributes = append(p.Attributes, flinkAttribute{family.Entity, f.Name, "family"})
		}
	}
	return p, nil
}

// checkFlinkCanKeep refuses the counters that the job cannot keep as a writer in Go does.
func checkFlinkCanKeep(cfg Config) error {
	schema := cfg.Schema()
	for _, c := range schema.Counters {
		keying, _ := schema.Keying(cmp.Or(c.Entity, featureclient.Item)) // What is invalid is refused later.
		isExtreme := c.Aggregate == featureclient.Min || c.Aggregate == featureclient.Max
		switch {
		case keying.Type == 0: // Nothing moves its events.
		case c.OncePerUser || len(c.UndoneBy) > 0: // The job moves events when an attribute changes, but not votes.
			return fmt.Errorf("the Flink job cannot keep the counter %q, which counts once a user and is keyed by the attribute %q: "+
				"have it count every event, or count with winnow ingest", c.Name, keying.By)
		case isExtreme && !cfg.Flink.AcceptStaleExtremes: // Finding the next best would take a log of events.
			return fmt.Errorf("the Flink job cannot keep the counter %q, which is a minimum or a maximum keyed by the attribute %q: "+
				"when an item's attribute changes, its old value would keep the item's extreme. "+
				"Remove the counter, count with winnow ingest, or set flink.accept_stale_extremes", c.Name, keying.By)
		}
	}
	return nil
}

// entity returns the entity of a name, and adds it if it is new.
func (p *flinkPlan) entity(schema featureclient.Schema, m *manifest.Manifest, name string) *flinkEntity {
	if i := slices.IndexFunc(p.Entities, func(e flinkEntity) bool { return e.Name == name }); i >= 0 {
		return &p.Entities[i]
	}
	k, _ := schema.Keying(name) // a client's schema is valid
	e := flinkEntity{Name: name, By: k.By, Paired: k.Paired, Filters: []flinkFilter{}, Retention: m.Tiles[name].Retention}
	if k.Type != 0 {
		e.Type = k.Type.String()
	}
	if e.Retention == nil {
		e.Retention = tile.Retention{}
	}
	p.Entities = append(p.Entities, e)
	return &p.Entities[len(p.Entities)-1]
}

// count adds a counter, and its filter and its top list unless another shares them.
func (p *flinkPlan) count(e *flinkEntity, c featureclient.Counter) {
	f, window := flinkFilterOf(c), tile.Length(c.Window)
	p.Counters = append(p.Counters, flinkCounter{c.Name, e.Name, f.Hash, window})
	if !slices.ContainsFunc(e.Filters, func(have flinkFilter) bool { return have.Hash == f.Hash }) {
		e.Filters = append(e.Filters, f)
	}
	top := flinkTop{ranking.TopName(uint64(f.Hash), window), f.Hash, window, ranking.ShardLength(window > 0 || f.HalfLife > 0)}
	if c.Ranked && !slices.Contains(p.Tops, top) {
		p.Tops = append(p.Tops, top)
	}
}

func flinkFilterOf(c featureclient.Counter) flinkFilter {
	return newFlinkFilter(tile.Filter{
		Actions: c.Actions, MinValue: c.MinValue, Valued: c.Aggregate != featureclient.Count,
		Once: c.OncePerUser, UndoneBy: c.UndoneBy, HalfLife: tile.HalfLife(c.HalfLife.Milliseconds()),
	})
}

// divide adds the lists by attribute.
func (p *flinkPlan) divide(schema featureclient.Schema) {
	rankings := map[string]string{}
	for _, c := range schema.Counters {
		if c.Ranked {
			rankings[c.Name] = ranking.TopName(uint64(flinkFilterOf(c).Hash), tile.Length(c.Window))
		}
	}
	rankings[featureclient.NewestList] = ranking.Newest
	for _, lists := range schema.Lists {
		keying, _ := schema.Keying(lists.By) // A client's schema is valid.
		for _, of := range lists.Of {
			by := flinkListsBy{ranking.ByKey(rankings[of], lists.By, keying.Type), rankings[of], lists.By, keying.Type.String()}
			if !slices.Contains(p.ListsBy, by) {
				p.ListsBy = append(p.ListsBy, by)
			}
		}
	}
}

func foldActions(actions []string) []string {
	folded := make([]string, len(actions))
	for i, action := range actions {
		folded[i] = tile.FoldAction(action)
	}
	return folded
}
