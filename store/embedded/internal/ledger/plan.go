package ledger

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/manifest"
	names "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
)

// A plan says what the ledger derives from its log, and how far each part has got. It is
// stored, so that the ledger can catch up after a crash with no writer to tell it how.
type plan struct {
	Entities []*entity   `json:"entities"`
	Tops     []*top      `json:"tops"`
	ListsBy  []*listsBy  `json:"lists_by,omitempty"`
	History  historyPlan `json:"history"`
	Similar  similarPlan `json:"similar"`
	// Attributes are those that the schema declares for items.
	Attributes []featureclient.Attribute `json:"attributes,omitempty"`
	// LastSeries is the highest number that a series, or a kind of list by attribute, has had.
	// None is used twice.
	LastSeries uint32 `json:"last_series"`
	// FromFormat1 says that counters and top lists are still read from the tiles and lists of
	// format 1, until the first writer has built them from the log.
	FromFormat1 bool `json:"from_format_1,omitempty"`

	// LongestWindow is that of any counter, in minutes.
	LongestWindow int64 `json:"longest_window,omitempty"`

	declared attr.Declared
}

// An entity is a kind of thing that has counters, such as items or authors.
type entity struct {
	Name string `json:"name"`
	featureclient.Keying
	Series []*series `json:"series"`
	// Wanted describes the counters that the schema asks for, and Served those that the
	// manifest offers to readers. The two differ during a build.
	Wanted manifest.Tiles  `json:"wanted"`
	Served *manifest.Tiles `json:"served"`
	// Copying says that a shared store is to be sent all rows before it serves what is wanted.
	// Unless Copied is set, it lacks those from the id CopyFrom on.
	Copying  bool   `json:"copying,omitempty"`
	Copied   bool   `json:"copied,omitempty"`
	CopyFrom uint64 `json:"copy_from,omitempty"`
}

// A series is the events of an entity that one filter matches, kept either by the minute or
// as a total for all time. Every window and every aggregate is read from a series.
type series struct {
	Number   uint32      `json:"number"`
	Filter   tile.Filter `json:"filter"`
	Hash     uint64      `json:"hash"`
	ByMinute bool        `json:"by_minute,omitempty"`
	// The minutes that are kept begin Reach minutes before Horizon.
	Reach   int64  `json:"reach,omitempty"`
	Horizon int64  `json:"horizon,omitempty"`
	Next    cursor `json:"next,omitempty"`
	// Table is the number of the table of votes that the series sums up, if it counts once a user.
	Table uint32 `json:"table,omitempty"`
	// Extremes says that a counter reads the minimum or the maximum. Loose says that events
	// were taken back while none did, so those two cannot be trusted.
	Extremes bool `json:"extremes,omitempty"`
	Loose    bool `json:"loose,omitempty"`
}

// The hashes in these two are those of the manifest.
type (
	historyPlan struct {
		Kept bool `json:"kept"`
		// Shared says that the rows go to a history that replicas share, and not to this store.
		Shared      bool        `json:"shared,omitempty"`
		Viewed      tile.Filter `json:"viewed"`
		Intrigued   tile.Filter `json:"intrigued"`
		Ignored     tile.Filter `json:"ignored"`
		ViewedHash  uint64      `json:"viewed_hash"`
		SignalsHash uint64      `json:"signals_hash"`
		Next        cursor      `json:"next,omitempty"`
		// Former has the plans whose rows a shared history may still hold, all written before Mark.
		Former []historyPlan `json:"former,omitempty"`
		Mark   int64         `json:"mark,omitempty"`
	}
	similarPlan struct {
		Kept   bool        `json:"kept"`
		Filter tile.Filter `json:"filter"`
		Hash   uint64      `json:"hash"`
		Next   cursor      `json:"next,omitempty"`
	}
)

func (s *series) keeps(minute int64) bool { return !s.ByMinute || minute >= s.Horizon-s.Reach }

// place returns the minute under which the series keeps an event. A total has just one.
func (s *series) place(minute int64) int32 {
	if s.ByMinute {
		return int32(minute)
	}
	return 0
}

func (s *series) sameEvents(other *series) bool {
	return s.Hash == other.Hash && s.ByMinute == other.ByMinute
}

// serving returns the series that answers for a filter, or nil if none is whole.
func (e *entity) serving(hash uint64, byMinute bool) *series {
	for _, s := range slices.Backward(e.Series) {
		if s.Hash == hash && s.ByMinute == byMinute && s.Next.whole() {
			return s
		}
	}
	return nil
}

func (e *entity) building() bool {
	return slices.ContainsFunc(e.Series, func(s *series) bool { return !s.Next.whole() })
}

func (p *plan) entity(name string) *entity {
	for _, e := range p.Entities {
		if e.Name == name {
			return e
		}
	}
	return nil
}

// prepare works out the fields that are not stored.
func (p *plan) prepare() {
	p.declared = attr.Declared{}
	for _, a := range p.Attributes {
		p.declared.Add(a.Name, a.Type)
	}
}

