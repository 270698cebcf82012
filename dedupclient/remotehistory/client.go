// Package remotehistory serves a [dedupclient.History] over gRPC, and is its client.
//
// The process that has the store registers [Service]. The others call [Dial], and use
// the result in place of a [dedupclient.Client].
//
// The client sends each user's calls to one replica of the service, chosen by
// hashing, so concurrent requests get disjoint pages across any number of feed
// processes, and the rate limit holds for the whole fleet. If that replica is
// unavailable the next takes over. Replicas must share one store: then a page that
// was delivered is excluded wherever the next call lands, and only requests that
// overlap a change of replica can overlap each other.
//
// A Client is safe for concurrent use.
package remotehistory

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/peers"
	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// appendChunk keeps a call well within the service's limit on size.
const appendChunk = 1000

// A Client is a [dedupclient.History] kept by the replicas of a service.
type Client struct {
	peers     *peers.Set
	retention atomic.Pointer[winnowv1.GetRetentionResponse]
}

var _ dedupclient.History = (*Client)(nil)

// Dial returns a client, without waiting for a replica to answer. A target is
// host:port, or dns:///host:port for every address that host has, now and later.
// Every client must spell the targets alike. Connections are plain unless opts
// say otherwise: see [WithToken] and [grpc.WithTransportCredentials].
func Dial(ctx context.Context, targets []string, opts ...grpc.DialOption) (*Client, error) {
	set, err := peers.Dial(ctx, "dedup service", targets, opts...)
	if err != nil {
		return nil, err
	}
	return &Client{peers: set}, nil
}

// WithToken is the option of [Dial] that presents a bearer token with every call.
func WithToken(token string) grpc.DialOption { return peers.Token(token) }

// Update replaces the targets, for a program with its own service discovery.
func (c *Client) Update(ctx context.Context, targets []string) error {
	return c.peers.Update(ctx, targets)
}

// Close closes the connections.
func (c *Client) Close() { c.peers.Close() }

// Ping reaches a replica, and learns the retention from it.
func (c *Client) Ping(ctx context.Context) error {
	resp, err := call(ctx, c, "", winnowv1.DedupServiceClient.GetRetention, &winnowv1.GetRetentionRequest{})
	if err == nil {
		c.retention.Store(resp)
	}
	return err
}

// Retention implements [dedupclient.History]. It is 0 until [Client.Ping] has
// succeeded; the service refuses a longer window either way.
func (c *Client) Retention(kind dedupclient.Kind) time.Duration {
	switch r := c.retention.Load(); kind {
	case dedupclient.Sent:
		return r.GetSent().AsDuration()
	case dedupclient.Viewed:
		return r.GetViewed().AsDuration()
	case dedupclient.Intrigued:
		return r.GetIntrigued().AsDuration()
	case dedupclient.Served, dedupclient.Logged:
		return dedupclient.ServedRetention
	default:
		return r.GetIgnored().AsDuration()
	}
}

// call makes a unary call on the user's replica. All of them are idempotent.
func call[Req, Resp any](ctx context.Context, c *Client, user string,
	method func(winnowv1.DedupServiceClient, context.Context, Req, ...grpc.CallOption) (Resp, error), req Req,
) (resp Resp, err error) {
	err = c.peers.Call(ctx, xxhash.Sum64String(user), func(conn *grpc.ClientConn) (err error) {
		resp, err = method(winnowv1.NewDedupServiceClient(conn), ctx, req)
		return err
	})
	return resp, err
}

// Read implements [dedupclient.History].
func (c *Client) Read(ctx context.Context, q dedupclient.Query) (*dedupclient.Seen, error) {
	resp, err := call(ctx, c, q.User, winnowv1.DedupServiceClient.ReadHistory, &winnowv1.ReadHistoryRequest{Query: queryToWire(q)})
	if err != nil {
		return nil, err
	}
	return dedupclient.SeenOf(rowsFromWire(resp.GetRows()))
}

// MarkSent implements [dedupclient.History].
func (c *Client) MarkSent(ctx context.Context, user string, at time.Time, ids []pipeline.ID) error {
	req := &winnowv1.MarkSentRequest{User: user, Time: timestamppb.New(at), Page: rpc.IDs[uint64](ids)}
	_, err := call(ctx, c, user, winnowv1.DedupServiceClient.MarkSent, req)
	return err
}

// Append implements [dedupclient.History]. Rows need no turn, so any replica will do.
func (c *Client) Append(ctx context.Context, rows []dedupclient.Row) error {
	for chunk := range slices.Chunk(rows, appendChunk) {
		req := &winnowv1.AppendHistoryRequest{Rows: rowsToWire(chunk)}
		if _, err := call(ctx, c, chunk[0].User, winnowv1.DedupServiceClient.AppendHistory, req); err != nil {
			return err
		}
	}
	return nil
}

// Erase implements [dedupclient.History].
func (c *Client) Erase(ctx context.Context, user string) error {
	_, err := call(ctx, c, user, winnowv1.DedupServiceClient.EraseHistory, &winnowv1.EraseHistoryRequest{User: user})
	return err
}
