package dedupclient

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/hotkey"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// DefaultRateLimit is how many queries a second one user's history may get.
const DefaultRateLimit = 200

// A Client is a [History] on a [Store].
type Client struct {
	store   Store
	limiter *hotkey.Limiter[string]
	reads   *hotkey.Merger[string, Query, *stored]
	writes  *hotkey.Merger[string, page, struct{}]
	served  *hotkey.Merger[string, Query, map[RequestKey][]byte]
	pool    sync.Pool // of *stored

	mu     sync.Mutex
	queues map[string]*queue // only users with a request under way
}

var _ History = (*Client)(nil)

// An Option configures a [Client].
type Option func(*Client)

// WithRateLimit bounds the reads and writes of one user's history, together, to
// perSecond after a burst of as many; 0 lifts the bound. Past it nothing is
// dropped: reads wait and share a result, and pages wait and share a row. A call
// that cannot wait that long fails with [pipeline.ErrOverloaded].
func WithRateLimit(perSecond int) Option {
	return func(c *Client) { c.limiter = hotkey.NewLimiter[string](float64(perSecond), perSecond) }
}

// New returns a client on store. A process should have one for each store,
// since turns and rate limits are kept by the client.
func New(store Store, opts ...Option) *Client {
	c := &Client{store: store, queues: map[string]*queue{}}
	WithRateLimit(DefaultRateLimit)(c)
	for _, opt := range opts {
		opt(c)
	}
	c.reads, c.writes = hotkey.NewMerger(c.limiter, c.read), hotkey.NewMerger(c.limiter, c.write)
	c.served = hotkey.NewMerger(c.limiter, c.findServed)
	return c
}

// Read implements [History].
func (c *Client) Read(ctx context.Context, q Query) (*Seen, error) {
	if err := q.check(c.store); err != nil {
		return nil, err
	}
	q.Now = orNow(q.Now)
	logged, err := c.readLogged(ctx, q.User, q.Now, q.Logged)
	if err != nil {
		return nil, err
	}
	if !q.readsItems() {
		return &Seen{stored: &stored{}, logged: logged}, nil
	}
	s, err := c.reads.Do(ctx, q.User, q)
	if err != nil {
		return nil, err
	}
	return &Seen{stored: s, logged: logged}, nil
}

// read answers queries for one user with the widest of their windows.
func (c *Client) read(ctx context.Context, queries []Query) (*stored, error) {
	q := queries[0]
	for _, other := range queries[1:] {
		if other.Now.Before(q.Now) {
			q.Now = other.Now
		}
		for _, kind := range Kinds() {
			*q.window(kind) = q.window(kind).union(*other.window(kind))
		}
	}
	s, ok := c.pool.Get().(*stored)
	if !ok {
		s = &stored{}
	}
	if s.pool = nil; len(queries) == 1 {
		s.pool = &c.pool
	}
	return s, hooks.Client(ctx, "history", "read", func(ctx context.Context) error { return s.load(ctx, c.store, q) })
}

type page struct {
	user   string
	at     time.Time
	ids    []pipeline.ID
	served []Row
}

// MarkSent implements [History].
func (c *Client) MarkSent(ctx context.Context, user string, at time.Time, ids []pipeline.ID) error {
	return c.markSent(ctx, page{user: user, at: orNow(at), ids: slices.Clone(ids)})
}

func (c *Client) markSent(ctx context.Context, p page) error {
	if err := checkUser(p.user); err != nil || len(p.ids)+len(p.served) == 0 {
		return err
	}
	if _, err := c.writes.Do(ctx, p.user, p); err != nil {
		return fmt.Errorf("write sent history: %w", err)
	}
	return nil
}

// write stores pages of one user in one call, and as one row unless they share an item. Caps
// count the rows that an item is in, so a page that repeats one needs a row of its own.
func (c *Client) write(ctx context.Context, pages []page) (struct{}, error) {
	var (
		rows   []Row
		merged idset.Set[pipeline.ID]
		latest time.Time
	)
	for _, p := range pages {
		rows = append(rows, p.served...)
		if slices.ContainsFunc(p.ids, merged.Contains) {
			rows = append(rows, NewRow(p.user, Sent, p.at, p.ids))
			continue
		}
		merged.Add(p.ids...)
		latest = later(latest, p.at)
	}
	if merged.Len() > 0 {
		rows = append(rows, NewRow(pages[0].user, Sent, latest, merged.IDs()))
	}
	return struct{}{}, c.append(ctx, rows)
}

func (c *Client) append(ctx context.Context, rows []Row) error {
	return hooks.Client(ctx, "history", "write", func(ctx context.Context) error { return c.store.AppendHistory(ctx, rows) })
}

// Append implements [History].
func (c *Client) Append(ctx context.Context, rows []Row) (err error) {
	var ids []pipeline.ID
	for i, row := range rows {
		if err := checkUser(row.User); err != nil {
			return fmt.Errorf("rows[%d]: %w", i, err)
		}
		if row.Time.IsZero() || !row.Kind.Valid() {
			return fmt.Errorf("%w: rows[%d] needs a time and a kind, or no read would find it", pipeline.ErrInvalid, i)
		}
		// One bad row would fail every read of its user until it expired.
		switch row.Kind {
		case Served:
			err = checkServed(row)
		case Logged:
			err = checkLogged(row)
		default:
			ids, err = Decode(ids[:0], row.Items)
		}
		if err != nil {
			return fmt.Errorf("%w: rows[%d]: %w", pipeline.ErrInvalid, i, err)
		}
	}
	if err := c.append(ctx, rows); err != nil {
		return fmt.Errorf("write history: %w", err)
	}
	return nil
}

// Erase implements [History].
func (c *Client) Erase(ctx context.Context, user string) error {
	if err := checkUser(user); err != nil {
		return err
	}
	if err := c.store.EraseHistory(ctx, user); err != nil {
		return fmt.Errorf("erase history: %w", err)
	}
	return nil
}

// Retention implements [History].
func (c *Client) Retention(kind Kind) time.Duration { return c.store.HistoryRetention(kind) }
