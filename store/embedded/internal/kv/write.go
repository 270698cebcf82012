package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/pipeline"
)

// maxBatch keeps a batch well below the 4 GiB at which Pebble panics.
const maxBatch = 1 << 30

// Write stores all that fill puts in a batch, or none of it if fill fails. After any
// other error the batch may or may not be stored.
func (s *DB) Write(ctx context.Context, fill func(*Batch) error) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()
	if err := s.refusal(); err != nil {
		return err
	}
	b := &Batch{batch: s.db.NewBatch()}
	if err := errors.Join(fill(b), b.err); err != nil || b.batch.Empty() {
		return errors.Join(err, b.batch.Close())
	}
	return s.unlessFrozen(func() error {
		defer b.batch.Close()
		return b.batch.Commit(&pebble.WriteOptions{Sync: !s.NoSync})
	})
}

// A Batch is changes that are stored together. It copies what it is given, and keeps its
// first error for [DB.Write] to return.
type Batch struct {
	// Key is an empty buffer to build the next key in.
	Key []byte

	batch *pebble.Batch
	err   error
}

// Set replaces the value of a key.
func (b *Batch) Set(key, value []byte) {
	if b.admit(key, value) {
		b.err = b.batch.Set(key, value, nil)
	}
}

// Append adds bytes to the end of a key's value, without reading it.
func (b *Batch) Append(key, value []byte) {
	if b.admit(key, value) {
		b.err = b.batch.Merge(key, value, nil) // Pebble's default merger concatenates
	}
}

// Delete removes a key.
func (b *Batch) Delete(key []byte) {
	if b.admit(key, nil) {
		b.err = b.batch.Delete(key, nil)
	}
}

// DeleteRange removes the keys from one up to, but not including, another.
func (b *Batch) DeleteRange(from, to []byte) {
	if b.err == nil {
		b.err = b.batch.DeleteRange(from, to, nil)
	}
}

// DeletePrefix removes the keys that begin with prefix. The mark that it leaves slows
// reads for a while, even if it removed nothing.
func (b *Batch) DeletePrefix(prefix []byte) { b.DeleteRange(prefix, After(prefix)) }

func (b *Batch) admit(key, value []byte) bool {
	if cap(b.Key) < len(key) {
		b.Key = make([]byte, 0, 2*len(key))
	}
	if b.err == nil && b.batch.Len()+len(key)+len(value) > maxBatch {
		b.err = fmt.Errorf("%w: the write is over the limit of 1 GiB: send less at a time", pipeline.ErrInvalid)
	}
	return b.err == nil
}

// Edit passes a few thousand of the keys that begin with prefix to edit, from the key from
// on, and stores what edit adds to the batch. It returns the key to go on from, or nil
// after the last. Start with prefix as from.
func (s *DB) Edit(ctx context.Context, prefix, from []byte, edit func(b *Batch, key, value []byte) error) (next []byte, err error) {
	const mostKeys, mostBytes = 4096, 8 << 20
	err = s.Write(ctx, func(b *Batch) error {
		keys, size := 0, 0
		return s.Scan(ctx, prefix, from, func(key, value []byte) (bool, error) {
			if keys == mostKeys || size > mostBytes {
				next = bytes.Clone(key)
				return false, nil
			}
			keys, size = keys+1, size+len(value)
			return true, edit(b, key, value)
		})
	})
	return next, err
}

// EditAll is [DB.Edit] for all the keys that begin with prefix.
func (s *DB) EditAll(ctx context.Context, prefix []byte, edit func(b *Batch, key, value []byte) error) (err error) {
	for from := prefix; from != nil && err == nil; {
		from, err = s.Edit(ctx, prefix, from, edit)
	}
	return err
}
