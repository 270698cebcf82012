package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	syncWorkers = 4
	syncTimeout = 10 * time.Second // for one user
	// A sync gives up after so many users fail, since the fault is then not theirs.
	maxFailures = 20
	// A document is only a copy, so one that nobody has written for this long is deleted.
	documentLife = 24 * time.Hour
	sweepEvery   = time.Hour
)

// A PoolsConfig says where users' pools are kept in the engine. Index is required.
type PoolsConfig struct {
	// Index holds a document for each user, and nothing else. Sync creates it.
	Index string
	// MaxTerms is the most ids in one list: the searched index's max_terms_count, by
	// default 65,536. A larger pool is split.
	MaxTerms int
	// ActiveFor is how long after a request a user's document is kept fresh. The default is 30 minutes.
	ActiveFor time.Duration
	// MaxUsers (10,000) bounds the active users, and MaxItems (8 million, at 8 bytes each)
	// the ids that are remembered for them. The least recent users give way.
	MaxUsers, MaxItems int
}

// Pools keeps a copy of each active user's pools in the engine, for a [Source] to look up
// in place of sending them. No page depends on the copy being fresh, or there at all, so
// replicas may share an index with no coordination.
type Pools struct {
	client  *Client
	history dedupclient.History
	names   pipeline.Namer
	config  PoolsConfig

	mu     sync.Mutex
	active *simplelru.LRU[string, *activity]
	items  int // in the snapshots of active
	swept  time.Time
}

type activity struct {
	last   time.Time
	rules  dedupclient.IntentRules // of the last request, and so of the user's arm
	stored *snapshot               // nil if not known
}

// NewPools returns pools that are read from history. names gives the text of hashed item
// ids; a featureclient.Client does. Call [Pools.Sync] every minute or so.
func NewPools(client *Client, history dedupclient.History, names pipeline.Namer, c PoolsConfig) (*Pools, error) {
	c.MaxTerms, c.ActiveFor = cmp.Or(c.MaxTerms, 65_536), cmp.Or(c.ActiveFor, 30*time.Minute)
	c.MaxUsers, c.MaxItems = cmp.Or(c.MaxUsers, 10_000), cmp.Or(c.MaxItems, 8_000_000)
	switch {
	case c.Index == "":
		return nil, errors.New("the pools need an index of their own")
	case min(c.MaxTerms, c.MaxUsers, c.MaxItems) < 0 || c.ActiveFor < 0:
		return nil, errors.New("a limit of the pools is negative")
	}
	p := &Pools{client: client, history: history, names: names, config: c}
	var err error
	p.active, err = simplelru.NewLRU(c.MaxUsers, func(_ string, a *activity) { p.items -= a.stored.size() })
	return p, err
}

// visit marks the user as active, and returns what the user's document is known to hold.
func (p *Pools) visit(req *pipeline.Request, intent *dedupclient.Intent) *snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	a, ok := p.active.Peek(req.User)
	if !ok {
		a = &activity{}
	}
	if !req.DryRun { // which must lead to no write
		a.last, a.rules = req.Now, intent.Rules()
		p.active.Add(req.User, a)
	}
	return a.stored
}

// remember notes what an active user's document holds; nil is that it is not known.
func (p *Pools) remember(user string, stored *snapshot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a, ok := p.active.Peek(user); ok {
		p.items += stored.size() - a.stored.size()
		a.stored = stored
	}
	for p.items > p.config.MaxItems {
		p.active.RemoveOldest()
	}
}

// due drops the users who have gone idle and returns the rest, and whether it is time to sweep.
func (p *Pools) due(now time.Time) (users map[string]activity, sweep bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	users = map[string]activity{}
	for _, user := range p.active.Keys() {
		if a, _ := p.active.Peek(user); now.Sub(a.last) > p.config.ActiveFor {
			p.active.Remove(user)
		} else {
			users[user] = *a
		}
	}
	if len(users) == 0 && p.swept.IsZero() { // a process that has served nobody leaves the engine alone
		return nil, false
	}
	if sweep = now.Sub(p.swept) >= sweepEvery; sweep {
		p.swept = now
	}
	return users, sweep
}

// Sync reads the pools of each active user as of now, and writes the documents that new
// signals or expiry have outdated. Once an hour it deletes those that are a day old.
func (p *Pools) Sync(ctx context.Context, now time.Time) error {
	users, sweep := p.due(now)
	if len(users) == 0 && !sweep {
		return nil
	}
	if err := within(ctx, p.ensureIndex); err != nil {
		return fmt.Errorf("syncing %s: %w", p.config.Index, err)
	}
	failures := make(chan error, maxFailures+syncWorkers+1)
	var workers errgroup.Group
	workers.SetLimit(syncWorkers)
	for user, a := range users {
		if len(failures) >= maxFailures {
			break
		}
		workers.Go(func() error {
			err := within(ctx, func(ctx context.Context) error { return p.syncUser(ctx, user, a, now) })
			if err != nil {
				failures <- err
			}
			return err
		})
	}
	err := workers.Wait()
	if sweep {
		err = errors.Join(err, within(ctx, func(ctx context.Context) error {
			old := object{"query": object{"range": object{"written": object{"lt": now.Add(-documentLife).UnixMilli()}}}}
			return p.client.Do(ctx, http.MethodPost, p.indexPath()+"/_delete_by_query?conflicts=proceed", old, nil)
		}))
	}
	if err != nil {
		return fmt.Errorf("syncing %s: %w", p.config.Index, err)
	}
	return nil
}

// within runs a step of a sync, which may neither hang nor end the process.
func within(ctx context.Context, step func(context.Context) error) (err error) {
	defer pipeline.Recover(&err)
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return step(ctx)
}

func (p *Pools) syncUser(ctx context.Context, user string, a activity, now time.Time) error {
	intent, err := dedupclient.ReadIntent(ctx, p.history, user, now, a.rules)
	if err == nil && a.stored == nil {
		a.stored, err = p.load(ctx, user)
	}
	if err != nil {
		return err
	}
	if _, n := a.stored.difference(intent); n == 0 {
		return nil
	}
	doc, err := p.newDocument(ctx, intent)
	if err != nil {
		return err
	}
	if doc.Written = now.UnixMilli(); len(doc.Lists) == 0 {
		err = p.deleteDocument(ctx, user)
	} else {
		err = p.client.Do(ctx, http.MethodPut, p.documentPath(user), doc, nil)
	}
	if err != nil {
		p.remember(user, nil) // the write may have taken effect
		return err
	}
	p.remember(user, doc.snapshot())
	return nil
}

// Erase deletes a user's document. Erase the user's history first: a sync that is under way
// may write the document again, and the next one then deletes it.
func (p *Pools) Erase(ctx context.Context, user string) error {
	p.remember(user, nil)
	if err := within(ctx, func(ctx context.Context) error { return p.deleteDocument(ctx, user) }); err != nil {
		return fmt.Errorf("erasing a user's pools from %s: %w", p.config.Index, err)
	}
	return nil
}
