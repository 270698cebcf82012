//go:build integration && linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

const (
	loadPage     = 20
	loadPatience = 5 * time.Second // a caller's deadline
)

// A verdict is how a request for a page ended.
type verdict int

const (
	pageWhole verdict = iota
	pageDegraded
	pageRefused
	pageFailed // late, short, or any other error
)

func verdictOf(items int, degraded bool) verdict {
	switch {
	case items != loadPage:
		return pageFailed
	case degraded:
		return pageDegraded
	}
	return pageWhole
}

// A caller asks for a page.
type caller func(ctx context.Context, user string) verdict

// grpcCaller spreads its calls over eight connections.
func grpcCaller(b *testing.B, srv *testproc.Server) caller {
	var clients [8]winnowv1.FeedServiceClient
	for i := range clients {
		conn := must(grpc.NewClient("passthrough:///"+srv.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials())))
		b.Cleanup(func() { conn.Close() })
		clients[i] = winnowv1.NewFeedServiceClient(conn)
	}
	return func(ctx context.Context, user string) verdict {
		page, err := clients[rand.N(len(clients))].GetFeed(ctx, &winnowv1.GetFeedRequest{User: user, Limit: loadPage})
		if status.Code(err) == codes.ResourceExhausted {
			return pageRefused
		}
		return verdictOf(len(page.GetItems()), len(page.GetDegraded()) > 0)
	}
}

// jsonCaller opens another connection whenever all that it has are busy. It only
// searches the answer, since decoding it would cost a good part of what making it did.
func jsonCaller(b *testing.B, srv *testproc.Server) caller {
	transport := &http.Transport{MaxIdleConnsPerHost: math.MaxInt}
	b.Cleanup(transport.CloseIdleConnections)
	return func(ctx context.Context, user string) verdict {
		body := strings.NewReader(fmt.Sprintf(`{"user":%q,"limit":%d}`, user, loadPage))
		resp, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodPost, string(srv.API)+"/v1/feed", body)))
		if err != nil {
			return pageFailed
		}
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		switch {
		case err != nil:
			return pageFailed
		case resp.StatusCode == http.StatusTooManyRequests:
			return pageRefused
		}
		return verdictOf(bytes.Count(text, []byte(`"id":`)), !bytes.Contains(text, []byte(`"degraded":[]`)))
	}
}

// A sample is one request. Its times count from the start of the load.
type sample struct {
	due, sent, answered time.Duration
	verdict             verdict
}

type samples []sample

// send times one request, for a user drawn evenly.
func (call caller) send(ctx context.Context, start time.Time, due time.Duration) sample {
	ctx, cancel := context.WithDeadline(ctx, start.Add(due+loadPatience))
	defer cancel()
	s := sample{due: due, sent: time.Since(start)}
	s.verdict = call(ctx, "u"+strconv.Itoa(rand.N(loadUsers)))
	s.answered = time.Since(start)
	return s
}

// closedLoop has each worker send its next request when its last is answered.
func (call caller) closedLoop(ctx context.Context, workers int, length time.Duration) samples {
	var wg sync.WaitGroup
	start, each := time.Now(), make([]samples, workers)
	for i := range each {
		wg.Go(func() {
			for time.Since(start) < length {
				each[i] = append(each[i], call.send(ctx, start, time.Since(start)))
			}
		})
	}
	wg.Wait()
	return slices.Concat(each...)
}

// A phase of an open loop offers rate requests a second.
type phase struct {
	rate   float64
	length time.Duration
}

// openLoop sends requests at Poisson times, whatever became of the earlier ones. One
// phase follows another with no pause, and so inherits its backlog.
func (call caller) openLoop(ctx context.Context, phases ...phase) []samples {
	var (
		wg       sync.WaitGroup
		rng, all = rand.New(rand.NewPCG(9, 9)), make([]samples, len(phases))
		start    = time.Now()
	)
	for i, p := range phases {
		for due := time.Duration(0); due < p.length; due += time.Duration(rng.ExpFloat64() / p.rate * float64(time.Second)) {
			all[i] = append(all[i], sample{due: due})
		}
	}
	for i, p := range phases {
		for j, s := range all[i] {
			time.Sleep(time.Until(start.Add(s.due)))
			began := start
			wg.Go(func() { all[i][j] = call.send(ctx, began, s.due) })
		}
		start = start.Add(p.length)
	}
	wg.Wait()
	return all
}

func (s samples) where(keep func(sample) bool) samples {
	return slices.DeleteFunc(slices.Clone(s), func(s sample) bool { return !keep(s) })
}

func (s samples) with(verdicts ...verdict) samples {
	return s.where(func(s sample) bool { return slices.Contains(verdicts, s.verdict) })
}

// rate is the samples a second that were answered within length.
func (s samples) rate(length time.Duration) float64 {
	return float64(len(s.where(func(s sample) bool { return s.answered < length }))) / length.Seconds()
}

func (s samples) percentOf(all samples) float64 { return 100 * float64(len(s)) / float64(len(all)) }

// latency is a percentile in milliseconds, counted from when each request was due. It
// is 0 if there are none.
func (s samples) latency(percentile int) float64 {
	if len(s) == 0 {
		return 0
	}
	took := make([]float64, len(s))
	for i, s := range s {
		took[i] = (s.answered - s.due).Seconds() * 1000
	}
	slices.Sort(took)
	return took[len(took)*percentile/100]
}
