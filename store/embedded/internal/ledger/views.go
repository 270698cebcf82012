package ledger

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// A user's views, and each kind of signal, are stored under one key for each period of
// 2^periodBits milliseconds, which is about six days. So a month of history is five or six
// values, however many views it holds.
const periodBits = 29

func periodOf(millis int64) int64 { return millis >> periodBits }

func viewsKey(dst []byte, kind dedupclient.Kind, user string, period int64) []byte {
	return keys.Uint(keys.UserHistory(dst, keys.Views, kind, user), keys.Descending(period))
}

func periodStart(viewsKey []byte) int64 {
	return keys.FromDescending(keys.Tail(viewsKey, 1)) << periodBits
}

// takes reports whether a record goes into one of its user's histories.
func (h *historyPlan) takes(kind dedupclient.Kind, r *record) bool {
	switch kind {
	case dedupclient.Viewed:
		return r.matches(&h.Viewed)
	case dedupclient.Intrigued:
		return len(h.Intrigued.Actions) > 0 && r.matches(&h.Intrigued)
	case dedupclient.Ignored:
		return len(h.Ignored.Actions) > 0 && r.matches(&h.Ignored)
	}
	return false
}

// remember adds a record to its user's histories. The caller holds the mutex.
func (s *state) remember(r *record) {
	for kind := dedupclient.Viewed; kind <= dedupclient.Ignored; kind++ {
		if s.History.takes(kind, r) {
			c := s.pending.userOf(r)
			c.views[kind] = append(c.views[kind], visit{r.millis, r.item})
			s.pending.bytes += 24
		}
	}
}

// storeViews appends a user's pending views to their periods. It builds values in buffer, and
// returns that for the next call.
func storeViews(b *kv.Batch, user string, c *userChange, buffer []byte) []byte {
	for kind, views := range c.views {
		if !slices.IsSortedFunc(views, byTime) {
			views = slices.SortedStableFunc(slices.Values(views), byTime) // Readers may be using the original.
		}
		for len(views) > 0 {
			period, n := periodOf(views[0].millis), 1
			for n < len(views) && periodOf(views[n].millis) == period {
				n++
			}
			buffer = appendVisits(buffer[:0], period<<periodBits, views[:n])
			b.Append(viewsKey(b.Key, dedupclient.Kind(kind), user, period), buffer)
			views = views[n:]
		}
	}
	return buffer
}

func byTime(a, b visit) int { return cmp.Compare(a.millis, b.millis) }

// shareViews sends the history rows of records to a shared history, if there is one.
func (s *state) shareViews(ctx context.Context, history ingest.History, records []record, items *itemEdit) error {
	if history == nil {
		return nil
	}
	type owner struct {
		user string
		kind dedupclient.Kind
	}
	views := make(map[owner][]dedupclient.View, len(records))
	for i := range records {
		r := &records[i]
		for kind := dedupclient.Viewed; kind <= dedupclient.Ignored && !r.erased; kind++ {
			if key := (owner{r.user, kind}); s.History.takes(kind, r) {
				views[key] = append(views[key], dedupclient.View{ID: items.idOf(r.item), Millis: r.millis})
			}
		}
	}
	rows := make([]dedupclient.Row, 0, len(views))
	for key, own := range views {
		slices.SortFunc(own, func(a, b dedupclient.View) int { return cmp.Compare(b.Millis, a.Millis) })
		rows = dedupclient.AppendRows(rows, key.user, key.kind, own)
	}
	if len(rows) == 0 {
		return nil
	}
	return history.Append(ctx, rows)
}

// A viewReader reads one of a user's histories, latest first, a few periods at a time.
type viewReader struct {
	state *state
	user  string
	kind  dedupclient.Kind
	since int64
	// Views from before on have been read. Each read takes periods until it has enough bytes.
	before int64
	enough int

	unread []dedupclient.View

	// These keep their memory from one use to the next.
	views  []dedupclient.View
	stored []byte
	parts  []storedPeriod
}

type storedPeriod struct {
	start    int64
	from, to int // in stored
}

func (l *Ledger) newViewReader(user string, kind dedupclient.Kind, since time.Time, limit int) *viewReader {
	r, ok := l.viewReaders.Get().(*viewReader)
	if !ok {
		r = &viewReader{}
	}
	r.state, r.user, r.kind, r.since, r.unread = l.current.Load(), user, kind, since.UnixMilli(), nil
	r.before, r.enough = math.MaxInt64, 8*min(max(limit, 128), dedupclient.MaxItems)
	if kind < dedupclient.Viewed || kind > dedupclient.Ignored {
		r.before = r.since // Only views and signals come from events.
	}
	return r
}

