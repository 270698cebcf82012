package ledger

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// An outbox gathers features for a shared store, and sends them a part at a time, in the order
// that they were added. The tiles of one id always go together.
type outbox struct {
	*state
	update featureclient.Update
	// bytes is the size of update, and sentBytes that of the parts before it.
	bytes, sentBytes int
	// sending gives the result of the part that is on its way. It is nil if there is none.
	sending chan error
}

const (
	// partBytes is the size past which a part is sent.
	partBytes = 8 << 20
	// rowOverhead is about what a value costs beside its own bytes.
	rowOverhead = 128
	// readStep is how many features are read at once.
	readStep = 1024
)

// sendAll sends a shared store what fill adds to an outbox. Even after a failure, no part is still
// on its way when it returns, since such a part could overwrite newer values.
func (s *state) sendAll(ctx context.Context, fill func(*outbox) error) (err error) {
	o := &outbox{state: s}
	defer func() {
		if failed := o.wait(); err == nil {
			err = failed
		}
	}()
	if err := fill(o); err != nil {
		return err
	}
	return o.endPart(ctx)
}

func (o *outbox) endPartIfFull(ctx context.Context) error {
	if o.bytes < partBytes {
		return nil
	}
	return o.endPart(ctx)
}

// endPart starts to send what has been added, once the part before it has arrived. The next part
// is gathered meanwhile.
func (o *outbox) endPart(ctx context.Context) error {
	if o.bytes == 0 {
		return nil
	}
	if err := o.wait(); err != nil {
		return err
	}
	update, result := o.update, make(chan error, 1)
	o.update, o.bytes, o.sentBytes, o.sending = featureclient.Update{}, 0, o.size(), result
	go func() { result <- o.sendPart(ctx, update) }()
	return nil
}

func (o *outbox) sendPart(ctx context.Context, part featureclient.Update) (err error) {
	defer pipeline.Recover(&err)
	defer o.tellClient(func(c *featureclient.Client) { c.Wrote(part) }) // Even a failure may have landed.
	return o.send(ctx, part)
}

func (o *outbox) wait() error {
	sending := o.sending
	if o.sending = nil; sending == nil {
		return nil
	}
	return <-sending
}

// size returns the bytes in all that has been added.
func (o *outbox) size() int { return o.sentBytes + o.bytes }

// inSteps passes all to add, a step at a time, and sends what is full in between.
func inSteps[T any](ctx context.Context, o *outbox, all []T, add func(context.Context, []T) error) error {
	for step := range slices.Chunk(all, readStep) {
		if err := add(ctx, step); err != nil {
			return err
		}
		if err := o.endPartIfFull(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (o *outbox) addNames(ctx context.Context, ids []pipeline.ID) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id pipeline.ID) bool { return !id.Hashed() })
	texts, err := o.ReadNames(ctx, ids)
	for i, text := range texts {
		o.addName(ids[i], text)
	}
	return err
}

func (o *outbox) addName(id pipeline.ID, text string) {
	if o.update.Names == nil {
		o.update.Names = map[pipeline.ID]string{}
	}
	o.update.Names[id] = text
	o.bytes += rowOverhead + len(text)
}

func (o *outbox) addAttributes(entity string, id pipeline.ID, row []byte) {
	o.update.Attributes = append(o.update.Attributes, featureclient.AttributeRow{Entity: entity, ID: id, Row: bytes.Clone(row)})
	o.bytes += rowOverhead + len(row)
}

// addTiles adds the tiles of a row that hold some minutes, and its tile for all time. The caller
// holds the mutex.
func (o *outbox) addTiles(e *entity, id pipeline.ID, r *row, minutes []int64) {
	slices.Sort(minutes)
	retention, horizon := e.sharedRetention()
	add := func(key tile.Key) {
		if row := e.appendTile(nil, r, key); row != nil {
			o.update.Tiles = append(o.update.Tiles, featureclient.TileRow{Entity: e.Name, ID: id, Tile: key, Row: row, Expires: retention.Expires(key)})
			o.bytes += rowOverhead + len(row)
		}
	}
	add(tile.Key{})
	for size := range retention {
		var last tile.Key
		for _, minute := range minutes {
			if key := tile.At(size, minute); key != last && retention.Keeps(key, horizon) {
				add(key)
				last = key
			}
		}
	}
}

// sharedRetention says which tiles a shared store is sent: those that it serves, and those that
// are wanted once they have been counted.
func (e *entity) sharedRetention() (r tile.Retention, horizon int64) {
	switch {
	case e.Served == nil:
		return e.Wanted.Retention, e.Wanted.Horizon
	case e.building() || !e.Copying:
		return e.Served.Retention, e.Served.Horizon
	}
	r = maps.Clone(e.Wanted.Retention)
	for size, age := range e.Served.Retention {
		r[size] = max(r[size], age)
	}
	return r, e.Wanted.Horizon
}

// addLists adds lists by name. One that is empty is deleted.
func (o *outbox) addLists(ctx context.Context, names []string) error {
	entries := make([][]featureclient.Entry, len(names))
	if _, err := o.readEntries(ctx, names, entries); err != nil {
		return err
	}
	for i, name := range names {
		var blob []byte
		if len(entries[i]) > 0 {
			blob = lists.List{Entries: entries[i]}.Encode()
		}
		o.addList(name, blob)
	}
	return nil
}

func (o *outbox) addList(name string, blob []byte) {
	if o.update.Lists == nil {
		o.update.Lists = map[string][]byte{}
	}
	o.update.Lists[name] = blob
	o.bytes += rowOverhead + len(blob)
}
