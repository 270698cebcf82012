// Package featureclient reads the features of items and users, a batch at a time,
// and the lists that retrieval starts from.
//
// Call [New] with a store and a [Schema], such as [DefaultSchema]. Give the client to
// stages such as stages.Fetch and stages.Trending, or call [Client.Read].
//
// # Guarantees
//
// Counts are exact. A counter with no events is 0; a value that the store cannot
// know, or that could not be read, is missing and never 0.
//
// What is written through a [Client], or by an ingest.Writer that was given it,
// shows in its very next read. What another process writes shows within
// [WithStaleness].
//
// A Client is safe for concurrent use. Requests that miss the same id share one
// read of the store, which no caller's cancellation stops. Its goroutines end by
// themselves, so it needs no closing. It holds no clock: callers pass the time.
package featureclient

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/hotkey"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
)

// The defaults of a client's options.
const (
	defaultStaleness     = 10 * time.Second
	defaultCacheSize     = 256 << 20
	defaultListCacheSize = 64 << 20
	defaultRateLimit     = 200
)

// A Client reads features from a [Store]. It caches, so a program should have one
// Client for a store, and get any other from [Client.WithSchema].
type Client struct {
	*connection

	schema Schema
	catalog
	families
	views     *lru.Cache[string, *view]
	copyViews map[string]*copyViews // by entity
	// listKeys has what the manifest calls each of the schema's lists by attribute.
	listKeys map[listChoice]string
	// numbers holds the undeclared attributes that pipelines read as numbers, by attr.Key.
	numbers sync.Map
}

// A connection is the part of a [Client] that does not depend on its schema.
type connection struct {
	store       Store
	familyStore FamilyStore

	live      LiveStore // the store, if it is one
	exclusive bool      // no other process writes the store
	staleness time.Duration
	started   time.Time
	follower  *follower // nil unless the store has a log
	limiter   *hotkey.Limiter[uint64]

	rows *rowCache
	// loads and copyLoads each bound the loads under way. They are apart because one of finished
	// rows waits for those of its copies.
	loads, copyLoads chan struct{}
	lookups          sync.Pool
	lists            *listCache
	names            *lru.Cache[pipeline.ID, string]
	// elements holds the texts in the list attributes that were read lately.
	elements *lru.Cache[pipeline.ID, string]
	flights  singleflight.Group
	// manifest is replaced, not emptied, when it goes stale, so that a load which
	// began earlier cannot put its result in.
	manifest atomic.Pointer[manifestSlot]
	// lastManifest is the last that was loaded, which the next is compared with.
	lastManifest atomic.Pointer[manifest.Manifest]

	// schedule says when items may be served, and lastSchedule has the shards that its next
	// load need not read again.
	schedule     atomic.Pointer[scheduleSlot]
	lastSchedule atomic.Pointer[schedule.Snapshot]

	stats       cacheMeter
	familyMeter familyMeter
}

type cacheMeter struct{ hits, misses, loaded, failed atomic.Int64 }

// metered returns meter, or for a dry run one that nobody reads.
func metered[T any](ctx context.Context, meter *T) *T {
	if hooks.Muted(ctx) {
		return new(T)
	}
	return meter
}

// An Option configures a [Client].
type Option func(*Client)

// WithStaleness bounds how old a cached value or list can be, where another process may
// have changed it. What is in use is kept fresh in the background: by following the log of a
// [LoggedStore], or else by reading it again. The default is 10 seconds.
func WithStaleness(d time.Duration) Option { return func(c *Client) { c.staleness = d } }

// WithCacheSize bounds the memory of cached values, in bytes. The default is 256 MiB.
func WithCacheSize(bytes int) Option { return func(c *Client) { c.rows.limit = bytes } }

// WithListCacheSize bounds the memory of cached lists, in bytes. The default is 64 MiB.
func WithListCacheSize(bytes int) Option { return func(c *Client) { c.lists.limit = bytes } }

// WithRateLimit bounds the reads of one entity from a shared store to perSecond, after a
// burst of as many; 0 lifts the bound. Reads past it wait, and share a result. The
// default is 200.
func WithRateLimit(perSecond int) Option {
	return func(c *Client) { c.limiter = hotkey.NewLimiter[uint64](float64(perSecond), perSecond) }
}

