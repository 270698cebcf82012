package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

type feedFunc func(context.Context, pipeline.Request) (*pipeline.Page, error)

func (f feedFunc) Run(ctx context.Context, r pipeline.Request) (*pipeline.Page, error) {
	return f(ctx, r)
}
func (feedFunc) Now() time.Time { return noon }

var emptyFeed = feedFunc(func(context.Context, pipeline.Request) (*pipeline.Page, error) {
	return &pipeline.Page{RequestID: "r1"}, nil
})

// backend has one feature of each type, whose second row is missing, and
// passes on what it is given.
type backend struct{ got chan any }

func newBackend() backend { return backend{make(chan any, 8)} }

func (b backend) Write(_ context.Context, events []ingest.Event) (ingest.Result, error) {
	b.got <- events
	return ingest.Result{Accepted: len(events), Duplicates: 2, TooOld: 3}, nil
}

func (b backend) PutItems(_ context.Context, items []ingest.Item) error {
	b.got <- items
	return nil
}

func (b backend) DeleteItems(context.Context, []string) error { return nil }

func (b backend) PutUsers(_ context.Context, users []ingest.User) error {
	b.got <- users
	return nil
}

func (b backend) PutList(_ context.Context, name string, items []featureclient.Scored) error {
	b.got <- map[string][]featureclient.Scored{name: items}
	return nil
}

func (b backend) PutFamily(_ context.Context, name string, _ time.Time, rows []featureclient.FamilyRow) error {
	b.got <- map[string][]featureclient.FamilyRow{name: rows}
	return nil
}

func (backend) Names(_ context.Context, ids []pipeline.ID) ([]string, error) {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = fmt.Sprint(id)
		if id == pipeline.IDOf("0042") {
			names[i] = "0042"
		}
	}
	return names, nil
}

func (backend) TypeOf(entity, feature string) (pipeline.Type, error) {
	for t := pipeline.TypeFloat; t <= pipeline.TypeVector; t++ {
		if entity == "item" && feature == t.String() {
			return t, nil
		}
	}
	return 0, fmt.Errorf("%w: unknown %s feature %s", pipeline.ErrInvalid, entity, feature)
}

func (b backend) Read(_ context.Context, _ string, ids []pipeline.ID, at time.Time, into ...*pipeline.Data) error {
	b.got <- []any{ids, at}
	for _, d := range into {
		switch d.Type {
		case pipeline.TypeFloat:
			d.Floats[0], d.Floats[2] = 12, 0
		case pipeline.TypeInt:
			d.Ints[0], d.Ints[2] = math.MaxInt64, 0
		case pipeline.TypeLabel:
			d.Labels[0], d.Labels[2] = "a", "b"
		case pipeline.TypeList:
			d.Lists[0], d.Lists[2] = []pipeline.ID{42, pipeline.IDOf("0042")}, []pipeline.ID{}
		case pipeline.TypeVector:
			d.Vectors[0], d.Vectors[2] = []float32{0.1, float32(math.NaN())}, []float32{3}
		}
	}
	return nil
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

// fixture is a started server with a client for each transport.
type fixture struct {
	*server.Server
	t      *testing.T
	scheme string
	log    *logBuffer
	conn   *grpc.ClientConn
	client *http.Client
}

func start(t *testing.T, feed pipeline.Runner, opts ...server.Option) *fixture {
	t.Helper()
	f := &fixture{t: t, scheme: "http://", log: new(logBuffer), client: &http.Client{Transport: new(http.Transport)}}
	f.Server = server.New(feed, append([]server.Option{
		server.WithHTTP(":0"), server.WithGRPC(":0"), server.WithLogger(slog.New(slog.NewTextHandler(f.log, nil))),
	}, opts...)...)
	must(t, f.Start(t.Context()))
	var err error
	f.conn, err = grpc.NewClient("passthrough:///"+local(f.GRPCAddr()), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() {
		f.conn.Close()
		f.client.CloseIdleConnections()
		must(t, f.Shutdown(context.WithoutCancel(t.Context())))
	})
	return f
}

// local returns where to reach a listener that may be on every interface.
func local(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return "127.0.0.1:" + port
}

// send makes a request as curl -d does, and returns "200 body" or the error.
func (f *fixture) send(method, path, body string, edits ...func(*http.Request)) string {
	req, err := http.NewRequestWithContext(f.t.Context(), method, f.scheme+local(f.HTTPAddr())+path, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, edit := range edits {
		edit(req)
	}
	resp, err := f.client.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", resp.StatusCode, bytes.TrimSpace(text))
}

func (f *fixture) post(path, body string, edits ...func(*http.Request)) string {
	return f.send(http.MethodPost, path, body, edits...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// same compares as printed, under which NaN equals itself.
func same(t *testing.T, got, want any) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("\n got %s\nwant %s", g, w)
	}
}

func contains(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is not in %.400v", part, got)
		}
	}
}
