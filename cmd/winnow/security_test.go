package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/internal/testrig/testcert"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

const testToken = "0123456789abcdef"

func wantFailure(t *testing.T, want string, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), string(winnow), args...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
		t.Errorf("%v: got %v and %s, want %s", args, err, out, want)
	}
}

func TestTokenFromTheEnvironment(t *testing.T) {
	t.Setenv("WINNOW_TOKEN", testToken)
	srv := winnow.Serve(t, "--data", t.TempDir(), "--http", "0.0.0.0:0")
	winnow.Run(t, "history", "ann", "--grpc", srv.GRPC)
	winnow.Start(t, `curl .*\$WINNOW_TOKEN`, "demo", "--http", ":0", "--grpc", ":0", "--admin", ":0")
	t.Setenv("WINNOW_TOKEN", "")
	wantFailure(t, "asks for a token", "history", "ann", "--grpc", srv.GRPC)
	winnow.Serve(t, "--data", t.TempDir(), "--http", "0.0.0.0:0", "--allow-unauthenticated")
}

func TestReplicaPresentsATokenAndACertificate(t *testing.T) {
	cert, key := testcert.New(t)
	tokenFile := writeFile(t, "token", "\uFEFF"+testToken+"\r\n")
	tier := winnow.Serve(t, "--data", catalogue(t, 5), "--config", writeFile(t, "tier.yaml",
		fmt.Sprintf("server: {token_file: %q, tls: {cert_file: %q, key_file: %q, client_ca_file: %[2]q}}", tokenFile, cert, key)))
	remote := fmt.Sprintf("{remote: %q, token_file: %q, tls: {ca_file: %q, cert_file: %[3]q, key_file: %q}}", tier.GRPC, tokenFile, cert, key)
	feed := winnow.Serve(t, "--config", writeFile(t, "feed.yaml", "history: "+remote+"\nfeature_store: "+remote))
	if ids := append(must(feed.Feed("ann", 3)), must(feed.Feed("ann", 3))...); len(ids) != 5 || distinct(ids) != 5 {
		t.Errorf("two pages held %q", ids)
	}
	history := []string{"history", "ann", "--grpc", tier.GRPC, "--ca-file", cert, "--token-file", tokenFile}
	wantFailure(t, "asks for a client certificate", history...)
	if out := winnow.Run(t, append(history, "--cert-file", cert, "--key-file", key)...); !strings.Contains(out, "sent: 2 rows") {
		t.Error(out)
	}
	winnow.Run(t, "history", "ann", "--grpc", feed.GRPC, "--erase") // which the replica must pass on
	if ids := must(feed.Feed("ann", 5)); len(ids) != 5 {
		t.Errorf("after erasing, a page held %q", ids)
	}
}

// Clients call without pause until they can no longer connect. Nothing else may fail,
// and the store must hold exactly the events that were acknowledged.
func TestSIGTERMUnderLoadFailsNoAcceptedRequest(t *testing.T) {
	dir := catalogue(t, 200)
	srv := winnow.Serve(t, "--data", dir)
	conn := must(grpc.NewClient(srv.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()

	var (
		clients          sync.WaitGroup
		serial, answered atomic.Int64
		events, refused  atomic.Int64
		busy             = errors.New("refused for overload")
	)
	load := func(send func(id string, event bool) error, closed func(error) bool) {
		clients.Go(func() {
			for n := 0; ; n++ {
				switch err := send(fmt.Sprint("n", serial.Add(1)), n%2 == 0); {
				case err == nil:
					answered.Add(1)
					events.Add(int64(1 - n%2))
				case errors.Is(err, busy):
					refused.Add(1)
				default:
					if !closed(err) {
						t.Error(err)
					}
					return
				}
			}
		})
	}
	for range 8 {
		client := &http.Client{Transport: new(http.Transport)} // one connection, kept alive
		load(func(id string, event bool) error {
			path, body := "/v1/feed", `{"user":"`+id+`"}`
			if event {
				path, body = "/v1/events", `{"events":[{"user":"`+id+`","item":"item-0","action":"view"}]}`
			}
			// Wrapped, so that the client cannot hide a failure by sending it again.
			resp, err := client.Post(string(srv.API)+path, "", io.MultiReader(strings.NewReader(body)))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			text, err := io.ReadAll(resp.Body)
			if resp.StatusCode == http.StatusTooManyRequests {
				return busy
			} else if resp.StatusCode != http.StatusOK {
				return errors.New(string(text))
			}
			return err
		}, func(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) })

		load(func(id string, event bool) (err error) {
			if event {
				_, err = winnowv1.NewIngestServiceClient(conn).WriteEvents(t.Context(),
					&winnowv1.WriteEventsRequest{Events: []*winnowv1.Event{{User: id, Item: "item-0", Action: "view"}}})
			} else {
				_, err = winnowv1.NewFeedServiceClient(conn).GetFeed(t.Context(), &winnowv1.GetFeedRequest{User: id})
			}
			if status.Code(err) == codes.ResourceExhausted {
				return busy
			}
			return err
		}, func(err error) bool { return strings.Contains(err.Error(), "connection refused") })
	}
	eventually(t, time.Minute, func() error {
		if answered.Load() < 500 {
			return errors.New("the load has not built up")
		}
		return nil
	})
	before := answered.Load()
	if err := errors.Join(srv.Signal(syscall.SIGTERM), srv.Wait()); err != nil {
		t.Errorf("the server ended with %v", err)
	}
	clients.Wait()
	t.Logf("%d answered, %d of them after the signal; %d refused for overload", answered.Load(), answered.Load()-before, refused.Load())

	var features struct{ Columns map[string][]int64 }
	if err := winnow.Serve(t, "--data", dir).Post("/v1/features", object{"entity": "item", "ids": []string{"item-0"}, "features": []string{"events_all"}}, &features); err != nil {
		t.Fatal(err)
	}
	if got := features.Columns["events_all"][0]; got != events.Load() {
		t.Errorf("%d events were acknowledged, and %d stored", events.Load(), got)
	}
}
