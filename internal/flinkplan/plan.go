// Package flinkplan exports a config for the job in ingest/flink. Everything that
// takes judgement is settled here, so that the job has only to add and encode.
package flinkplan

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/store/embedded"
)

// A Plan is what the job counts, and where. Plan.java mirrors it. Lengths of time
// are minutes, hashes are signed as Java's are, and no list is nil.
type Plan struct {
	Version    int         `json:"version"`
	Kafka      kafkaPlan   `json:"kafka"`
	Scylla     scyllaPlan  `json:"scylla"`
	Sizes      []int64     `json:"sizes"`
	Entities   []entity    `json:"entities"`
	Tops       []top       `json:"tops"`
	Attributes []attribute `json:"attributes"`
	Histories  []history   `json:"histories"`
	// Erased names the tables from which an erasure deletes a user.
	Erased []string `json:"erased"`
	// Manifest is JSON, in which the job sets the horizons and the attributes.
	Manifest string `json:"manifest"`
}

type entity struct {
	Name      string         `json:"name"`
	By        string         `json:"by"`
	Type      string         `json:"type"` // empty unless By is an attribute
	Paired    bool           `json:"paired"`
	Filters   []filter       `json:"filters"`
	Retention tile.Retention `json:"retention"`
}

type filter struct {
	Hash     int64    `json:"hash"`
	Actions  []string `json:"actions"`
	MinValue *float64 `json:"minValue"`
	Valued   bool     `json:"valued"`
}

type top struct {
	Name   string `json:"name"`
	Filter int64  `json:"filter"`
	Window int64  `json:"window"`
	Limit  int    `json:"limit"`
}

type attribute struct {
	Entity string `json:"entity"`
	Name   string `json:"name"`
	Type   string `json:"type"`
}

// A history is a table with a row for each user and "minute" or "millisecond".
type history struct {
	Table    string   `json:"table"`
	Actions  []string `json:"actions"` // none: all
	Grouping string   `json:"grouping"`
}

// New plans a config. It connects to nothing, and reads none of the files that the
// config names.
func New(ctx context.Context, cfg *config.Config) (*Plan, error) {
	if cfg.Kafka == nil || cfg.Scylla == nil || !cfg.FeatureStore.OnScylla() {
		return nil, errors.New("the Flink job needs a config with a kafka section, and with its features on scylla")
	}
	p := &Plan{
		Version: 1, Tops: []top{}, Attributes: []attribute{},
		Erased:    []string{"sent", "viewed", "intrigued", "ignored"},
		Histories: []history{{"viewed", fold(cfg.Events.Viewed), "minute"}},
	}
	for _, h := range []history{
		{"intrigued", fold(cfg.Events.Intrigued), "millisecond"},
		{"ignored", fold(cfg.Events.Ignored), "millisecond"},
	} {
		if len(h.Actions) > 0 {
			p.Histories = append(p.Histories, h)
		}
	}
	if err := p.connect(cfg); err != nil {
		return nil, err
	}
	schema, m, err := describe(ctx, cfg)
	if err != nil {
		return nil, err
	}
	p.Sizes, p.Manifest = tile.Sizes(schema.Tiles), string(m.Encode()[1:])
	p.entity(schema, m, featureclient.Item) // items are named even if nothing counts them
	for _, c := range schema.Counters {
		p.count(p.entity(schema, m, c.Entity), c)
	}
	for _, a := range schema.Attributes {
		p.Attributes = append(p.Attributes, attribute{cmp.Or(a.Entity, featureclient.Item), a.Name, a.Type.String()})
	}
	// The job refuses an attribute that a family declares, as a writer does.
	for _, family := range schema.Families {
		for _, f := range family.Features {
			p.Attributes = append(p.Attributes, attribute{family.Entity, f.Name, "family"})
		}
	}
	return p, nil
}

// describe has a writer plan the schema on an empty store, so that the job keeps
// exactly the tiles that it would.
func describe(ctx context.Context, cfg *config.Config) (featureclient.Schema, *manifest.Manifest, error) {
	store, err := embedded.Open("", embedded.InMemory())
	if err != nil {
		return cfg.Schema, nil, err
	}
	defer store.Close()
	features, err := featureclient.New(store, cfg.Schema)
	if err != nil {
		return cfg.Schema, nil, err
	}
	if _, err := ingest.NewWriter(ctx, store, features, cfg.WriterOptions()...); err != nil {
		return cfg.Schema, nil, err
	}
	m, err := manifest.Load(ctx, store)
	if err != nil {
		return cfg.Schema, nil, err
	}
	m.Viewing, m.Covisiting = 0, 0 // they tell a ledger what to rebuild
	for name, t := range m.Tiles {
		t.Horizon = 0
		m.Tiles[name] = t
	}
	return features.Schema(), m, nil
}

// entity returns the entity of a name, and adds it if it is new.
func (p *Plan) entity(schema featureclient.Schema, m *manifest.Manifest, name string) *entity {
	if i := slices.IndexFunc(p.Entities, func(e entity) bool { return e.Name == name }); i >= 0 {
		return &p.Entities[i]
	}
	k, _ := schema.Keying(name) // a client's schema is valid
	e := entity{Name: name, By: k.By, Paired: k.Paired, Filters: []filter{}, Retention: m.Tiles[name].Retention}
	if k.Type != 0 {
		e.Type = k.Type.String()
	}
	if e.Retention == nil {
		e.Retention = tile.Retention{}
	}
	p.Entities = append(p.Entities, e)
	return &p.Entities[len(p.Entities)-1]
}

// count adds the filter and the top list of a counter, unless another shares them.
func (p *Plan) count(e *entity, c featureclient.Counter) {
	f := tile.Filter{Actions: c.Actions, MinValue: c.MinValue, Valued: c.Aggregate != featureclient.Count}
	hash, window := f.Hash(), tile.Length(c.Window)
	if !slices.ContainsFunc(e.Filters, func(have filter) bool { return have.Hash == int64(hash) }) {
		e.Filters = append(e.Filters, filter{int64(hash), fold(f.Actions), f.MinValue, f.Valued})
	}
	if t := (top{ranking.TopName(hash, window), int64(hash), window, ranking.ShardLength(window)}); c.Ranked && !slices.Contains(p.Tops, t) {
		p.Tops = append(p.Tops, t)
	}
}

func fold(actions []string) []string {
	folded := make([]string, len(actions))
	for i, action := range actions {
		folded[i] = tile.FoldAction(action)
	}
	return folded
}
