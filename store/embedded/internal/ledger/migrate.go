package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// formatVersion is that of the store as a whole.
const formatVersion = 2

// The kinds of key that only format 1 had.
const (
	oldDates     = 'd'
	oldLog       = 'e'
	oldItems     = 'i'
	oldOutbox    = 'o'
	oldLifetimes = 'r'
	oldUserIndex = 'u'
)

// migrateStep is how many keys of format 1 are converted in one write.
const migrateStep = 20_000

// checkFormat stamps an empty store with the format version, starts the migration of one of
// format 1, and refuses any other.
func (l *Ledger) checkFormat(ctx context.Context) error {
	version, err := l.db.Get(ctx, []byte{keys.Format})
	if err != nil {
		return err
	}
	stamp := func(b *kv.Batch) error {
		b.Set([]byte{keys.Format}, []byte{formatVersion})
		return nil
	}
	switch {
	case len(version) != 1:
		if used, err := l.hasKeys(ctx, nil); err != nil || used {
			return errors.Join(err, errors.New("it holds a database that is not a Winnow store"))
		}
		return l.db.Write(ctx, stamp)
	case version[0] == 1:
		m, err := manifest.Load(ctx, storedLists{l.db})
		if err != nil {
			return err
		}
		return l.db.Write(ctx, func(b *kv.Batch) error {
			b.Set([]byte{keys.Checkpoint}, EncodeJSON(summary{LogStart: 1, LogEnd: 1, Migrating: true, plan: planOfFormat1(m)}))
			return stamp(b)
		})
	case version[0] != formatVersion:
		return fmt.Errorf("its format version is %d, and this build reads up to %d", version[0], formatVersion)
	}
	return nil
}

func (l *Ledger) hasKeys(ctx context.Context, prefix []byte) (found bool, err error) {
	err = l.db.Scan(ctx, prefix, nil, func(_, _ []byte) (bool, error) {
		found = true
		return false, nil
	})
	return found, err
}

// planOfFormat1 returns what a manifest of format 1 tells of its plan. That is only hashes of
// filters, so nothing can be counted until a writer brings the schema.
func planOfFormat1(m *manifest.Manifest) plan {
	p := plan{
		FromFormat1: true,
		History:     historyPlan{ViewedHash: m.Viewing, SignalsHash: m.Signals},
		Similar:     similarPlan{Hash: m.Covisiting},
	}
	for name, tiles := range m.Tiles {
		e := &entity{Name: name, Served: &tiles}
		e.By, e.Paired = strings.CutPrefix(name, featureclient.User+"+")
		e.Type = tiles.Key
		p.Entities = append(p.Entities, e)
	}
	return p
}

// migrate converts what is left of format 1. Each step deletes the old keys in the write that
// stores the new ones, so after a crash it simply goes on.
func (s *state) migrate(ctx context.Context) error {
	if !s.Migrating {
		return nil
	}
	s.Logger.Info("converting the store to format 2; earlier releases cannot open it afterwards")
	s.bulkLoads++
	defer func() { s.bulkLoads-- }()
	for _, step := range []struct {
		prefix  []byte
		convert func(ctx context.Context, old []oldValue, w *write) (more func(*kv.Batch), err error)
	}{
		{[]byte{oldItems}, s.convertItems},
		{[]byte{oldLog}, s.convertLog},
		{keys.List(nil, lists.RecentPrefix), s.convertLists},
		{keys.List(nil, lists.SimilarPrefix), s.convertLists},
	} {
		for {
			old, err := s.readOld(ctx, step.prefix)
			if err != nil {
				return err
			}
			if len(old) == 0 {
				break
			}
			w := &write{items: itemEdit{catalogue: &s.items}}
			more, err := step.convert(ctx, old, w)
			if err != nil {
				return fmt.Errorf("convert from format 1: %w", err)
			}
			err = s.log(ctx, w, func(b *kv.Batch) {
				more(b)
				b.DeleteRange(old[0].key, append(old[len(old)-1].key, 0))
			})
			if err = errors.Join(err, s.checkpointIfDue(ctx)); err != nil {
				return err
			}
		}
	}
	return s.finishMigration(ctx)
}

type oldValue struct{ key, value []byte }

func (s *state) readOld(ctx context.Context, prefix []byte) (old []oldValue, err error) {
	err = s.db.Scan(ctx, prefix, nil, func(key, value []byte) (bool, error) {
		old = append(old, oldValue{bytes.Clone(key), bytes.Clone(value)})
		return len(old) < migrateStep, nil
	})
	return old, err
}

func (s *state) convertItems(_ context.Context, old []oldValue, w *write) (func(*kv.Batch), error) {
	for _, o := range old {
		id, in := pipeline.ID(keys.Tail(o.key, 1)), wire.Open(o.value)
		item, published, firstEvent := w.items.number(id, ""), in.Varint(), in.Varint()
		if err := in.End(); err != nil {
			return nil, fmt.Errorf("dates of item %d: %w", id, err)
		}
		if published != math.MaxInt64 {
			w.items.offer(item, publishedAt(published))
		} else if firstEvent != math.MaxInt64 {
			w.items.offer(item, firstEventAt(firstEvent))
		}
	}
	return func(*kv.Batch) {}, nil
}

