package featureclient

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/pipeline"
)

type manifestSlot struct {
	held *manifest.Manifest // nil until loaded
	lease
}

// describe returns the store's manifest.
func (c *Client) describe(ctx context.Context) (*manifest.Manifest, error) {
	slot := c.manifest.Load()
	usable, renew := slot.check(c.age())
	if !usable || slot.held == nil {
		return c.loadManifest(ctx, slot)
	}
	if renew {
		// After a failure the lease runs out, and the next caller hears why.
		behind(ctx, func(ctx context.Context) (err error) {
			_, err = c.loadManifest(ctx, slot)
			return err
		})
	}
	return slot.held, nil
}

// behind does work in the background, for later callers. Nobody hears of its failure.
func behind(ctx context.Context, work func(context.Context) error) {
	go func() {
		_, _ = detached(ctx, func(ctx context.Context) (any, error) { return nil, work(ctx) })()
	}()
}

// detached returns work as a function that many callers can share. It has a timeout of its own
// in place of the end of ctx, and a panic in it is an error, since it runs on its own goroutine.
func detached(ctx context.Context, work func(context.Context) (any, error)) func() (any, error) {
	return func() (_ any, err error) {
		defer pipeline.Recover(&err)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
		defer cancel()
		return work(ctx)
	}
}

// loadManifest reads the manifest, and caches it unless slot has been replaced meanwhile.
func (c *Client) loadManifest(ctx context.Context, slot *manifestSlot) (*manifest.Manifest, error) {
	began := c.age()
	m, err := manifest.Load(ctx, c.store)
	if err != nil {
		return nil, err
	}
	if last := c.lastManifest.Load(); last != nil && !sameCounters(last, m) {
		// A manifest vouches for the tiles that were written before it.
		if err := c.follower.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	next := &manifestSlot{held: m}
	c.grant(&next.lease, began)
	if c.manifest.CompareAndSwap(slot, next) {
		// Rows that were cached while a counter was missing must not outlast its build.
		if last := c.lastManifest.Swap(m); last != nil && !sameCounters(last, m) {
			c.rows.forgetWhere(func(r *row) bool { return r.view.holds == finishedRows })
		}
	}
	return m, nil
}

// A lease is how long a cached list or manifest may be used.
type lease struct {
	refresh, expires time.Duration // 0 for ever
	renewing         atomic.Bool
}

func (c *connection) grant(l *lease, began time.Duration) {
	if !c.exclusive {
		l.refresh, l.expires = began+c.staleness*3/4, max(began+c.staleness, 1)
	}
}

// check tells one caller to renew the lease before it ends, while the rest go on.
func (l *lease) check(now time.Duration) (usable, renew bool) {
	if l.expires == 0 || now < l.refresh {
		return true, false
	}
	return now < l.expires, !l.renewing.Swap(true)
}
