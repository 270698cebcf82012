package scylla

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient"
)

const (
	// fanOut is how many requests one AppendHistory has in flight.
	fanOut = 32
	// A request for one partition goes straight to its replicas. But a request costs far
	// more than a small row, so in a large append partitions share one, up to the limits
	// past which Cassandra warns: 10 partitions and 5 KiB.
	sharedPartitions, sharedBytes = 10, 4 << 10
	// Pages double in size, so that a scan reads at most about twice what its
	// reader takes. The first holds the default sent window in pages of ten.
	smallestPage, firstPage, largestPage = 16, 128, 2048

	maxUser  = math.MaxUint16 // bytes in a partition key
	maxItems = 8 << 20        // bytes in a row: half of what servers take in a mutation
)

var _ dedupclient.Store = (*Store)(nil)

// A history is the table of one kind of row.
type history struct {
	ttl                 time.Duration // 0 if someone has altered the table to keep rows for ever
	insert, scan, prune *statement
	eraser              eraser
}

func (s *Store) declareHistory(ttls map[string]time.Duration) {
	table := func(name string, read gocql.Consistency) history {
		declare := func(verb, cql string, level gocql.Consistency, hedge time.Duration, sample ...any) *statement {
			return s.declare(statement{
				what: verb + " " + name, cql: fmt.Sprintf(cql, s.cfg.qualify(name)), sample: sample,
				consistency: level, hedge: hedge, observer: s.cfg.Observer,
			})
		}
		return history{
			ttl: ttls[name],
			insert: declare("insert into", "INSERT INTO %s (user, at, tie, items) VALUES (?, ?, ?, ?) USING TTL ?",
				gocql.LocalQuorum, hedgeWrites, "u", 0, 0, nil, 0),
			scan:   declare("select from", "SELECT at, tie, items FROM %s WHERE user = ? AND at >= ?", read, hedgeReads, "u", 0),
			prune:  declare("delete from", "DELETE FROM %s WHERE user = ? AND at >= ? AND at < ?", gocql.LocalQuorum, hedgeWrites, "u", 0, 0),
			eraser: s.declareEraser(name, nil, "user = ?", []any{"u"}, []string{"at", "tie"}, "items"),
		}
	}
	s.histories = map[dedupclient.Kind]history{}
	for _, kind := range dedupclient.StoredKinds() {
		read := gocql.LocalQuorum
		if kind == dedupclient.Viewed && s.cfg.ViewedFromLocalRack {
			read = gocql.LocalOne
		}
		s.histories[kind] = table(kind.String(), read)
	}
}

// checkKey refuses what the server would, since a refusal from there counts against
// the breaker.
func checkKey(user string, kind dedupclient.Kind) error {
	if user == "" || len(user) > maxUser || !utf8.ValidString(user) {
		return invalid("a user must be 1 to %d bytes of UTF-8", maxUser)
	}
	if !kind.Valid() {
		return invalid("there is no history of %s", kind)
	}
	return nil
}

// HistoryRetention implements [dedupclient.Store]. It is the TTL that the table had
// when the store was opened.
func (s *Store) HistoryRetention(kind dedupclient.Kind) time.Duration { return s.histories[kind].ttl }

// AppendHistory implements [dedupclient.Store]. A row lives for the retention from
// its own time, so one that is older is not stored. If the call fails, some rows
// may be stored; it is safe to repeat.
func (s *Store) AppendHistory(ctx context.Context, rows []dedupclient.Row) error {
	for i, row := range rows {
		if err := checkKey(row.User, row.Kind); err != nil {
			return fmt.Errorf("rows[%d]: %w", i, err)
		}
		if len(row.Items) > maxItems {
			return invalid("rows[%d] has %d bytes, over the limit of %d", i, len(row.Items), maxItems)
		}
	}
	now := s.Now()
	all, dated := s.inserts(rows, now), s.writeTime(rows, now)
	if len(all) == 1 {
		return s.writeAll(ctx, all[0].st, dated, all[0].rows)
	}
	if len(all) > 1 && isPageWithServed(rows) {
		return s.writePage(ctx, now, rows, all)
	}
	return s.writeEach(ctx, all, dated)
}

// writeEach writes mutations of history, several at a time.
func (s *Store) writeEach(ctx context.Context, all []mutation, dated time.Time) error {
	g, group := errgroup.WithContext(ctx)
	g.SetLimit(fanOut)
	for _, m := range all {
		if group.Err() != nil {
			break
		}
		g.Go(func() error { return s.writeAll(group, m.st, dated, m.rows) })
	}
	return cmp.Or(g.Wait(), ctx.Err()) // so that skipping rows is never a success
}

// writeTime returns the timestamp of a write. Pages are logged some time after they are served, so
// their write is dated when the earliest was served. An erasure that came between then hides them,
// whichever replica made it.
func (s *Store) writeTime(rows []dedupclient.Row, now time.Time) time.Time {
	earliest := now
	for _, row := range rows {
		if row.Kind != dedupclient.Logged {
			return now
		}
		if served := s.clock.at(row.Time); served.Before(earliest) {
			earliest = served
		}
	}
	return earliest
}