// convertLog turns records into blocks. Format 1 did not log an event's id, so an event keeps
// its identity here only if it was known by its other fields. Its marker stays either way.
func (s *state) convertLog(ctx context.Context, old []oldValue, w *write) (func(*kv.Batch), error) {
	eventKeys := make([]string, len(old))
	for i, o := range old {
		head := wire.Open(o.value)
		r := record{erased: head.Uvarint() == 1, user: string(head.Bytes())}
		in := wire.Open(head.Rest())
		r.millis = in.Varint()
		item := string(in.Bytes())
		r.item, r.action = w.items.number(pipeline.IDOf(item), item), string(in.Bytes())
		if r.hasValue = in.More(); r.hasValue {
			r.value = math.Float64frombits(in.Uint64())
		}
		if err := errors.Join(head.Err(), in.End()); err != nil {
			return nil, fmt.Errorf("log record %d: %w", keys.Tail(o.key, 1), err)
		}
		w.records, eventKeys[i] = append(w.records, r), r.event(item).Key()
	}
	marked, _, err := s.findRepeats(ctx, eventKeys)
	seen := make(map[string]int, len(eventKeys))
	for _, key := range eventKeys {
		seen[key]++
	}
	for i := range marked {
		w.records[i].unkeyed = !marked[i] || seen[eventKeys[i]] > 1
	}
	return func(*kv.Batch) {}, err
}

func (s *state) convertLists(_ context.Context, old []oldValue, w *write) (func(*kv.Batch), error) {
	var converted []oldValue
	for _, o := range old {
		name := string(o.key[1:])
		list, err := lists.Decode(name, o.value)
		if err != nil {
			return nil, err
		}
		if user, ok := strings.CutPrefix(name, lists.RecentPrefix); ok && len(list.Entries) > 0 {
			var recent []visit
			for _, e := range list.Entries {
				recent = append(recent, visit{int64(math.Round(e.Score * 1000)), w.items.number(e.ID, "")})
			}
			converted = append(converted, oldValue{keys.Text(nil, keys.Recent, user), appendVisits(nil, 0, recent)})
		} else if id, ok := similarTo(name); ok {
			var t tally
			for _, e := range list.Entries {
				t.slots = append(t.slots, newSlot(w.items.number(e.ID, ""), uint32(min(e.Score, math.MaxUint32))))
			}
			converted = append(converted, oldValue{keys.Item(nil, keys.Similar, w.items.number(id, "")), t.encode(nil)})
		}
	}
	return func(b *kv.Batch) {
		for _, c := range converted {
			b.Set(c.key, c.value)
		}
	}, nil
}

func (s *state) finishMigration(ctx context.Context) error {
	if err := s.nameUsers(ctx); err != nil {
		return err
	}
	linked, err := s.hasKeys(ctx, []byte{keys.Link})
	if err != nil {
		return err
	}
	owing, err := s.hasKeys(ctx, []byte{oldOutbox})
	if err != nil {
		return err
	}
	if s.unsent = nil; linked && !owing {
		s.unsent = newUnsent(len(s.items.dates))
	}
	s.locked(func() { s.Migrating, s.MigratedEnd = false, s.LogEnd })
	return s.store(ctx, func(b *kv.Batch) error {
		for _, kind := range []byte{oldDates, oldOutbox, oldLifetimes, oldUserIndex} {
			b.DeletePrefix([]byte{kind})
		}
		b.Delete(keys.List(b.Key, lists.Newest))
		return nil
	})
}

// nameUsers stores the text of each user who has attributes, as far as the keys of their events
// and history tell it. Format 1 kept only its hash with the attributes.
func (s *state) nameUsers(ctx context.Context) error {
	if found, err := s.hasKeys(ctx, keys.Text(nil, keys.Attributes, featureclient.User)); err != nil || !found {
		return err
	}
	for kind, offset := range map[byte]int{oldUserIndex: 1, keys.History: 2} {
		var last string
		err := s.db.EditAll(ctx, []byte{kind}, func(b *kv.Batch, key, _ []byte) error {
			user := keys.TextAt(key, offset)
			id := pipeline.IDOf(user)
			if user == last || !id.Hashed() {
				return nil
			}
			last = user
			row, err := s.db.Get(ctx, keys.Entity(nil, keys.Attributes, featureclient.User, id))
			if row != nil {
				setText(b, keys.UserNames, id, user)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// dropFormat1Views deletes the history rows that format 1 made from events.
func (s *state) dropFormat1Views(ctx context.Context) error {
	return s.db.EditAll(ctx, []byte{keys.History}, func(b *kv.Batch, key, value []byte) error {
		if bytes.HasPrefix(value, []byte{wire.Version, originLog}) {
			b.Delete(key)
		}
		return nil
	})
}

// dropFormat1Markers deletes the markers of format 1, once all of its events have left the log.
// Only those have a value.
func (s *state) dropFormat1Markers(ctx context.Context) error {
	err := s.db.EditAll(ctx, []byte{keys.Markers}, func(b *kv.Batch, key, value []byte) error {
		if len(value) > 0 {
			b.Delete(key)
		}
		return nil
	})
	if err == nil {
		s.locked(func() { s.MigratedEnd = 0 })
	}
	return err
}
