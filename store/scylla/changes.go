package scylla

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// The change log tells replicas what has been written, so that they need not read again what they
// hold. Each writing process has a stream of numbered entries, and a head with its last number.
// No clock orders them, so the clocks of writers and readers may differ.
const (
	// blockEntries is how many entries share a partition.
	blockEntries = 64
	// entryBytes is the size past which a write goes on in another entry.
	entryBytes = 256 << 10

	// streamsScope is the partition of the heads.
	streamsScope = "streams"
	// runScope, followed by an owner's run, names a partition whose one row says that the run logs its writes.
	runScope = "run/"
)

// The kinds of record in an entry.
const (
	tilesRecord = iota + 1
	attributesRecord
	listRecord
)

// changeLog is the statements of the log, and this store's stream.
type changeLog struct {
	getEntries, setEntry         *statement
	getHeads, setHead, dropHeads *statement
	getRun                       *statement

	mu        sync.Mutex
	stream    int64 // 0 until the next write picks one
	number    int64
	lastWrite time.Time
}

func (s *Store) declareChanges() {
	l := &s.features.log
	l.setEntry = s.declareWrite(changesTable, "UPDATE %s USING TTL ? SET value = ? WHERE stream = ? AND block = ? AND number = ?", 0, nil, 0, 0, 0)
	l.setHead = s.declareWrite(changeHeadsTable, "UPDATE %s USING TTL ? SET number = ? WHERE scope = ? AND stream = ?", 0, 0, streamsScope, 0)
	l.dropHeads = s.declareWrite(changeHeadsTable, "DELETE FROM %s WHERE scope = ?", runScope)
	l.getEntries = s.declareRead(changesTable, "SELECT value FROM %s WHERE stream = ? AND block = ? AND number >= ? AND number <= ?", 0, 0, 0, 0)
	l.getHeads = s.declareRead(changeHeadsTable, "SELECT stream, number FROM %s WHERE scope = ?", streamsScope)
	l.getRun = s.declareRead(ownerTable, "SELECT run, stamp FROM %s WHERE scope = ?", ownerScope)

	// Every cached row waits for the log, so its reads never queue behind those of features.
	polls := newLane("scylla's change log", logReads)
	l.getEntries.lane, l.getHeads.lane, l.getRun.lane = polls, polls, polls
}

// markRunLogged says that a run, which is about to own the counters, logs its writes. Replicas
// trust the log only under such a run, so a writer that knows nothing of the log is still safe.
func (s *Store) markRunLogged(ctx context.Context, run string) error {
	return s.write(ctx, s.features.log.setHead, s.features.stamp(), 0, int64(0), runScope+run, int64(0))
}

// logChanges appends the entries of an update that has been stored.
func (s *Store) logChanges(ctx context.Context, entries [][]byte) error {
	if len(entries) == 0 {
		return nil
	}
	l, ttl := &s.features.log, int(changeRetention.Seconds())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stream == 0 || time.Since(l.lastWrite) > changeRetention/2 { // Readers forget a stream whose head has expired.
		l.stream, l.number = 1+rand.Int64N(1<<62), 0
	}
	// After a failure, readers may or may not have these numbers, so the next write starts another stream.
	stream, at := l.stream, s.features.stamp()
	l.stream, l.lastWrite = 0, time.Now()

	writes := make([]mutation, len(entries))
	for i, entry := range entries {
		l.number++
		writes[i] = one(l.setEntry, ttl, entry, stream, l.number/blockEntries, l.number)
	}
	if err := s.apply(ctx, writes, at); err != nil {
		return err
	}
	if err := s.write(ctx, l.setHead, at, ttl, l.number, streamsScope, stream); err != nil {
		return err
	}
	l.stream = stream
	return nil
}

// encodeChanges returns the entries that describe a valid update, whose [latestTiles] are given.
// Tiles go with their rows, which are small. The rest is only named.
func encodeChanges(tiles []*featureclient.TileRow, u featureclient.Update, stamp int64) (entries [][]byte) {
	var entry []byte
	begin := func(kind byte) {
		if len(entry) > entryBytes {
			entries, entry = append(entries, entry), nil
		}
		if entry == nil {
			entry = []byte{wire.Version}
		}
		entry = append(entry, kind)
	}
	for rows := tiles; len(rows) > 0; {
		first, n := rows[0], 1
		for n < len(rows) && compareIDs(first, rows[n]) == 0 {
			n++
		}
		begin(tilesRecord)
		entry = binary.LittleEndian.AppendUint64(wire.AppendString(entry, first.Entity), uint64(first.ID))
		entry = binary.AppendUvarint(binary.AppendVarint(entry, stamp), uint64(n))
		for _, t := range rows[:n] {
			key, _ := tileKey(t.Tile) // It has been stored.
			entry = append(binary.AppendUvarint(binary.AppendVarint(entry, key), uint64(len(t.Row))), t.Row...)
		}
		rows = rows[n:]
	}
	for _, a := range u.Attributes {
		begin(attributesRecord)
		entry = binary.LittleEndian.AppendUint64(wire.AppendString(entry, a.Entity), uint64(a.ID))
		entry = binary.LittleEndian.AppendUint64(entry, xxhash.Sum64(a.Row))
	}
	for name := range u.Lists {
		begin(listRecord)
		entry = binary.LittleEndian.AppendUint64(entry, xxhash.Sum64String(name))
	}
	if entry != nil {
		entries = append(entries, entry)
	}
	return entries
}

// decodeChanges adds the records of an entry to changes, which then refer to its bytes.
func decodeChanges(changes *featureclient.Changes, entry []byte) error {
	r := wire.Open(entry)
	var last string
	entity := func() string {
		if text := r.Bytes(); string(text) != last { // Most records have the entity of the one before.
			last = string(text)
		}
		return last
	}
	for r.More() {
		switch r.Uvarint() {
		case tilesRecord:
			change := featureclient.ChangedTiles{Entity: entity(), ID: pipeline.ID(r.Uint64()), Stamp: r.Varint()}
			n := r.Count()
			change.Tiles, change.Rows = make([]featureclient.Tile, n), make([][]byte, n)
			for i := range n {
				change.Tiles[i], change.Rows[i] = tileOfKey(r.Varint()), r.Bytes()
			}
			changes.Tiles = append(changes.Tiles, change)
		case attributesRecord:
			changes.Attributes = append(changes.Attributes, featureclient.ChangedAttributes{Entity: entity(), ID: pipeline.ID(r.Uint64()), Hash: r.Uint64()})
		case listRecord:
			changes.Lists = append(changes.Lists, r.Uint64())
		default:
			r.Fail()
		}
	}
	return r.Err()
}
