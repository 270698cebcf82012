package featureclient

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/internal/manifest"
)

type manifestSlot struct {
	held *manifest.Manifest // nil until loaded
	lease
}

// describe returns the store's manifest.
func (c *Client) describe(ctx context.Context) (*manifest.Manifest, error) {
	slot := c.manifest.Load()
	usable, renew := slot.check(c.age())
	if usable = usable && slot.held != nil; usable && !renew {
		return slot.held, nil
	}
	began := c.age()
	m, err := manifest.Load(ctx, c.store)
	if err != nil && usable {
		return slot.held, nil
	}
	if err != nil {
		return nil, err
	}
	next := &manifestSlot{held: m}
	c.grant(&next.lease, began)
	if c.manifest.CompareAndSwap(slot, next) {
		// Rows that were cached while a counter was missing must not outlast its build.
		if last := c.lastManifest.Swap(m); last != nil && !sameCounters(last, m) {
			c.rows.forgetAll()
		}
	}
	return m, nil
}

// A lease is how long a cached list or manifest may be used.
type lease struct {
	refresh, expires time.Duration // 0 for ever
	renewing         atomic.Bool
}

func (c *Client) grant(l *lease, began time.Duration) {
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
