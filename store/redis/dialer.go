package redis

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// A dialer makes the driver's connections, and can end them so that the driver dials again.
type dialer struct {
	mu     sync.Mutex
	open   map[*connection]bool
	hungUp time.Time
}

func newDialer() *dialer { return &dialer{open: map[*connection]bool{}} }

type connection struct {
	net.Conn
	dialer *dialer
}

func (d *dialer) dial(ctx context.Context, addr string, plain *net.Dialer, secure *tls.Config) (net.Conn, error) {
	dial := plain.DialContext
	if secure != nil {
		dial = (&tls.Dialer{NetDialer: plain, Config: secure}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &connection{conn, d}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[c] = true
	return c, nil
}

func (c *connection) Close() error {
	c.dialer.mu.Lock()
	delete(c.dialer.open, c)
	c.dialer.mu.Unlock()
	return c.Conn.Close()
}

// hangUp ends every connection, unless it has just done so. The driver repeats the commands that
// were under way, but only twice.
func (d *dialer) hangUp() {
	var all []*connection
	d.mu.Lock()
	if time.Since(d.hungUp) >= reconnectInterval {
		all, d.hungUp = slices.Collect(maps.Keys(d.open)), time.Now()
	}
	d.mu.Unlock()
	for _, c := range all {
		_ = c.Close() // It is of no more use either way.
	}
}