// isPageWithServed reports whether rows are only sent and served rows of one user.
func isPageWithServed(rows []dedupclient.Row) bool {
	return !slices.ContainsFunc(rows, func(row dedupclient.Row) bool {
		return row.User != rows[0].User || row.Kind != dedupclient.Sent && row.Kind != dedupclient.Served
	})
}

// writePage stores the inserts of one user's sent and served rows, so that no retry finds a
// page that was not marked as sent. They share a partition key, so they go in one batch. If
// that is more than some servers take for two tables, the sent rows go first.
func (s *Store) writePage(ctx context.Context, now time.Time, rows []dedupclient.Row, inserts []mutation) error {
	const overhead, largestBatch = 64, 40 << 10
	size := 0
	for _, row := range rows {
		size += overhead + len(row.User) + len(row.Items)
	}
	if size <= largestBatch {
		return s.writeBatch(ctx, now, inserts...)
	}
	for _, m := range inserts {
		if err := s.writeAll(ctx, m.st, now, m.rows); err != nil {
			return err
		}
	}
	return nil
}

// inserts gathers the rows that have not expired into requests.
func (s *Store) inserts(rows []dedupclient.Row, now time.Time) []mutation {
	partition := func(a, b dedupclient.Row) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.User, b.User))
	}
	var (
		b          batches
		last       dedupclient.Row
		partitions int // in the last request
	)
	most := min((len(rows)+fanOut-1)/fanOut, sharedPartitions)
	rows = slices.Clone(rows)
	slices.SortFunc(rows, partition)
	for _, row := range rows {
		h := s.histories[row.Kind]
		left := h.ttl
		if h.ttl > 0 {
			if left -= max(now.Sub(row.Time), 0); left <= 0 {
				continue
			}
		}
		if partition(last, row) != 0 {
			partitions++
		}
		size := len(row.User) + len(row.Items)
		joins := row.Kind == last.Kind && (partitions == 1 || partitions <= most && b.size+size <= sharedBytes)
		if !joins {
			partitions = 1
		}
		// A speculative attempt may outlive this call, and the caller owns Items.
		items := append([]byte{}, row.Items...)
		b.st = h.insert
		b.add(joins, size, row.User, row.Time.UnixMilli(), int64(row.Tie), items, roundUp(left, time.Second))
		last = row
	}
	return b.mutations
}

// ScanHistory implements [dedupclient.Store].
func (s *Store) ScanHistory(ctx context.Context, user string, kind dedupclient.Kind, since time.Time, limit int, yield func(dedupclient.Row) bool) error {
	if err := checkKey(user, kind); err != nil {
		return err
	}
	h := s.histories[kind]
	// Expired rows all lie past this bound, so the server never steps over one.
	if oldest := s.Now().Add(-h.ttl); h.ttl > 0 && since.Before(oldest) {
		since = oldest
	}
	values := []any{user, since.UnixMilli()}
	first := firstPage
	if kind == dedupclient.Intrigued || kind == dedupclient.Ignored {
		first = largestPage // a row is one item as a rule, so the reader does take limit rows
	}
	var p page
	for size := min(max(limit, smallestPage), first); ; size = min(2*size, largestPage) {
		if err := s.do(ctx, h.scan, values, func(q *gocql.Query) error { return p.read(q.PageSize(size)) }); err != nil {
			return err
		}
		for _, row := range p.rows {
			if row.User, row.Kind = user, kind; !yield(row) {
				return nil
			}
		}
		if len(p.next) == 0 {
			return nil
		}
	}
}

// A page is part of a scan. It is read whole before any row is passed on, so that a
// retry repeats no row.
type page struct {
	rows  []dedupclient.Row
	items []byte // of all the rows
	next  []byte // where the scan goes on; empty at its end
}

func (p *page) read(q *gocql.Query) error {
	iter := q.PageState(p.next).Iter() // which also keeps the driver from reading ahead
	p.rows, p.items = p.rows[:0], p.items[:0]
	var (
		at, tie int64
		items   []byte
	)
	for columns := []any{&at, &tie, &items}; iter.Scan(columns...); {
		start := len(p.items)
		p.items = append(p.items, items...)
		p.rows = append(p.rows, dedupclient.Row{Time: time.UnixMilli(at).UTC(), Tie: uint64(tie), Items: p.items[start:len(p.items):len(p.items)]})
	}
	next := append([]byte{}, iter.PageState()...)
	if err := iter.Close(); err != nil {
		return err
	}
	p.next = next
	return nil
}

// EraseHistory implements [dedupclient.Store]. It takes at least 100 ms: stores' readings
// of the cluster's clock differ a little, and a pause on each side of the deletion
// puts it after every earlier write and before every later one.
func (s *Store) EraseHistory(ctx context.Context, user string) error {
	if err := checkKey(user, dedupclient.Sent); err != nil {
		return err
	}
	if err := pause(ctx, clockSkew); err != nil {
		return err
	}
	now := s.Now()
	for _, h := range s.histories {
		if err := s.erase(ctx, h.eraser, now, user); err != nil {
			return err
		}
	}
	return pause(ctx, clockSkew-s.Now().Sub(now))
}
