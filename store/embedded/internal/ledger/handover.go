package ledger

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// This file leaves notes for the Flink job in a shared store, of what the ledger knows and readers
// have no use for. They are stored among the lists, and docs/internals/flink.md has their formats.

const (
	handOverNote   = "#job/handover"
	itemNotePrefix = "#job/item/"
	userNotePrefix = "#job/user/"
)

// SendNotes sends the notes to the shared store.
func (l *Ledger) SendNotes(ctx context.Context) error {
	return l.change(ctx, func(ctx context.Context, s *state) error {
		if s.send == nil {
			return harmless(errors.New("the store is not mirrored to a shared one"))
		}
		if !s.whole() { // The hand-over would be refused, and leave notes that no deletion of a user reaches.
			return harmless(fmt.Errorf("%w: a build is unfinished; let a Writer finish it before handing over", pipeline.ErrInvalid))
		}
		// With nothing pending, all that there is to know is on the disk.
		if err := s.checkpoint(ctx, nil); err != nil {
			return err
		}
		return harmless(s.sendNotes(ctx))
	})
}

func (s *state) sendNotes(ctx context.Context) error {
	users, err := s.usersToNote(ctx)
	if err != nil {
		return err
	}
	if err := s.checkPairsAreTraceable(ctx, users); err != nil {
		return err
	}
	return s.sendAll(ctx, func(o *outbox) error {
		if err := o.addItemNotes(ctx); err != nil {
			return err
		}
		if err := o.addShareNotes(ctx); err != nil {
			return err
		}
		if err := o.addUserNotes(ctx, users); err != nil {
			return err
		}
		if err := o.endPart(ctx); err != nil { // The last note vouches for the others.
			return err
		}
		o.addList(handOverNote, binary.AppendUvarint([]byte{wire.Version}, uint64(o.itemCount())))
		return nil
	})
}

// addItemNotes also adds the catalogue however small it is, since the job only appends to that.
func (o *outbox) addItemNotes(ctx context.Context) error {
	count := o.itemCount()
	w := borrowTallier(&o.talliers, count)
	defer o.talliers.Put(w)
	var similar tally
	for item := range uint32(count) {
		stored, err := o.db.Get(ctx, keys.Item(nil, keys.Similar, item))
		if err = cmp.Or(err, w.decode(&similar, stored)); err != nil {
			return fmt.Errorf("similar list of item %d: %w", o.items.id(item), err)
		}
		note := binary.AppendVarint([]byte{wire.Version}, int64(o.items.dates[item]))
		for _, n := range []uint64{similar.meetings, uint64(similar.latest), uint64(o.Similar.Filter.HalfLife)} {
			note = binary.AppendUvarint(note, n)
		}
		o.addList(itemNotePrefix+strconv.FormatUint(uint64(o.items.id(item)), 10), note)
		if err := o.endPartIfFull(ctx); err != nil {
			return err
		}
	}
	for part := range count/lists.CataloguePart + 1 {
		o.addList(lists.CatalogueName(part), o.cataloguePart(part))
	}
	return nil
}

// usersToNote returns the users who have events, votes or sets, with the kinds of their sets.
func (s *state) usersToNote(ctx context.Context) (map[string][]string, error) {
	users := map[string][]string{}
	for _, space := range []byte{keys.UserIndex, keys.Votes} {
		err := s.db.Scan(ctx, []byte{space}, nil, func(key, _ []byte) (bool, error) {
			users[keys.TextAt(key, 1)] = nil
			return true, nil
		})
		if err != nil {
			return nil, err
		}
	}
	prefix := keys.List(nil, lists.SetPrefix)
	return users, s.db.Scan(ctx, prefix, nil, func(key, _ []byte) (bool, error) {
		_, ownerAndKind, _ := strings.Cut(string(key[len(prefix):]), ":")
		if slash := strings.LastIndexByte(ownerAndKind, '/'); slash > 0 { // A kind has no slash.
			owner := ownerAndKind[:slash]
			users[owner] = append(users[owner], ownerAndKind[slash+1:])
		}
		return true, nil
	})
}

// A userNote is what the job must know of a user, beside their votes.
type userNote struct {
	removal tombstone
	// id is set only for an heir. The job knows users by their hashes, so that it keeps no id of one who is removed.
	id       string
	setKinds []string
}

