package ingest

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/ingest/ledger"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

const newestLength = 2048

// A sighting is what one batch says of an item. Its dates may be ledger.NoDate.
type sighting struct {
	text                  string
	published, firstEvent int64
}

func sightings(facts []fact) map[pipeline.ID]sighting {
	seen := map[pipeline.ID]sighting{}
	for i := range facts {
		f := &facts[i]
		if s, ok := seen[f.item]; !ok || f.Time.UnixMilli() < s.firstEvent {
			seen[f.item] = sighting{f.Item, ledger.NoDate, f.Time.UnixMilli()}
		}
	}
	return seen
}

// date adds the dates and id texts of the items seen, and the newest list if that
// changes. It returns the items that the store had never heard of.
func (ch *change) date(ctx context.Context, seen map[pipeline.ID]sighting) (fresh []pipeline.ID, err error) {
	ids := slices.Sorted(maps.Keys(seen))
	known, err := ch.store.ReadItems(ctx, ids)
	if err != nil {
		return nil, err
	}
	stored := make(map[pipeline.ID]Dates, len(known))
	for _, d := range known {
		stored[d.ID] = d
	}
	moved := map[pipeline.ID]int64{}
	displaced := 0
	for _, id := range ids {
		s := seen[id]
		was, ok := stored[id]
		if !ok {
			was = Dates{ID: id, Published: ledger.NoDate, FirstEvent: ledger.NoDate}
			if fresh = append(fresh, id); id.Hashed() {
				ch.Features.Names[id] = s.text
			}
		}
		is := Dates{ID: id, Published: was.Published, FirstEvent: min(was.FirstEvent, s.firstEvent)}
		if s.published != ledger.NoDate {
			is.Published = s.published
		}
		if !ok || is != was {
			ch.Items = append(ch.Items, ledger.Redate{Dates: is, Was: was.Date()})
		}
		if is.Date() != was.Date() {
			if moved[id] = is.Date(); was.Date() != ledger.NoDate {
				displaced++
			}
		}
	}
	if len(moved) == 0 {
		return fresh, nil
	}
	return fresh, ch.renew(ctx, moved, displaced)
}

// renew adds the newest list, given the new dates of the items that moved, and how
// many of them had a date before. It starts from the store's index of dates, not
// from the old list, because an item that moves back makes room for one outside it.
func (ch *change) renew(ctx context.Context, moved map[pipeline.ID]int64, displaced int) error {
	latest, err := ch.store.NewestItems(ctx, newestLength+displaced)
	if err != nil {
		return err
	}
	stayed, others := make([]ranking.Entry, 0, len(latest)), make([]ranking.Entry, 0, len(moved))
	for _, d := range latest {
		if _, ok := moved[d.ID]; !ok {
			stayed = append(stayed, ranking.Entry{ID: d.ID, Score: seconds(d.Date())})
		}
	}
	for id, date := range moved {
		others = append(others, ranking.Entry{ID: id, Score: seconds(date)})
	}
	ch.Features.Lists[ranking.Newest] = ranking.List{Entries: best(stayed, others, newestLength)}.Encode()
	return nil
}
