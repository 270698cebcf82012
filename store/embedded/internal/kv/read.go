package kv

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A View shows the DB as it was at one moment. The keys and values that it passes on are
// valid only until its next call.
type View struct{ it *pebble.Iterator }

// Read lends read a view of the DB as it is now.
func (s *DB) Read(ctx context.Context, read func(View) error) (err error) {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()
	it, err := s.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return err
	}
	defer func() {
		if failed := it.Close(); failed != nil {
			err = failed // the cause of whatever read made of it
		}
		if err != nil && errors.Is(s.disk.err(), ErrDamaged) {
			err = s.disk.err() // Unlike Pebble's error, this names the file.
		}
	}()
	return read(View{it})
}

// Get returns the value of a key, or nil if there is none. Looking keys up in their
// order is far cheaper than in any other.
func (v View) Get(key []byte) ([]byte, error) {
	// The prefix is the whole key, so this is a lookup that uses the Bloom filters.
	if !v.it.SeekPrefixGE(key) {
		return nil, v.it.Error()
	}
	value, err := v.it.ValueAndErr()
	if value == nil {
		value = []byte{}
	}
	return value, err
}

// Scan passes each key that begins with prefix to visit, in order, until visit returns
// false or an error. It starts at the key from, unless that is nil.
func (v View) Scan(prefix, from []byte, visit func(key, value []byte) (more bool, err error)) error {
	v.it.SetBounds(prefix, After(prefix))
	defer v.it.SetBounds(nil, nil)
	if from == nil {
		from = prefix
	}
	for ok := v.it.SeekGE(from); ok; ok = v.it.Next() {
		value, err := v.it.ValueAndErr()
		if err != nil {
			return err
		}
		if more, err := visit(v.it.Key(), value); !more || err != nil {
			return err
		}
	}
	return v.it.Error()
}

// Scan is [View.Scan] on a view of its own.
func (s *DB) Scan(ctx context.Context, prefix, from []byte, visit func(key, value []byte) (more bool, err error)) error {
	return s.Read(ctx, func(v View) error { return v.Scan(prefix, from, visit) })
}

// Get returns a copy of the value of a key, or nil if there is none.
func (s *DB) Get(ctx context.Context, key []byte) (value []byte, err error) {
	err = s.Read(ctx, func(v View) error {
		stored, err := v.Get(key)
		value = bytes.Clone(stored)
		return err
	})
	return value, err
}

// Lookup passes the value of each of n keys that exists to found, all as of one moment.
// The key function appends key i to dst.
func (s *DB) Lookup(ctx context.Context, n int, key func(dst []byte, i int) []byte, found func(i int, value []byte) error) error {
	return s.Read(ctx, func(v View) error {
		var k []byte
		for i := range n {
			k = key(k[:0], i)
			value, err := v.Get(k)
			if err == nil && value != nil {
				err = found(i, value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Order returns the indexes of s in sorted order, which is the order to look them up in.
func Order[T any](s []T, compare func(a, b T) int) []int {
	indexes := make([]int, len(s))
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortFunc(indexes, func(a, b int) int { return compare(s[a], s[b]) })
	return indexes
}

// After returns the least key past all that begin with prefix, or nil if there is none.
func After(prefix []byte) []byte {
	for i, b := range slices.Backward(prefix) {
		if b != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}
