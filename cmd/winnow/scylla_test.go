//go:build integration

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/internal/testrig/testcluster"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/store/storetest"
)

// scyllaSection returns the config for a new keyspace on the shared server.
func scyllaSection(t *testing.T) string {
	section := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", storetest.CQL(t).Addr, storetest.Name(t))
	winnow.Run(t, "migrate", "--config", writeFile(t, "feed.yaml", section))
	return section
}

func TestIntegrationReplicasShareTurnsAndViews(t *testing.T) {
	addrs := []string{testproc.FreeAddr(t), testproc.FreeAddr(t)}
	config := writeFile(t, "feed.yaml", scyllaSection(t)+fmt.Sprintf("feature_store: {backend: embedded}\nhistory: {remote: [%q, %q]}", addrs[0], addrs[1]))
	a := winnow.Serve(t, "--data", catalogue(t, 960), "--config", config, "--grpc", addrs[0])
	b := winnow.Serve(t, "--data", catalogue(t, 960), "--config", config, "--grpc", addrs[1])
	time.Sleep(2 * time.Second) // a started first, and tries b again within a second
	for user := range 4 {
		wantDisjointPages(t, fmt.Sprint(user), a.API, b.API)
	}

	if err := a.Post("/v1/events", object{"events": []object{{"user": "ann", "item": "item-7", "action": "view"}}}, nil); err != nil {
		t.Fatal(err)
	}
	if page := must(b.Feed("ann", 1000)); len(page) != 959 || slices.Contains(page, "item-7") {
		t.Errorf("after a view at one replica, the other gave %d items", len(page))
	}
	if out := winnow.Run(t, "history", "ann", "--config", config); !strings.Contains(out, "sent: 1 rows") || !strings.Contains(out, "viewed: 1 rows") {
		t.Errorf("the history is %.200s", out)
	}
	winnow.Run(t, "history", "ann", "--grpc", a.GRPC, "--erase")
	if page := must(b.Feed("ann", 1000)); len(page) != 960 {
		t.Errorf("after erasing, got %d items", len(page))
	}
}

// A connection may bring one more request after the listeners close, and by then the
// replica cannot call itself.
func TestIntegrationLastReplicaAnswersWhileItStops(t *testing.T) {
	addr := testproc.FreeAddr(t)
	config := writeFile(t, "feed.yaml", scyllaSection(t)+fmt.Sprintf("feature_store: {backend: embedded}\nhistory: {remote: [%q]}", addr))
	srv := winnow.Serve(t, "--data", catalogue(t, 10), "--config", config, "--grpc", addr)
	eventually(t, time.Minute, func() error { _, err := srv.Feed("ann", 4); return err })

	conn := must(net.Dial("tcp", strings.TrimPrefix(string(srv.API), "http://")))
	defer conn.Close()
	const body = `{"user":"ann"}`
	fmt.Fprintf(conn, "POST /v1/feed HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	answers := bufio.NewReader(conn)
	answer := func() string {
		resp, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		return string(must(io.ReadAll(resp.Body)))
	}
	answer() // 100 Continue: the server has begun the request
	if err := srv.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() error {
		if peer, err := net.Dial("tcp", addr); err == nil {
			return errors.Join(errors.New("gRPC still listens"), peer.Close())
		}
		return nil
	})
	fmt.Fprint(conn, body)
	if page := answer(); strings.Count(page, `"id"`) != 6 {
		t.Errorf("got %s, want the six items that are left", page)
	}
}

