package kserve_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	pb "github.com/winnowfeed/winnow/proto/winnow/inference/v2"
	"github.com/winnowfeed/winnow/stages/expression"
	"github.com/winnowfeed/winnow/stages/kserve"
)

const rows = 10

var columns = []pipeline.Key{pipeline.Float("x"), pipeline.Int("n")}

func dial(t *testing.T, addr string, opts ...grpc.DialOption) *grpc.ClientConn {
	conn, err := kserve.Dial(addr, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// serve runs a model that gives x + 100n, in the form that it was sent. alter sees
// each answer first.
func serve(t *testing.T, alter func(context.Context, *pb.ModelInferResponse) error, opts ...grpc.DialOption) *grpc.ClientConn {
	return dial(t, listen(t, alter), opts...)
}

// listen is serve without the connection. It returns the model's address.
func listen(t *testing.T, alter func(context.Context, *pb.ModelInferResponse) error) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var req pb.ModelInferRequest
		if err := stream.RecvMsg(&req); err != nil {
			return err
		}
		in, raw := req.Inputs[0], req.RawInputContents != nil
		values, scores := in.GetContents().GetFp32Contents(), make([]float64, in.Shape[0])
		if raw {
			values = make([]float32, 2*len(scores))
			_, _ = binary.Decode(req.RawInputContents[0], binary.LittleEndian, values)
		}
		for i := range scores {
			scores[i] = float64(values[2*i] + 100*values[2*i+1])
		}
		answer := &pb.ModelInferResponse{Outputs: []*pb.Tensor{{Name: "y", Datatype: "FP64", Shape: in.Shape[:1]}}}
		if bytes, _ := binary.Append(nil, binary.LittleEndian, scores); raw {
			answer.RawOutputContents = [][]byte{bytes}
		} else {
			answer.Outputs[0].Contents = &pb.TensorContents{Fp64Contents: scores}
		}
		if err := alter(stream.Context(), answer); err != nil {
			return err
		}
		return stream.SendMsg(answer)
	}))
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

// feed scores items 0 to 9. Each has its id as x and score, and 1 as n, but 0 has no n.
func feed(t *testing.T, scorer pipeline.Stage) func() (*pipeline.Page, error) {
	var ids []string
	xs, ns := make([]float64, rows), make([]int64, rows)
	for i := range rows {
		ids, xs[i], ns[i] = append(ids, fmt.Sprint(i)), float64(i), 1
	}
	ns[0] = pipeline.MissingInt
	p, err := pipeline.New("p", pipelinetest.Items(ids...), pipelinetest.Fill(pipeline.Float("x"), xs...),
		pipelinetest.Fill(pipeline.Int("n"), ns...), pipelinetest.Scores(xs...), scorer)
	if err != nil {
		t.Fatal(err)
	}
	return func() (*pipeline.Page, error) { return p.Run(t.Context(), pipeline.Request{User: "u"}) }
}

func wantScores(t *testing.T, run func() (*pipeline.Page, error), degraded bool, want func(x float64) float64) {
	t.Helper()
	page, err := run()
	if err != nil {
		t.Fatal(err)
	}
	if len(page.Items) != rows || degraded != (len(page.Degraded) > 0) {
		t.Fatalf("%d items, with the trace %v", len(page.Items), page.Trace)
	}
	for _, item := range page.Items {
		if w := want(float64(pipeline.IDOf(item.ID))); math.IsNaN(w) != math.IsNaN(item.Score) || math.Abs(item.Score-w) > 1e-5 {
			t.Errorf("item %s scored %v, want %v", item.ID, item.Score, w)
		}
	}
}

func config() kserve.Config {
	return kserve.Config{Model: "m", Columns: columns, Chunk: 3, Concurrency: 2, Timeout: 4 * time.Second}
}

func withFallback() kserve.Config {
	c := config()
	c.Fallback = expression.Scorer("score * 2")
	return c
}

func doubled(x float64) float64 { return 2 * x }

func remotely(x float64) float64 { return x + 100*x/x } // missing for item 0

func TestChunksAreBoundedAndInOrder(t *testing.T) {
	for _, raw := range []bool{false, true} {
		var calls, active atomic.Int32
		c := config()
		c.Raw = raw
		wantScores(t, feed(t, kserve.Scorer(serve(t, func(context.Context, *pb.ModelInferResponse) error {
			defer active.Add(-1)
			if calls.Add(1); active.Add(1) > 2 {
				t.Error("more than two calls at once")
			}
			time.Sleep(10 * time.Millisecond)
			return nil
		}), c)), false, remotely)
		if calls.Load() != 4 {
			t.Errorf("%d calls, want 4", calls.Load())
		}
	}
}

