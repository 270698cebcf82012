package remotehistory

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// A turn lasts as long as its stream, so a feed process that dies lets go at once.
type turn struct {
	stream    winnowv1.DedupService_TakeTurnClient
	cancel    context.CancelFunc
	seen      *dedupclient.Seen
	served    []byte
	meanwhile []dedupclient.Row
	locked    bool
	// alwaysLocked is set if the service did not start the turn unlocked though asked to.
	// It is then of an earlier version, as during an upgrade, and holds the lock throughout.
	alwaysLocked bool
	ended        atomic.Bool
}

var errTurnEnded = errors.New("the user's turn has ended")

// Begin implements [dedupclient.History]. The service ends a turn after ten seconds.
func (c *Client) Begin(ctx context.Context, q dedupclient.Query) (dedupclient.Turn, error) {
	var (
		t    *turn
		resp *winnowv1.TakeTurnResponse
	)
	err := c.peers.Call(ctx, xxhash.Sum64String(q.User), func(conn *grpc.ClientConn) (err error) {
		// The turn outlives ctx, which may be that of one stage.
		life, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer context.AfterFunc(ctx, cancel)()
		t = &turn{cancel: cancel}
		if t.stream, err = winnowv1.NewDedupServiceClient(conn).TakeTurn(life); err == nil {
			resp, err = t.exchange(ctx, &winnowv1.TakeTurnRequest{Query: queryToWire(q), LockLater: q.LockLater})
		}
		if err != nil {
			cancel()
			return cmp.Or(ctx.Err(), err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.locked, t.served = !resp.GetUnlocked(), resp.GetServed()
	t.alwaysLocked = t.locked && q.LockLater
	if t.seen, err = dedupclient.SeenOf(rowsFromWire(resp.GetRows())); err != nil {
		t.cancel()
		return nil, err
	}
	return t, nil
}

func (t *turn) exchange(ctx context.Context, req *winnowv1.TakeTurnRequest) (*winnowv1.TakeTurnResponse, error) {
	if deadline, ok := ctx.Deadline(); ok {
		req.Timeout = durationpb.New(time.Until(deadline))
	}
	// EOF from Send means that the stream has ended, and Recv says why.
	if err := t.stream.Send(req); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return t.stream.Recv()
}

func (t *turn) Seen() *dedupclient.Seen          { return t.seen }
func (t *turn) Served() []byte                   { return t.served }
func (t *turn) SentMeanwhile() []dedupclient.Row { return t.meanwhile }
func (t *turn) Contains(id pipeline.ID) bool     { return t.seen.Contains(id) }
func (t *turn) Reason(id pipeline.ID) string     { return t.seen.Reason(id) }

func (t *turn) Lock(ctx context.Context) ([]pipeline.ID, error) {
	if t.ended.Load() {
		return nil, errTurnEnded
	}
	if t.locked {
		return nil, nil
	}
	defer context.AfterFunc(ctx, t.cancel)()
	resp, err := t.exchange(ctx, &winnowv1.TakeTurnRequest{Lock: true})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), rpc.FromStatus(err))
	}
	t.locked, t.meanwhile = true, append(t.meanwhile, rowsFromWire(resp.GetRows())...)
	return rpc.IDs[pipeline.ID](resp.GetSentMeanwhile()), nil
}

func (t *turn) Unlock() {
	if !t.locked || t.alwaysLocked {
		return
	}
	t.locked = false
	// If this fails the stream has ended, which frees the lock too. The next Lock says why.
	_ = t.stream.Send(&winnowv1.TakeTurnRequest{Unlock: true})
}

func (t *turn) End() {
	t.ended.Store(true)
	t.cancel()
}

func (t *turn) MarkSent(ctx context.Context, ids []pipeline.ID, served ...dedupclient.Row) error {
	if !t.locked && !t.ended.Load() {
		return dedupclient.ErrNotLocked
	}
	if t.ended.Swap(true) {
		return errTurnEnded
	}
	defer t.cancel()
	defer context.AfterFunc(ctx, t.cancel)()
	_, err := t.exchange(ctx, &winnowv1.TakeTurnRequest{Page: rpc.IDs[uint64](ids), Served: rowsToWire(served)})
	if errors.Is(err, io.EOF) {
		return nil // the service ends the stream well only once the page is stored
	}
	return cmp.Or(ctx.Err(), rpc.FromStatus(err), errors.New("the dedup service did not end the turn"))
}
