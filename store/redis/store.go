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
	config Config
	// A server may refuse writes and still serve reads, so each has its own breaker.
	reads, writes *breaker.Breaker
	dialer        *dialer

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
	return s.call(ctx, s.reads, func(ctx context.Context) error { return s.ping(ctx, s.client) })
}

func (s *Store) ping(ctx context.Context, client rueidis.Client) error {
	return client.Do(ctx, client.B().Exists().Key(s.config.Prefix).Build()).Error()
}

// call makes one round trip, within the timeout and behind a breaker.
func (s *Store) call(ctx context.Context, guard *breaker.Breaker, trip func(context.Context) error) error {
	if err := s.connected(); err != nil {
		return err
	}
	return guard.Do(ctx, func(ctx context.Context) error {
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
			// A full server still takes deletions, which an open breaker would stop.
			return fmt.Errorf("%w: redis: %w", pipeline.ErrOverloaded, err)
		}
		// As text: the store's own timeout must not pass for the caller's.
		return fmt.Errorf("%w: redis: %s", pipeline.ErrUnavailable, err.Error())
	})
}

// A Cluster's commands take keys of one slot, as do a sharding proxy's scripts, so a table's keys share this many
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

// byTag sorts the indexes of ids into sets whose keys have one hash tag.
func byTag(ids []pipeline.ID) [][]int {
	groups := make([][]int, tags)
	for i, id := range ids {
		groups[tagOf(id)] = append(groups[tagOf(id)], i)
	}
	return groups
}

// readGroups sorts the indexes of ids into sets whose keys can share an MGET. A proxy splits
// one among its shards.
func (s *Store) readGroups(ids []pipeline.ID) [][]int {
	if s.cluster {
		return byTag(ids)
	}
	all := make([]int, len(ids))
	for i := range all {
		all[i] = i
	}
	return [][]int{all}
}

// writeGroups sorts the indexes of ids into sets whose keys can share a script. What looks like
// one server may be a sharding proxy, which refuses a script on keys of several slots.
func (s *Store) writeGroups(ids []pipeline.ID, keys []string) (groups [][]int) {
	for _, tagged := range byTag(ids) {
		var together []int
		for _, i := range tagged {
			// Redis Enterprise finds the tag by a greedy pattern, which these bytes in an id mislead.
			if id := keys[i][len(keys[i])-8:]; !s.cluster && strings.ContainsAny(id, "{}\n") {
				groups = append(groups, []int{i})
			} else {
				together = append(together, i)
			}
		}
		groups = append(groups, together)
	}
	return groups
}

func fieldName(field uint32) string { return string(binary.BigEndian.AppendUint32(nil, field)) }