func TestIntegrationImportFillsScyllaForEveryReplica(t *testing.T) {
	config := writeFile(t, "feed.yaml", scyllaSection(t)+"feature_store: {staleness: 200ms}")
	events := writeFile(t, "events.csv", "user,item,action,time\nann,a,view,1600000000\nbob,a,view,1600000001\nbob,b,view,1600000002\n")
	dir := t.TempDir()
	winnow.Run(t, "import", "--data", dir, "--config", config, "--events", events, "--shift-to-now")
	reader := winnow.Serve(t, "--config", config)
	if ann, other := must(reader.Feed("ann", 5)), must(reader.Feed("other", 5)); !slices.Equal(ann, []string{"b"}) || !slices.Equal(other, []string{"a", "b"}) {
		t.Errorf("ann got %q, and another user %q", ann, other)
	}
	out, err := exec.CommandContext(t.Context(), string(winnow), "import", "--data", t.TempDir(), "--config", config, "--events", events).CombinedOutput()
	if err == nil || !strings.Contains(string(out), dir) {
		t.Errorf("a second writer got %v: %s", err, out)
	}

	view := object{"events": []object{{"user": "cy", "item": "b", "action": "view"}}}
	if err := reader.Post("/v1/events", view, nil); err == nil || !strings.Contains(err.Error(), "only reads") {
		t.Errorf("an event sent to a reader got %v", err)
	}
	if err := winnow.Serve(t, "--data", dir, "--config", config).Post("/v1/events", view, nil); err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() error { return wantCount(reader.API, "b", "events_1d", 2) })
}

func wantCount(api testproc.API, item, feature string, want float64) error {
	var features struct{ Columns map[string][]float64 }
	err := api.Post("/v1/features", object{"entity": "item", "ids": []string{item}, "features": []string{feature}}, &features)
	if got := features.Columns[feature]; err == nil && got[0] != want {
		return fmt.Errorf("%s of item %s is %v, want %v", feature, item, got[0], want)
	}
	return err
}

func TestIntegrationNoRepeatsWhileNodesFail(t *testing.T) {
	const users, pagesEach = 250, 40 // 800 items each, within the sent window
	cluster := testcluster.Start(t)
	var feeds [2]*testproc.Server
	for i := range feeds {
		config := writeFile(t, "feed.yaml", fmt.Sprintf("scylla: {hosts: [%s], rack: %s}\nfeature_store: {backend: embedded}\npipeline: [{stage: popular, limit: 20}, drop_seen, mark_sent]",
			strings.Join(cluster.Addrs(), ", "), cluster.Nodes[i].Rack))
		winnow.Run(t, "migrate", "--config", config)
		feeds[i] = winnow.Serve(t, "--data", catalogue(t, 1000), "--config", config)
	}

	var (
		sent  [users][]string
		pages atomic.Int64
	)
	// round gives every user n more pages, from the two processes in turn.
	round := func(n int) *errgroup.Group {
		var g errgroup.Group
		for worker := range 5 {
			g.Go(func() error {
				for user := worker; user < users; user += 5 {
					for range n {
						page, err := feeds[len(sent[user])/20%2].Feed(fmt.Sprint(user), 20)
						if sent[user] = append(sent[user], page...); err != nil || len(page) != 20 || distinct(sent[user]) != len(sent[user]) {
							return fmt.Errorf("user %d, after %d pages in all, got %q: %w", user, pages.Load(), page, err)
						}
						pages.Add(1)
					}
				}
				return nil
			})
		}
		return &g
	}
	// The first process loses its own rack's node, with requests in flight.
	for _, meanwhile := range []func(){
		func() {
			eventually(t, time.Minute, func() error {
				if pages.Load() < 1000 {
					return fmt.Errorf("only %d pages were served", pages.Load())
				}
				return nil
			})
			cluster.Kill(0)
		},
		func() { cluster.Restart(0) },
		func() {},
		func() {},
	} {
		g := round(pagesEach / 4)
		meanwhile()
		if err := g.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	t.Logf("%d pages, with no repeat and no failure", pages.Load())

	cluster.Kill(0, 1, 2)
	var slowest time.Duration
	for i := range 50 {
		began := time.Now()
		// A call that waited for its deadline would get 504.
		if _, err := feeds[i%2].Feed("0", 20); err == nil || !strings.HasPrefix(err.Error(), "503") {
			t.Fatalf("with every node down, got %v", err)
		}
		slowest = max(slowest, time.Since(began))
	}
	cluster.Restart(0, 1, 2)
	began := time.Now()
	for _, feed := range feeds {
		eventually(t, time.Minute, func() error {
			page, err := feed.Feed("0", 20)
			sent[0] = append(sent[0], page...)
			return err
		})
	}
	t.Logf("with every node down the slowest refusal took %v; both processes served again %v after the nodes returned", slowest, time.Since(began))
	if distinct(sent[0]) != 20*(pagesEach+2) {
		t.Error("history was lost in the outage")
	}
}