// New returns a client for the features that schema declares.
func New(store Store, schema Schema, opts ...Option) (*Client, error) {
	c := &Client{connection: &connection{
		store: store, started: time.Now(),
		rows: newRowCache(), lists: newListCache(defaultListCacheSize),
		loads: make(chan struct{}, maxLoads), copyLoads: make(chan struct{}, maxLoads),
	}}
	// New fails only for a size below 1.
	c.names, _ = lru.New[pipeline.ID, string](cachedNames)
	c.elements, _ = lru.New[pipeline.ID, string](cachedNames)
	c.live, _ = store.(LiveStore)
	if s, ok := store.(exclusiveStore); ok {
		c.exclusive = s.Exclusive()
	}
	for _, opt := range append([]Option{WithStaleness(defaultStaleness), WithCacheSize(defaultCacheSize), WithRateLimit(defaultRateLimit)}, opts...) {
		opt(c)
	}
	if c.staleness < 0 || c.rows.limit < 0 {
		return nil, fmt.Errorf("%w: neither the staleness nor the cache's size may be negative", pipeline.ErrInvalid)
	}
	if c.familyStore == nil {
		c.familyStore, _ = store.(FamilyStore)
	}
	c.follower = newFollower(c.connection)
	c.manifest.Store(&manifestSlot{})
	c.schedule.Store(&scheduleSlot{})
	return c.WithSchema(schema)
}

// WithSchema returns a client of the same store for another schema. The two share their
// caches, options and statistics, so what is written through either shows at once in both.
func (c *Client) WithSchema(schema Schema) (*Client, error) {
	if err := schema.Validate(); err != nil {
		return nil, err
	}
	schema = schema.filled()
	next := &Client{connection: c.connection, schema: schema, catalog: newCatalog(schema)}
	next.views, _ = lru.New[string, *view](maxViews) // It fails only for a size below 1.
	next.listKeys, next.copyViews = next.manifestKeys(), next.newCopyViews()
	if err := next.openFamilies(); err != nil {
		return nil, err
	}
	return next, nil
}

// Schema returns a copy of the client's schema, with its defaults filled in.
func (c *Client) Schema() Schema { return c.schema.filled() }

// Stats counts what a client has done since it was made, in ids. Dry runs are left out.
type Stats struct {
	// Hits had a finished row in the cache, and Misses did not.
	Hits, Misses int64
	// Loaded were read from the store, for misses or to refresh them. On a [LoggedStore], an
	// id's tiles and its attributes count apart. Failed are the misses that got no answer.
	Loaded, Failed int64
	// Rows and Bytes are what the cache holds now.
	Rows, Bytes int
}

// Stats returns the client's counts.
func (c *Client) Stats() Stats {
	s := Stats{Hits: c.stats.hits.Load(), Misses: c.stats.misses.Load(), Loaded: c.stats.loaded.Load(), Failed: c.stats.failed.Load()}
	s.Rows, s.Bytes = c.rows.size()
	return s
}

// age is real time, for staleness, whatever times the callers read at.
func (c *connection) age() time.Duration { return time.Since(c.started) }

// Wrote tells the client of an update that reached its store some other way. An
// ingest.Writer calls it unasked.
func (c *Client) Wrote(u Update) {
	for name := range u.Lists {
		c.Invalidate(name)
	}
	for _, t := range u.Tiles {
		c.Forget(t.Entity, []pipeline.ID{t.ID})
	}
	for _, a := range u.Attributes {
		c.Forget(a.Entity, []pipeline.ID{a.ID})
	}
}

// Invalidate forgets the named lists, or with no names everything cached.
func (c *Client) Invalidate(names ...string) {
	if len(names) == 0 || slices.Contains(names, manifest.Name) {
		c.manifest.Store(&manifestSlot{})
	}
	if len(names) == 0 || slices.Contains(names, schedule.HeadName) {
		c.schedule.Store(&scheduleSlot{})
	}
	if len(names) == 0 {
		c.rows.forgetAll()
	}
	c.lists.forget(names)
}

func (c *connection) forgetRowsAndLists() {
	c.rows.forgetAll()
	c.lists.forget(nil)
}

// ForgetLists drops what is cached of the lists that events change. A client of a [LiveStore]
// caches none of them.
func (c *Client) ForgetLists() {
	if c.live == nil {
		c.lists.forget(nil)
	}
}

// Forget drops what is cached of some ids of an entity, after a write.
func (c *Client) Forget(entity string, ids []pipeline.ID) {
	entityID := xxhash.Sum64String(entity)
	for _, id := range ids {
		c.rows.forget(keyOf(entityID, id))
	}
}
