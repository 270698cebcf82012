package admin

import (
	"context"
	"errors"
	"iter"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// Titles have no index, so a search reads them. It stops at the first of these bounds, and says
// where to go on from.
const (
	maxMatches  = 50
	maxSearched = 250_000
	searchTime  = 3 * time.Second
)

// titlesPerRead is how many titles a search reads between looks at the clock.
const titlesPerRead = 1024

// firstRanked is how many items of a ranking are searched ahead of the rest. Reading far down one
// would have the embedded store sort it while requests wait.
const firstRanked = 2048

// foundItems is what /items shows.
type foundItems struct {
	Items []*titled `json:"items"`
	// Skipped is how many items the search passed over as asked, and Searched how many it then read.
	Skipped  int `json:"skipped"`
	Searched int `json:"searched"`
	// Complete says that the search came to the end of the catalogue.
	Complete bool `json:"complete"`
	// Next is the skip that goes on from here. It is 0 if there is nowhere to go on to.
	Next int `json:"next,omitempty"`
}

// items finds the items whose titles have all the words of the query.
func (h *handler) items(ctx context.Context, query url.Values) (any, error) {
	words := strings.Fields(fold(query.Get("title")))
	skip, err := wholeNumber(query, "skip", 0, 0, math.MaxInt32-maxSearched)
	switch {
	case err != nil:
		return nil, err
	case h.Features == nil:
		return nil, invalid("this admin page was given no features; see admin.Config.Features")
	case len(words) == 0:
		return nil, nil
	}
	labels, err := h.Features.Labels(ctx, featureclient.Item)
	if err != nil {
		return nil, err
	}
	search := titleSearch{features: h.Features, now: h.feed.Now(), words: words, deadline: time.Now().Add(searchTime)}
	for _, name := range labels {
		if isTitle(name) {
			search.columns = append(search.columns, &pipeline.Data{Name: name, Type: pipeline.TypeLabel})
		}
	}
	if len(search.columns) == 0 {
		return nil, invalid("no item has a title or a name, so there is nothing to search")
	}
	found, err := search.run(ctx, skip, maxSearched)
	if err != nil {
		return nil, err
	}
	return found, nil
}

type titleSearch struct {
	features *featureclient.Client
	now      time.Time
	columns  []*pipeline.Data // of the attributes that hold titles
	words    []string
	deadline time.Time
}

// run reads the titles of at most count items, after the first skip.
func (s titleSearch) run(ctx context.Context, skip, count int) (*foundItems, error) {
	// One id more than can be read tells whether there is anything to go on to.
	ids, whole, err := s.listItems(ctx, skip, count+1)
	if err != nil {
		return nil, err
	}
	found := &foundItems{Items: []*titled{}, Skipped: skip}
	for batch := range slices.Chunk(ids[:min(len(ids), count)], titlesPerRead) {
		if err := s.searchBatch(ctx, batch, found); err != nil {
			return nil, err
		}
		if len(found.Items) == maxMatches || time.Now().After(s.deadline) {
			break
		}
	}
	if found.Searched < len(ids) {
		found.Next = skip + found.Searched
	}
	found.Complete = whole && found.Next == 0

	matches := make([]pipeline.ID, len(found.Items))
	for i, it := range found.Items {
		matches[i] = it.id
	}
	texts, err := s.features.Names(ctx, matches)
	if err != nil {
		return nil, err
	}
	for i, text := range texts {
		found.Items[i].ID = text
	}
	return found, nil
}

// searchBatch adds to what was found, until that is full. It leaves the cache to the requests.
func (s titleSearch) searchBatch(ctx context.Context, ids []pipeline.ID, found *foundItems) error {
	if err := s.features.ReadOnce(ctx, featureclient.Item, ids, s.now, s.columns...); err != nil {
		return err
	}
	for row := 0; row < len(ids) && len(found.Items) < maxMatches; row++ {
		found.Searched++
		for _, column := range s.columns {
			if title := column.Labels[row]; s.matches(title) {
				found.Items = append(found.Items, &titled{id: ids[row], Title: title})
				break
			}
		}
	}
	return nil
}

func (s titleSearch) matches(title string) bool {
	title = fold(title)
	return !slices.ContainsFunc(s.words, func(word string) bool { return !strings.Contains(title, word) })
}

// listItems returns at most count ids, after the first skip, and reports whether it reached the
// last item. The newest and the most active come first, since people mostly ask about those.
func (s titleSearch) listItems(ctx context.Context, skip, count int) (ids []pipeline.ID, whole bool, err error) {
	taken := map[pipeline.ID]bool{} // from the rankings
	take := func(id pipeline.ID) (wantsMore bool) {
		if taken[id] {
			return true
		}
		if skip--; skip < 0 {
			ids = append(ids, id)
		}
		return len(ids) < count
	}
	// takeRanked takes the first entries of a ranking, and reports whether those were all of it.
	takeRanked := func(ranking iter.Seq[featureclient.Entry], most int) (all bool) {
		for e := range ranking {
			if most--; most < 0 || len(ids) == count {
				return false
			}
			take(e.ID)
			taken[e.ID] = true
		}
		return true
	}

	newest, err := s.features.Lists(ctx, featureclient.NewestList)
	if err != nil {
		return nil, false, err
	}
	active, err := s.mostActive(ctx)
	if err != nil {
		return nil, false, err
	}
	takeRanked(slices.Values(newest[0]), firstRanked)
	if active != nil {
		takeRanked(active, firstRanked)
	}
	if len(ids) == count {
		return ids, false, nil
	}
	listed := false
	reach, err := s.features.EachItem(ctx, func(id pipeline.ID) bool {
		listed = true
		return take(id)
	})
	if err != nil || listed || active == nil {
		return ids, reach == featureclient.ReachedCatalogue, err
	}
	// The store has too few items to list them, so the ranking has them all.
	whole = takeRanked(active, math.MaxInt)
	return ids, whole, nil
}

// mostActive returns a ranking over all time, or nil if the store has none.
func (s titleSearch) mostActive(ctx context.Context) (iter.Seq[featureclient.Entry], error) {
	for _, c := range s.features.Schema().Counters {
		if c.Ranked && c.Window == 0 && c.HalfLife == 0 {
			if top, err := s.features.Top(ctx, c.Name, s.now); !errors.Is(err, featureclient.ErrNotBuilt) {
				return top, err
			}
		}
	}
	return nil, nil
}

// fold removes what people leave out or type differently: capitals, accents, curly apostrophes and
// invisible characters.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '’':
			return '\''
		case r > unicode.MaxASCII && unicode.In(r, unicode.Mn, unicode.Cf):
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(text))
}
