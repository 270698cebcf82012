package ledger

import (
	"context"

	lists "github.com/winnowfeed/winnow/internal/ranking"
)

// largeCatalogue is the number of items from which a shared store is sent the catalogue. With
// fewer, the shards of a top list are half empty, so a reader can tell that they lack nothing.
const largeCatalogue = 1 << 15

// cataloguePart returns the stored form of a part of the catalogue.
func (s *state) cataloguePart(part int) []byte {
	var list lists.List
	s.locked(func() {
		ids := s.items.index.IDs()
		ids = ids[min(part*lists.CataloguePart, len(ids)):]
		for _, id := range ids[:min(lists.CataloguePart, len(ids))] {
			list.Entries = append(list.Entries, lists.Entry{ID: id})
		}
	})
	return list.Encode()
}

// addCatalogue adds the parts of the catalogue that hold the items from a number on.
func (o *outbox) addCatalogue(ctx context.Context, firstItem int) error {
	count := o.itemCount()
	if count < largeCatalogue || firstItem == count {
		return nil
	}
	if firstItem < largeCatalogue {
		firstItem = 0 // None of it has been sent.
	}
	for part := firstItem / lists.CataloguePart; part <= count/lists.CataloguePart; part++ {
		o.addList(lists.CatalogueName(part), o.cataloguePart(part))
		if err := o.endPartIfFull(ctx); err != nil {
			return err
		}
	}
	return nil
}