// yieldFrom passes on the unread views from a time on, and reports whether yield wants more.
func (r *viewReader) yieldFrom(ctx context.Context, millis int64, yield func(dedupclient.Row) bool) (more bool, err error) {
	for {
		n := len(r.unread)
		if n > 0 && r.unread[n-1].Millis < millis {
			n = slices.IndexFunc(r.unread, func(v dedupclient.View) bool { return v.Millis < millis })
		}
		views := r.unread[:n]
		r.unread = r.unread[n:]
		if n > 0 && !yield(dedupclient.Row{User: r.user, Kind: r.kind, Time: time.UnixMilli(views[0].Millis).UTC(), Views: views}) {
			return false, nil
		}
		if len(r.unread) > 0 || r.before <= max(millis, r.since) {
			return true, nil
		}
		if err := r.readOn(ctx); err != nil {
			return false, fmt.Errorf("%s history of user %q: %w", r.kind, r.user, err)
		}
	}
}

// A longHistory is the latest stored views of a user who has many, decoded and in the order that
// they were stored. It holds until the next checkpoint, and nobody changes it.
type longHistory struct {
	views      []dedupclient.View
	from       int64 // It has all the views from this time on.
	checkpoint uint64
}

type historyKey struct {
	user string
	kind dedupclient.Kind
}

// longHistoryViews is the length from which a history is worth caching.
const longHistoryViews = 1000

// readOn fills unread with the next periods.
func (r *viewReader) readOn(ctx context.Context) error {
	var (
		s, key = r.state, historyKey{r.user, r.kind}
		first  = r.before == math.MaxInt64
		stored longHistory
		fresh  []visit
		ids    []pipeline.ID
	)
	// Pending views and the catalogue's ids only grow, so what is there now can be used after
	// the mutex is released.
	takePending := func(p *pending) {
		if c := p.users[r.user]; c != nil {
			fresh = c.views[r.kind]
		}
		ids, stored.checkpoint, first = s.items.index.IDs(), s.Number, first && p == s.pending
	}
	s.locked(func() {
		if cached := s.histories.get(key); first && cached != nil && cached.checkpoint == s.Number {
			stored = *cached
			takePending(s.pending)
		}
	})

	if r.views = append(r.views[:0], stored.views...); stored.views == nil {
		err := s.read(ctx, func(v kv.View) (err error) {
			stored.from, err = r.fetch(v)
			return err
		}, func(p *pending) error {
			takePending(p)
			return nil
		})
		for i := len(r.parts) - 1; i >= 0 && err == nil; i-- {
			r.views, err = decodeViews(r.views, r.stored[r.parts[i].from:r.parts[i].to], r.parts[i].start, ids)
		}
		if err != nil {
			return err
		}
		if first && len(r.views) >= longHistoryViews {
			stored.views, key.user = slices.Clone(r.views), strings.Clone(r.user)
			s.locked(func() { s.histories.put(key, new(stored), entryOverhead+16*len(stored.views)) })
		}
	}
	for _, v := range fresh {
		r.views = append(r.views, dedupclient.View{ID: ids[v.item], Millis: v.millis})
	}
	from := max(stored.from, r.since)
	r.unread, r.before = latestFirst(r.views, from, r.before), from
	return nil
}

// fetch copies the next stored periods, latest first, and returns the time from which that is
// all of the views.
func (r *viewReader) fetch(v kv.View) (from int64, err error) {
	from, r.stored, r.parts = r.since, r.stored[:0], r.parts[:0]
	first := viewsKey(nil, r.kind, r.user, periodOf(r.before-1))
	err = v.Scan(first[:len(first)-8], first, func(key, value []byte) (bool, error) {
		start := periodStart(key)
		if periodOf(start) < periodOf(r.since) {
			return false, nil
		}
		r.parts = append(r.parts, storedPeriod{start, len(r.stored), len(r.stored) + len(value)})
		if r.stored = append(r.stored, value...); len(r.stored) >= r.enough {
			from = start
			return false, nil
		}
		return true, nil
	})
	return from, err
}

// decodeViews is decodeVisits straight into views, given the ids of the items.
func decodeViews(dst []dedupclient.View, value []byte, from int64, ids []pipeline.ID) ([]dedupclient.View, error) {
	in := wire.NewReader(value)
	for in.More() {
		first, millis, n := len(dst), from, in.Count()
		dst = slices.Grow(dst, n)[:first+n]
		run := dst[first:]
		for i := range run {
			item := in.Uvarint()
			millis += in.Varint()
			run[i] = dedupclient.View{ID: pipeline.ID(item), Millis: millis}
		}
		// In a loop of their own, these look-ups wait for memory together.
		for i, v := range run {
			if uint64(v.ID) >= uint64(len(ids)) {
				return nil, wire.ErrCorrupt
			}
			run[i].ID = ids[v.ID]
		}
	}
	return dst, in.Err()
}

// latestFirst sorts views in place, and returns those from one time up to, but not including, another.
func latestFirst(views []dedupclient.View, from, before int64) []dedupclient.View {
	slices.Reverse(views) // As a rule they were stored in order.
	for i := 1; i < len(views); i++ {
		if views[i].Millis > views[i-1].Millis {
			slices.SortFunc(views, func(a, b dedupclient.View) int { return cmp.Compare(b.Millis, a.Millis) })
			break
		}
	}
	earlierThan := func(millis int64) int {
		return sort.Search(len(views), func(i int) bool { return views[i].Millis < millis })
	}
	return views[earlierThan(before):earlierThan(from)]
}
