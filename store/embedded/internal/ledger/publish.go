package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// This file sends a shared store what has changed, in an order that is safe for its readers.

// MarkAllUnsent implements [ingest.Local].
func (l *Ledger) MarkAllUnsent(ctx context.Context) error {
	return l.change(ctx, func(ctx context.Context, s *state) error {
		s.unsent = nil
		return s.store(ctx, nil)
	})
}

// CopyTo implements [ingest.Local].
func (l *Ledger) CopyTo(ctx context.Context, send func(context.Context, featureclient.Update) error) (whole bool, err error) {
	err = l.change(ctx, func(ctx context.Context, s *state) error {
		l.send = send
		err := s.publish(ctx)
		whole = s.unsent != nil && s.whole()
		return err
	})
	return whole, err
}

// publish sends a shared store all that it lacks, if there is one.
func (s *state) publish(ctx context.Context) error {
	return s.publishWith(ctx, costlyLists{rankings: true, similar: true})
}

// publishWith is publish, but of the costly lists it sends only some kinds. The others stay unsent.
func (s *state) publishWith(ctx context.Context, with costlyLists) error {
	if s.send == nil || s.FromFormat1 {
		return nil
	}
	p := publication{unsent: s.unsent, with: with, next: newUnsent(len(s.items.dates))}
	if s.Arrears > 0 {
		p.with.rankings = true // The arrears may be all that the disk knows of some lists by attribute.
	}
	if p.everything = s.unsent == nil; p.everything {
		if err := s.store(ctx, nil); err != nil {
			return err // Unlike a failure to send, this is not harmless.
		}
		p.unsent, p.with = newUnsent(0), costlyLists{rankings: true, similar: true}
	} else if err := s.recallArrears(ctx); err != nil {
		return harmless(err)
	}
	if err := s.sendAll(ctx, func(o *outbox) error { p.outbox = o; return p.fill(ctx) }); err != nil {
		return harmless(fmt.Errorf("copy to the shared store: %w", err))
	}
	if p.markListsSent != nil {
		p.markListsSent()
	}
	s.pace.sent(s.now(), &p)
	s.clearArrears()
	if s.unsent = p.next; p.everything {
		return s.store(ctx, nil)
	}
	return nil
}

// A publication is one attempt to bring a shared store up to date.
type publication struct {
	*outbox
	// unsent is what to send, unless everything is set. next is what will be unsent afterwards.
	unsent, next *unsent
	everything   bool
	with         costlyLists

	// These are how many bytes of each kind of costly list were worked out.
	rankingBytes, similarBytes int
	markListsSent              func()
}

// fill adds an item's name and times before the lists that offer it, and the manifest and the
// bookmark last, since they vouch for the rest.
func (p *publication) fill(ctx context.Context) error {
	steps := []func(context.Context) error{p.addNewNames, p.addAttributesAndSchedule, p.addChangedRows, p.addSimilar}
	if p.everything {
		steps = []func(context.Context) error{p.addAllNames, p.addAttributesAndSchedule, p.addAllRows}
	}
	for _, step := range append(steps, p.addNewItems, p.addRankings, p.addSummaries) {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *publication) addNewNames(ctx context.Context) error {
	return inSteps(ctx, p.outbox, p.items.index.IDs()[p.unsent.firstItem:], p.addNames)
}

func (p *publication) addNewItems(ctx context.Context) error {
	return p.addCatalogue(ctx, p.unsent.firstItem)
}

// addChangedRows adds counters, sets and recent lists.
func (p *publication) addChangedRows(ctx context.Context) error {
	u := p.unsent
	for _, e := range p.Entities {
		var ids []pipeline.ID
		for key := range u.minutes {
			if key.entity == e {
				ids = append(ids, key.id)
			}
		}
		slices.Sort(ids) // The disk is read fastest in order.
		err := inSteps(ctx, p.outbox, ids, func(ctx context.Context, ids []pipeline.ID) error {
			return p.readRows(ctx, e, ids, func(i int, r *row) { p.addTiles(e, ids[i], r, u.minutes[rowKey{e, ids[i]}]) })
		})
		if err != nil {
			return err
		}
	}
	if err := p.addSets(ctx, u.sets); err != nil {
		return err
	}
	names := make([]string, 0, len(u.users))
	for user := range u.users {
		names = append(names, featureclient.RecentList(user))
	}
	slices.SortFunc(names, keys.CompareTexts) // They share a prefix, so this is the order of their users.
	return inSteps(ctx, p.outbox, names, p.addLists)
}

func (p *publication) addSimilar(ctx context.Context) error {
	if !p.with.similar {
		p.next.similar = p.unsent.similar
		return nil
	}
	var names []string
	for item := range p.unsent.similar.all {
		names = append(names, featureclient.SimilarList(p.items.id(item)))
	}
	before := p.size()
	err := inSteps(ctx, p.outbox, names, p.addLists)
	p.similarBytes = p.size() - before
	return err
}

// addRankings adds the lists by attribute and the top lists.
func (p *publication) addRankings(ctx context.Context) (err error) {
	maps.Copy(p.next.sent, p.unsent.sent)
	if !p.with.rankings {
		p.next.values = p.unsent.values
		return nil
	}
	clear(p.next.sent) // A top list that has left the plan is sent whole if it comes back.
	before := p.size()
	if p.markListsSent, err = p.addListsBy(ctx, p.unsent, p.everything); err != nil {
		return err
	}
	p.rankingBytes = p.size() - before
	for _, t := range p.Tops {
		shards, err := p.shards(ctx, t.Name)
		if err != nil {
			return err
		}
		for name, blob := range shards {
			p.rankingBytes += len(blob)
			p.addIfChanged(name, blob)
		}
	}
	return nil
}

// addSummaries adds the newest list, the manifest and the bookmark.
func (p *publication) addSummaries(ctx context.Context) error {
	var newest []byte
	if entries := p.newest(); len(entries) > 0 {
		newest = lists.List{Entries: entries}.Encode()
	}
	p.addIfChanged(lists.Newest, newest)
	names := []string{manifest.Name, lists.Bookmark}
	stored, err := storedLists{p.db}.ReadLists(ctx, names)
	if err != nil {
		return err
	}
	for i, name := range names {
		p.addIfChanged(name, stored[i])
	}
	return nil
}

// addIfChanged adds a list, unless it is nil or the same as when it was last sent.
func (p *publication) addIfChanged(name string, blob []byte) {
	hash := xxhash.Sum64(blob)
	if p.next.sent[name] = hash; blob != nil && hash != p.unsent.sent[name] {
		delete(p.unsent.sent, name) // If the copy fails, the shared store may have either version.
		p.addList(name, blob)
	}
}
