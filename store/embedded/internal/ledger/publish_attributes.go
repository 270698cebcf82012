package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// addAttributesAndSchedule keeps a shared store from offering an item with attributes that it
// should not have. An item that the schedule lets in gets its attributes first. One that the
// schedule holds back, because it is deleted or still to be published, gets them afterwards.
func (p *publication) addAttributesAndSchedule(ctx context.Context) error {
	stored := storedLists{p.db}
	head, err := schedule.ReadHead(ctx, stored)
	if err != nil {
		return err
	}
	if p.next.sentSchedule = head; head == p.unsent.sentSchedule {
		return p.addAttributesIf(ctx, func(string, pipeline.ID) (bool, error) { return true, nil })
	}
	times, err := schedule.NewEdit(ctx, stored) // Unlike a snapshot, it reads only the shards that it needs.
	if err != nil {
		return err
	}
	now, later := p.now().UnixMilli(), []pipeline.ID(nil)
	err = p.addAttributesIf(ctx, func(entity string, id pipeline.ID) (first bool, err error) {
		if entity != featureclient.Item {
			return true, nil
		}
		err = times.Update(ctx, id, func(entry schedule.Entry) schedule.Entry {
			// Until the schedule arrives, a revived item is still deleted, and so cannot be shown early.
			first = !entry.Deleted() && (entry.From <= now || p.unsent.revived[id])
			return entry
		})
		if !first {
			later = append(later, id)
		}
		return first, err
	})
	if err != nil {
		return err
	}
	if err := p.addSchedule(ctx, head); err != nil {
		return err
	}
	return p.addAttributesOf(ctx, featureclient.Item, later)
}

// addAttributesIf adds those of the unsent attribute rows that wanted picks.
func (p *publication) addAttributesIf(ctx context.Context, wanted func(entity string, id pipeline.ID) (bool, error)) error {
	if p.everything {
		return p.addScanned(ctx, keys.Attributes, func(key, row []byte) error {
			entity, id := keys.TextAt(key, 1), pipeline.ID(keys.Tail(key, 1))
			ok, err := wanted(entity, id)
			if ok {
				p.addAttributes(entity, id, row)
			}
			return err
		})
	}
	for entity, unsent := range p.unsent.attributes {
		var ids []pipeline.ID
		for _, id := range slices.Sorted(maps.Keys(unsent)) {
			if ok, err := wanted(entity, id); err != nil {
				return err
			} else if ok {
				ids = append(ids, id)
			}
		}
		if err := p.addAttributesOf(ctx, entity, ids); err != nil {
			return err
		}
	}
	return nil
}

func (o *outbox) addAttributesOf(ctx context.Context, entity string, ids []pipeline.ID) error {
	return inSteps(ctx, o, ids, func(ctx context.Context, ids []pipeline.ID) error {
		return o.ReadAttributes(ctx, entity, ids, func(i int, row []byte) error {
			o.addAttributes(entity, ids[i], row)
			return nil
		})
	})
}

// addSchedule adds the shards of the schedule that have changed, and then its head. They arrive
// after all that was added before, and before all that is added later.
func (p *publication) addSchedule(ctx context.Context, head schedule.Head) error {
	if err := p.endPart(ctx); err != nil {
		return err
	}
	for shard, hash := range head {
		if hash == p.unsent.sentSchedule[shard] {
			continue
		}
		p.unsent.sentSchedule[shard] = ^hash // If the copy fails, the shared store may have either version.
		name := schedule.ShardName(shard)
		blob, err := p.db.Get(ctx, keys.List(nil, name))
		if err != nil {
			return err
		}
		p.addList(name, blob)
		if err := p.endPartIfFull(ctx); err != nil {
			return err
		}
	}
	// A reader that finds the new head must find the shards that it names.
	if err := p.endPart(ctx); err != nil {
		return err
	}
	p.addList(schedule.HeadName, head.Encode())
	return p.endPart(ctx)
}
