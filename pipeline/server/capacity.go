package server

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/winnowfeed/winnow/pipeline"
)

var (
	errTooManyCalls = fmt.Errorf("%w: the server has %d calls under way; try again", pipeline.ErrOverloaded, maxCalls)
	errTooManyBytes = fmt.Errorf("%w: the server has too many large calls under way; try again", pipeline.ErrOverloaded)
)

// capacity bounds what calls hold between them, on all listeners. Large calls, probes
// and the watchers of health have shares of their own, so that none crowds out the rest.
type capacity struct{ calls, probes, watches, strangersWatches, bytes *semaphore.Weighted }

func newCapacity() capacity {
	share := semaphore.NewWeighted
	return capacity{share(maxCalls), share(maxCalls), share(maxCalls), share(maxCalls), share(maxHeldBytes)}
}

// enter takes a place for a call. The caller releases 1 of what it returns.
func (c capacity) enter(probe bool) (*semaphore.Weighted, error) {
	if probe {
		return take(c.probes)
	}
	return take(c.calls)
}

// enterStream is enter for a stream, which keeps its place for as long as its caller likes.
func (c capacity) enterStream(probe, stranger bool) (*semaphore.Weighted, error) {
	switch {
	case stranger:
		return take(c.strangersWatches)
	case probe:
		return take(c.watches)
	}
	return take(c.calls)
}

func take(places *semaphore.Weighted) (*semaphore.Weighted, error) {
	if !places.TryAcquire(1) {
		return nil, errTooManyCalls
	}
	return places, nil
}

// A reservation is one call's share of the memory that large calls may hold together.
type reservation struct {
	bytes *semaphore.Weighted
	held  int64
}

// grow makes the reservation cover n bytes in all.
func (c *reservation) grow(n int64) error {
	if n <= smallBytes || n <= c.held {
		return nil
	}
	if !c.bytes.TryAcquire(n - c.held) {
		return errTooManyBytes
	}
	c.held = n
	return nil
}

func (c *reservation) release() {
	if c.held > 0 {
		c.bytes.Release(c.held)
		c.held = 0
	}
}

type transportKey struct{}

// releaseWhenSent keeps the reservation of an answer until the transport has done with the call.
func (c *reservation) releaseWhenSent(ctx context.Context) {
	if c.held > 0 {
		context.AfterFunc(ctx.Value(transportKey{}).(context.Context), c.release)
	}
}

// reservingReader grows a reservation as a body of unknown length arrives.
type reservingReader struct {
	body        io.Reader
	reservation *reservation
	read        int64
}

func (r *reservingReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.read += int64(n)
	if full := r.reservation.grow(r.read); full != nil {
		return n, full
	}
	return n, err
}
