package scylla

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
)

const (
	// longestAbsence is how long a reader may stay away. Later, a stream that it has never seen
	// may have come and expired.
	longestAbsence = changeRetention / 2
	// mostBacklog is the bytes of log past which it is cheaper to forget what is cached.
	mostBacklog = 64 << 20
)

var _ featureclient.LoggedStore = (*Store)(nil)

// Follow implements [featureclient.LoggedStore]. A call takes two queries, and one more for each
// writer that has written since the last.
func (s *Store) Follow() func(context.Context) (featureclient.Changes, error) {
	var place logPlace
	return func(ctx context.Context) (featureclient.Changes, error) {
		next, err := s.readLogPlace(ctx, place)
		if err != nil {
			return featureclient.Changes{}, err
		}
		changes := featureclient.Changes{Logged: next.logged, Gap: !next.follows(place)}
		if changes.Logged && !changes.Gap {
			if changes, err = s.readChanges(ctx, place.heads, next.heads); err != nil {
				return featureclient.Changes{}, err
			}
		}
		place = next
		return changes, nil
	}
}

// A logPlace is how far the log had got at some time, and who owned the counters.
type logPlace struct {
	at     time.Time
	run    string
	stamp  int64
	logged bool            // whether the run logs its writes
	heads  map[int64]int64 // the last number of each stream
}

// follows reports whether the log has all that was written since an earlier place. A new run is
// no gap, since it writes again whatever the last one stored and did not log. A stamp falls when
// the database has been restored from a backup.
func (p logPlace) follows(earlier logPlace) bool {
	return earlier.logged && p.at.Sub(earlier.at) < longestAbsence && p.stamp >= earlier.stamp
}

func (s *Store) readLogPlace(ctx context.Context, last logPlace) (logPlace, error) {
	l, place := &s.features.log, logPlace{at: time.Now()}
	var buf result
	if err := s.read(ctx, l.getRun, &buf, ownerScope); err != nil || buf.len() == 0 {
		return place, err
	}
	place.run, place.stamp = string(buf.at(0)), buf.bigint(1)
	if place.logged = last.logged && place.run == last.run; !place.logged {
		if err := s.read(ctx, l.getHeads, &buf, runScope+place.run); err != nil || buf.len() == 0 {
			return place, err
		}
		place.logged = true
	}
	if err := s.read(ctx, l.getHeads, &buf, streamsScope); err != nil {
		return place, err
	}
	place.heads = make(map[int64]int64, buf.len()/2)
	for c := 0; c < buf.len(); c += 2 {
		place.heads[buf.bigint(c)] = buf.bigint(c + 1)
	}
	return place, nil
}

// An entryRange is consecutive entries in one partition.
type entryRange struct{ stream, first, last int64 }

// readChanges reads the entries between two sets of heads.
func (s *Store) readChanges(ctx context.Context, from, to map[int64]int64) (featureclient.Changes, error) {
	var ranges []entryRange
	for stream, head := range to {
		for first := from[stream] + 1; first <= head; first = ranges[len(ranges)-1].last + 1 {
			ranges = append(ranges, entryRange{stream, first, min(head, (first/blockEntries+1)*blockEntries-1)})
		}
	}
	var (
		changes = featureclient.Changes{Logged: true}
		bytes   int
		out     gate
	)
	l := &s.features.log
	err := l.getEntries.lane.each(ctx, len(ranges), func(ctx context.Context, i int, _ *result) error {
		var entries result // not the lane's buffer, since the changes refer to it
		r := ranges[i]
		if err := s.read(ctx, l.getEntries, &entries, r.stream, r.first/blockEntries, r.first, r.last); err != nil {
			return err
		}
		return out.pass(func() error {
			bytes += len(entries.data)
			if int64(entries.len()) != r.last-r.first+1 || bytes > mostBacklog {
				return errLogGap
			}
			for e := range entries.len() {
				if decodeChanges(&changes, entries.at(e)) != nil {
					return errLogGap // A later release may write records that this one does not know.
				}
			}
			return nil
		})
	})
	if errors.Is(err, errLogGap) {
		return featureclient.Changes{Logged: true, Gap: true}, nil
	}
	slices.SortStableFunc(changes.Tiles, func(a, b featureclient.ChangedTiles) int { return cmp.Compare(a.Stamp, b.Stamp) })
	return changes, err
}

var errLogGap = errors.New("the change log cannot be followed")
