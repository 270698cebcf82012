// Package redis keeps feature families in Redis 7 or later, standalone or Cluster.
//
// Pass the result of [Open] to [featureclient.WithFamilyStore].
//
// The newest value wins on the server, atomically, so any number of processes may
// write. Reads go to primaries and see every write that has returned. No command
// is large enough to stall a server, and calls to a dead one fail at once. A
// [Store] is safe for concurrent use.
package redis

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
)

// A Store implements featureclient.FamilyStore.
type Store struct {
	config  Config
	breaker *breaker.Breaker

	// These two may be read only after connected has returned nil.
	client  rueidis.Client
	cluster bool

	connectErr     atomic.Pointer[error] // the outcome of the last attempt to connect
	stopConnecting func()
}

// Close ends the store's connections. Later calls fail.
func (s *Store) Close() error {
	if s.stopConnecting(); s.connected() == nil {
		s.client.Close()
	}
	return nil
}

// Ping reports whether Redis answers a read. A Cluster that lacks a primary refuses it.
func (s *Store) Ping(ctx context.Context) error {
	if err := s.connected(); err != nil {
		return err
	}
	return s.call(ctx, func(ctx context.Context) error { return s.ping(ctx, s.client) })
}

func (s *Store) ping(ctx context.Context, client rueidis.Client) error {
	return client.Do(ctx, client.B().Exists().Key(s.config.Prefix).Build()).Error()
}

// call makes one round trip, within the timeout and behind the breaker.
func (s *Store) call(ctx context.Context, trip func(context.Context) error) error {
	return s.breaker.Do(ctx, func(ctx context.Context) error {
		bounded, cancel := context.WithTimeout(ctx, s.config.Timeout)
		defer cancel()
		err := trip(bounded)
		refusal, refused := errors.AsType[*rueidis.RedisError](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("redis: %w", ctx.Err())
		case refused && strings.Contains(refusal.Error(), "OOM "):
			// A full server still serves reads, which an open breaker would stop.
			return fmt.Errorf("%w: redis: %w", pipeline.ErrOverloaded, err)
		}
		// As text: the store's own timeout must not pass for the caller's.
		return fmt.Errorf("%w: redis: %s", pipeline.ErrUnavailable, err.Error())
	})
}

// A Cluster's commands take keys of one slot, so a table's keys share this many
// hash tags: few enough for rows to share an MGET, and enough to balance nodes.
const (
	tagBits = 7
	tags    = 1 << tagBits
)

func tagOf(id pipeline.ID) int { return int(id * 0x9E3779B97F4A7C15 >> (64 - tagBits)) }

// keys returns the key of each id, all in one allocation.
func (s *Store) keys(table string, ids []pipeline.ID) []string {
	keys := make([]string, len(ids))
	text := make([]byte, 0, len(ids)*(len(s.config.Prefix)+len(table)+16))
	for i, id := range ids {
		start := len(text)
		text = append(append(text, s.config.Prefix...), ":{"...)
		// The tag comes first, in case the table's name has a brace.
		text = append(append(append(strconv.AppendInt(text, int64(tagOf(id)), 16), ':'), table...), '}')
		text = binary.BigEndian.AppendUint64(text, uint64(id))
		keys[i] = rueidis.BinaryString(text[start:])
	}
	return keys
}

// groups sorts the indexes of ids into sets whose keys can share a command.
func (s *Store) groups(ids []pipeline.ID) [][]int {
	groups := make([][]int, 1)
	if s.cluster {
		groups = make([][]int, tags)
	}
	for i, id := range ids {
		g := tagOf(id) % len(groups)
		groups[g] = append(groups[g], i)
	}
	return groups
}

func fieldName(field uint32) string { return string(binary.BigEndian.AppendUint32(nil, field)) }