func TestChunksShrinkToTheServersLimit(t *testing.T) {
	var refusals atomic.Int32
	c := withFallback()
	c.Chunk = 0
	run := feed(t, kserve.Scorer(serve(t, func(_ context.Context, a *pb.ModelInferResponse) error {
		if a.Outputs[0].Shape[0] > 4 {
			refusals.Add(1)
			return status.Error(codes.InvalidArgument, "[request id: 0] inference request batch-size must be <= 4 for 'm'")
		}
		return nil
	}), c))
	for range 3 {
		wantScores(t, run, false, remotely)
	}
	if refusals.Load() != 1 {
		t.Errorf("the server refused %d calls, want only the first", refusals.Load())
	}
}

func TestCallsReachEveryAddressOfAName(t *testing.T) {
	var calls [3]atomic.Int32
	var pods resolver.State
	for i := range calls {
		addr := listen(t, func(context.Context, *pb.ModelInferResponse) error { calls[i].Add(1); return nil })
		pods.Addresses = append(pods.Addresses, resolver.Address{Addr: addr})
	}
	names := manual.NewBuilderWithScheme("pods")
	names.InitialState(pods)
	run := feed(t, kserve.Scorer(dial(t, "pods:///ranker", grpc.WithResolvers(names)), config()))
	for tries := 0; min(calls[0].Load(), calls[1].Load(), calls[2].Load()) == 0; tries++ {
		if wantScores(t, run, false, remotely); tries == 1000 {
			t.Fatalf("the servers got %d, %d and %d calls", calls[0].Load(), calls[1].Load(), calls[2].Load())
		}
	}
}

func TestOneBadChunkSpoilsTheBatch(t *testing.T) {
	type answer = *pb.ModelInferResponse
	for want, spoil := range map[string]func(answer){
		"shape is [2], for 1":      func(a answer) { a.Outputs[0].Shape = []int64{2} },
		"shape is []":              func(a answer) { a.Outputs[0].Shape = nil },
		"index of the score":       func(a answer) { a.Outputs[0].Shape = []int64{1, 2} },
		"shape is [1 -1]":          func(a answer) { a.Outputs[0].Shape = []int64{1, -1} },
		"has 0 elements":           func(a answer) { a.Outputs[0].Contents = nil },
		`datatype is "BYTES"`:      func(a answer) { a.Outputs[0].Datatype = "BYTES" },
		`sent ["y" "y"]`:           func(a answer) { a.Outputs = append(a.Outputs, a.Outputs[0]) },
		"9 bytes":                  func(a answer) { a.RawOutputContents = [][]byte{make([]byte, 9)} },
		"1 outputs and 2 raw":      func(a answer) { a.RawOutputContents = make([][]byte, 2) },
		"it holds a score of +Inf": func(a answer) { a.Outputs[0].Contents.Fp64Contents[0] = math.Inf(1) },
	} {
		conn := serve(t, func(_ context.Context, a answer) error {
			if a.Outputs[0].Shape[0] == 1 { // the last chunk
				spoil(a)
			}
			return nil
		})
		if _, err := feed(t, kserve.Scorer(conn, config()))(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		wantScores(t, feed(t, kserve.Scorer(conn, withFallback())), true, doubled)
	}
}

func TestSlowServerLeavesTimeForTheFallback(t *testing.T) {
	conn := serve(t, func(ctx context.Context, _ *pb.ModelInferResponse) error { <-ctx.Done(); return ctx.Err() })
	c := withFallback()
	wantScores(t, feed(t, pipeline.Within(kserve.Scorer(conn, c), time.Second)), true, doubled)
	c.Timeout = 20 * time.Millisecond
	wantScores(t, feed(t, kserve.Scorer(conn, c)), true, doubled)
}

func TestBreakerOpensAndCloses(t *testing.T) {
	var mended atomic.Bool
	run := feed(t, kserve.Scorer(serve(t, func(context.Context, *pb.ModelInferResponse) error {
		if mended.Load() {
			return nil
		}
		return status.Error(codes.InvalidArgument, "bad tensor")
	}), config()))
	until := func(done func(error) bool) {
		for range 500 {
			if _, err := run(); errors.Is(err, pipeline.ErrInvalid) {
				t.Fatalf("the feed's caller was blamed: %v", err)
			} else if done(err) {
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
		t.Fatal("the breaker did not change")
	}
	until(func(err error) bool { return strings.Contains(err.Error(), "breaker of model m is open") })
	mended.Store(true)
	until(func(err error) bool { return err == nil })
}

func TestPanicDoesNotFallBack(t *testing.T) {
	conn := serve(t, nil, grpc.WithUnaryInterceptor(func(context.Context, string, any, any, *grpc.ClientConn, grpc.UnaryInvoker, ...grpc.CallOption) error {
		panic("bug")
	}))
	_, err := feed(t, kserve.Scorer(conn, withFallback()))()
	if _, ok := errors.AsType[*pipeline.PanicError](err); !ok {
		t.Errorf("got %v, want a panic", err)
	}
}