func (o *outbox) addUserNotes(ctx context.Context, users map[string][]string) error {
	var removed []marker
	err := o.db.Scan(ctx, []byte{keys.RemovedUsers}, nil, func(key, _ []byte) (bool, error) {
		if len(key) == 1+len(marker{}) { // The longer keys list tombstones under their heirs.
			removed = append(removed, marker(key[1:]))
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	notes := map[marker]userNote{}
	for _, user := range removed {
		note := notes[user]
		if note.removal, err = o.readTombstone(ctx, append([]byte{keys.RemovedUsers}, user[:]...)); err != nil {
			return err
		}
		notes[user] = note
		if id := note.removal.heir; id != "" {
			heir := notes[markerOf(id)]
			heir.id = id
			notes[markerOf(id)] = heir
		}
	}
	for user, setKinds := range users {
		votes, err := o.votesByItem(ctx, user)
		if err != nil {
			return err
		}
		note := notes[markerOf(user)]
		note.setKinds = setKinds
		delete(notes, markerOf(user))
		if err := o.addUserNote(ctx, markerOf(user), note, votes); err != nil {
			return err
		}
	}
	for user, note := range notes {
		if err := o.addUserNote(ctx, user, note, nil); err != nil {
			return err
		}
	}
	return nil
}

func (o *outbox) addUserNote(ctx context.Context, user marker, n userNote, votes map[uint32][]byte) error {
	if n.removal.millis == 0 && n.id == "" && len(n.setKinds)+len(votes) == 0 {
		return nil
	}
	var heir string
	if n.removal.heir != "" {
		hash := markerOf(n.removal.heir)
		heir = hex.EncodeToString(hash[:])
	}
	note := binary.AppendVarint([]byte{wire.Version}, n.removal.millis)
	note = wire.AppendString(wire.AppendString(note, heir), n.id)
	note = binary.AppendUvarint(note, uint64(len(n.setKinds)))
	for _, kind := range n.setKinds {
		note = wire.AppendString(note, kind)
	}
	for _, item := range slices.Sorted(maps.Keys(votes)) {
		note = binary.AppendUvarint(note, uint64(o.items.id(item)))
		note = wire.AppendString(note, string(append([]byte{wire.Version}, votes[item]...)))
	}
	o.addList(userNotePrefix+hex.EncodeToString(user[:]), note)
	return o.endPartIfFull(ctx)
}

// votesByItem returns a user's votes in the job's form. If any counter is of pairs, it also has the
// user's other items, with no votes, since only those lead to the user's rows.
func (s *state) votesByItem(ctx context.Context, user string) (map[uint32][]byte, error) {
	// Tables of the same events differ only if the log has been trimmed, and the oldest has the most.
	oldest := map[int32]uint32{}
	for _, t := range s.tables() {
		key := t.filter.VotesKey()
		oldest[key] = min(cmp.Or(oldest[key], t.number), t.number)
	}
	votes := map[uint32][]byte{}
	var p page
	err := s.db.Scan(ctx, keys.Text(nil, keys.Votes, user), nil, func(key, value []byte) (bool, error) {
		err := p.decode(value, len(s.items.dates))
		for votesKey, number := range oldest {
			if number == parsePageKey(key).table {
				for _, v := range p.votes {
					votes[v.item] = appendVoteForJob(votes[v.item], votesKey, v)
				}
			}
		}
		return true, err
	})
	if err != nil || !slices.ContainsFunc(s.Entities, func(e *entity) bool { return e.Paired }) {
		return votes, err
	}
	positions, err := s.indexed(ctx, keys.Text(nil, keys.UserIndex, user), nil)
	if err != nil {
		return nil, err
	}
	return votes, s.scanBlocks(ctx, positions, func(b *block) {
		for i := range b.records {
			if r := &b.records[i]; r.user == user && votes[r.item] == nil {
				votes[r.item] = []byte{}
			}
		}
	})
}

func appendVoteForJob(dst []byte, votesKey int32, v vote) []byte {
	const generation = 0 // The job counts its own builds from 1.
	dst = binary.LittleEndian.AppendUint32(dst, uint32(votesKey))
	dst = append(dst, generation, bitIf(v.hasValue, voteHasValue)|bitIf(v.undone, voteUndone))
	if dst = binary.AppendVarint(dst, v.millis); v.hasValue {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.value))
	}
	return dst
}

// checkPairsAreTraceable refuses to go on if the job could not delete some user's rows. The id of a
// pair is a hash, and the events that named its other half may have left the log.
func (s *state) checkPairsAreTraceable(ctx context.Context, users map[string][]string) error {
	for _, e := range s.Entities {
		if !e.Paired || s.Trimmed == nil {
			continue
		}
		untraced := map[pipeline.ID]bool{}
		err := s.db.Scan(ctx, keys.Text(nil, keys.Counters, e.Name), nil, func(key, _ []byte) (bool, error) {
			untraced[pipeline.ID(keys.Tail(key, 1))] = true
			return true, nil
		})
		if err != nil {
			return err
		}
		for user := range users {
			votes, err := s.votesByItem(ctx, user)
			if err != nil {
				return err
			}
			others, err := s.otherHalves(ctx, e, slices.Collect(maps.Keys(votes)))
			if err != nil {
				return err
			}
			for _, other := range others {
				delete(untraced, featureclient.PairID(pipeline.IDOf(user), other))
			}
		}
		if len(untraced) > 0 {
			return fmt.Errorf("%w: %d rows of the counters of %s are from events that the retention has deleted, so the Flink job "+
				"could not find them to delete their users: run the writer once without those counters, and let the job build them",
				pipeline.ErrInvalid, len(untraced), e.Name)
		}
	}
	return nil
}
