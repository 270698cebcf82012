package ledger

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// The memory of the caches.
const rowCacheBytes, listCacheBytes, historyCacheBytes = 64 << 20, 64 << 20, 32 << 20

// A state is what the ledger keeps in memory.
type state struct {
	*Ledger

	// Only the writer uses these.
	doubtful bool               // a change has failed, so the disk may not match
	manifest *manifest.Manifest // as it is stored
	unsent   *unsent            // nil unless a shared store is known to have all the rest
	values   map[string]*attributeValues
	notes    uint64 // how many have been written since the checkpoint
	// spentArrears says that the disk has records of arrears for the next checkpoint to delete.
	spentArrears bool

	mu sync.Mutex // guards all below
	summary
	replaced  bool
	pending   *pending
	items     catalogue
	unscored  map[uint32]bool      // the items that await [state.settle]
	groupings map[string]*grouping // by attribute
	rows      cache[rowKey, *row]
	lists     cache[uint32, *similarList]
	histories cache[historyKey, *longHistory]
}

// A summary is the part of the state that a checkpoint stores as JSON.
type summary struct {
	// Number counts the checkpoints.
	Number uint64 `json:"number"`
	// The log holds the blocks from LogStart up to, but not including, LogEnd.
	LogStart uint64 `json:"log_start"`
	LogEnd   uint64 `json:"log_end"`
	// LatestMinute is that of the latest event.
	LatestMinute int64 `json:"latest_minute"`
	// Trimmed is the time of the latest event that has left the log, in Unix milliseconds.
	Trimmed *int64 `json:"trimmed,omitempty"`
	// LastRemoval is the time of the latest deletion or merge of a user, in Unix milliseconds.
	LastRemoval int64 `json:"last_removal,omitempty"`
	// MigratedEnd is where the blocks end that were converted from format 1. It is 0 once
	// there are none.
	MigratedEnd uint64 `json:"migrated_end,omitempty"`
	// Migrating says that keys of format 1 remain to be converted.
	Migrating bool `json:"migrating,omitempty"`
	// ItemCount is how many items there were at the checkpoint.
	ItemCount int `json:"items"`
	// Level says that a shared store has everything up to the checkpoint.
	Level bool `json:"level,omitempty"`
	// UnsentSimilar has the exceptions: the items whose similar lists it lacks.
	UnsentSimilar itemBits `json:"unsent_similar,omitempty"`
	// Arrears is the number of records that name whatever else it lacks.
	Arrears int `json:"arrears,omitempty"`

	plan
}

// load reads the last checkpoint, and applies what has been logged since.
func (l *Ledger) load(ctx context.Context) (*state, error) {
	s := &state{
		Ledger: l, summary: summary{LogStart: 1, LogEnd: 1}, pending: newPending(), values: map[string]*attributeValues{},
		rows: newCache[rowKey, *row](rowCacheBytes), lists: newCache[uint32, *similarList](listCacheBytes),
		histories: newCache[historyKey, *longHistory](historyCacheBytes),
	}
	if err := ReadJSON(ctx, l.db, keys.Checkpoint, &s.summary); err != nil {
		return nil, fmt.Errorf("checkpoint: %w", err)
	}
	var err error
	if s.manifest, err = manifest.Load(ctx, storedLists{l.db}); err != nil {
		return nil, err
	}
	if s.Level {
		s.unsent = newUnsent(s.ItemCount)
		s.unsent.similar = s.UnsentSimilar
	}
	s.UnsentSimilar = nil // Each checkpoint takes it afresh from what is unsent.
	s.prepare()
	if err := s.loadItems(ctx); err != nil {
		return nil, err
	}
	if err := s.loadScores(ctx); err != nil {
		return nil, err
	}
	groupings, err := s.loadGroupings(ctx, &s.plan)
	if err != nil {
		return nil, err
	}
	s.connectLists(groupings)

	// The events since the checkpoint will count under the attributes that their items have
	// now. So the notes go first, while they have only the earlier events to move.
	repairs, err := s.replayNotes(ctx)
	if err != nil {
		return nil, err
	}
	checkpointEnd := s.LogEnd
	err = s.scanLog(ctx, s.LogEnd, func(b *block) (bool, error) { return true, s.apply(ctx, b) })
	if err != nil {
		return nil, err
	}
	if err := s.markFormerRows(ctx, checkpointEnd); err != nil {
		return nil, err
	}
	return s, s.repairExtremes(ctx, repairs)
}

// ReadJSON decodes the value that has a kind of key to itself. If there is none, it leaves
// into as it is.
func ReadJSON(ctx context.Context, db *kv.DB, key byte, into any) error {
	value, err := db.Get(ctx, []byte{key})
	if err != nil || value == nil {
		return err
	}
	return decodeJSON(value, into)
}

func decodeJSON(value []byte, into any) error {
	r := wire.Open(value)
	if err := r.Err(); err != nil {
		return err
	}
	if err := json.Unmarshal(r.Rest(), into); err != nil {
		return fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
	}
	return nil
}

// EncodeJSON returns the stored form of a value, which must be one that JSON can hold.
func EncodeJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return append([]byte{wire.Version}, text...)
}

var errReplaced = fmt.Errorf("%w: the store has just recovered from a failed write", pipeline.ErrUnavailable)

var errLost = fmt.Errorf("%w: the disk has lost writes that were not synced; open the store again", pipeline.ErrUnavailable)

// read is how a value is put together from its stored part and its pending part. It calls
// fetch on a view of the disk, and then combine under the mutex, with the changes that
// this view lacks. If a checkpoint comes between the two, it starts again.
//
// While a checkpoint is being written, the view may have the pending changes already.
// Then combine gets an empty set in their place, and must cache nothing.
func (s *state) read(ctx context.Context, fetch func(kv.View) error, combine func(*pending) error) error {
	for least := uint64(0); ; {
		var number uint64
		err := s.db.Read(ctx, func(v kv.View) error {
			value, err := v.Get([]byte{keys.CheckpointNumber})
			if number, _ = binary.Uvarint(value); err != nil {
				return err
			}
			return fetch(v)
		})
		if err != nil {
			return err
		}
		if number < least {
			return errLost
		}
		if done, err := s.combineAt(number, combine); done {
			return err
		}
		least = number + 1 // A later checkpoint has been written, so the next view must have it.
	}
}

func (s *state) combineAt(checkpoint uint64, combine func(*pending) error) (done bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.replaced:
		return true, errReplaced
	case checkpoint == s.Number:
		return true, combine(s.pending)
	case checkpoint > s.Number:
		return true, combine(&pending{})
	}
	return false, nil
}

// locked runs do under the mutex.
func (s *state) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}