// describe returns a copy of a manifest that offers what is whole in the plan.
func (p *plan) describe(stored *manifest.Manifest) *manifest.Manifest {
	m := *stored
	if p.FromFormat1 {
		return &m
	}
	m.Stored, m.Tiles, m.Tops = true, map[string]manifest.Tiles{}, nil
	for _, e := range p.Entities {
		if e.Served != nil {
			m.Tiles[e.Name] = *e.Served
		}
	}
	for _, t := range p.Tops {
		if !t.Building {
			m.Tops = append(m.Tops, t.Name)
		}
	}
	m.ListsBy = p.describeLists()
	m.Viewing, m.Signals, m.Covisiting = 0, 0, 0
	if p.History.Next.whole() {
		m.Viewing, m.Signals = p.History.ViewedHash, p.History.SignalsHash
	}
	if p.Similar.Next.whole() {
		m.Covisiting = p.Similar.Hash
	}
	return &m
}

// wantedPlan returns the plan of a ledger that had always had these rules, in the minute now.
// Its series have no numbers yet.
func wantedPlan(rules *ingest.Rules, now int64) plan {
	schema := rules.Features.Schema()
	p := plan{History: wantedHistory(rules)}
	p.Similar = similarPlan{Kept: true, Filter: foldedFilter(rules.SimilarActions, rules.SimilarMinValue, false)}
	p.Similar.Filter.HalfLife = tile.HalfLife(rules.SimilarHalfLife.Milliseconds())
	p.Similar.Hash = p.Similar.Filter.Hash()
	for _, a := range schema.Attributes {
		if a.Entity == featureclient.Item {
			p.Attributes = append(p.Attributes, a)
		}
	}
	p.prepare()
	p.wantLists(schema)

	sizes := tile.Sizes(schema.Tiles)
	for _, c := range schema.Counters {
		e := p.entity(c.Entity)
		if e == nil {
			keying, _ := schema.Keying(c.Entity) // A client's schema is valid.
			e = &entity{Name: c.Entity, Keying: keying, Wanted: manifest.Tiles{Key: keying.Type, Retention: tile.Retention{}}}
			p.Entities = append(p.Entities, e)
		}
		window, total := tile.Length(c.Window), e.want(c)
		e.Wanted.Retention.Need(sizes, window, tile.Aggregate(c.Aggregate).Subtracts())
		p.LongestWindow = max(p.LongestWindow, window)
		if name := names.TopName(total.Hash, window); c.Ranked && p.top(name) == nil {
			p.Tops = append(p.Tops, &top{Name: name, Filter: total.Filter, Hash: total.Hash, Window: window, Minute: now, Building: true})
		}
	}
	for _, e := range p.Entities {
		if len(e.Wanted.Retention) == 0 {
			continue
		}
		// The manifest has one retention for an entity, so each of its filters gets the minutes.
		e.Wanted.Sizes, e.Wanted.Horizon = sizes, tile.Horizon(now)
		for _, total := range slices.Clone(e.Series) {
			if total.Filter.HalfLife > 0 {
				continue // No window reads it.
			}
			byMinute := *total
			byMinute.ByMinute, byMinute.Reach, byMinute.Horizon = true, reach(e.Wanted), e.Wanted.Horizon
			e.Series = append(e.Series, &byMinute)
		}
	}
	return p
}

// want returns the total that a counter is read from, and adds it if it is new.
func (e *entity) want(c featureclient.Counter) *series {
	filter := counterFilter(c)
	total := e.serving(filter.Hash(), false)
	if total == nil {
		total = &series{Filter: filter, Hash: filter.Hash()}
		e.Series = append(e.Series, total)
		at, _ := slices.BinarySearch(e.Wanted.Filters, total.Hash)
		e.Wanted.Filters = slices.Insert(e.Wanted.Filters, at, total.Hash)
	}
	total.Extremes = total.Extremes || !tile.Aggregate(c.Aggregate).Subtracts()
	return total
}

// reach returns how many minutes before the horizon the oldest tile can start.
func reach(t manifest.Tiles) int64 {
	return slices.Max(append(slices.Collect(maps.Values(t.Retention)), 0))
}

func wantedHistory(rules *ingest.Rules) historyPlan {
	h := historyPlan{
		Kept: true, Shared: rules.History != nil, Viewed: foldedFilter(rules.ViewActions, nil, false),
		Intrigued: foldedFilter(rules.Intrigued, nil, false), Ignored: foldedFilter(rules.Ignored, nil, false),
	}
	if h.ViewedHash = h.Viewed.Hash(); h.Shared {
		h.ViewedHash = ^h.ViewedHash // So a move to a shared history, or back, brings the rows along.
	}
	if len(rules.Intrigued)+len(rules.Ignored) > 0 {
		h.SignalsHash = h.Intrigued.Hash() ^ bits.RotateLeft64(h.Ignored.Hash(), 1)
	}
	return h
}

// counterFilter returns the filter of a counter in a client's schema, with its actions folded.
func counterFilter(c featureclient.Counter) tile.Filter {
	f := foldedFilter(c.Actions, c.MinValue, c.Aggregate != featureclient.Count)
	f.Once, f.HalfLife = c.OncePerUser, tile.HalfLife(c.HalfLife.Milliseconds())
	for _, action := range c.UndoneBy {
		f.UndoneBy = append(f.UndoneBy, tile.FoldAction(action))
	}
	return f
}

func foldedFilter(actions []string, minValue *float64, valued bool) tile.Filter {
	f := tile.Filter{MinValue: minValue, Valued: valued}
	for _, action := range actions {
		f.Actions = append(f.Actions, tile.FoldAction(action))
	}
	return f
}
