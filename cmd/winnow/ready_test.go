//go:build integration

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/store/storetest"
)

// relayTo passes connections on to a server until cut is called, and then is as if
// the server had died.
func relayTo(t *testing.T, server string) (addr string, cut func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream := must(net.Dial("tcp", server))
			context.AfterFunc(ctx, func() { client.Close(); upstream.Close() })
			go func() { _, _ = io.Copy(client, upstream) }()
			go func() { _, _ = io.Copy(upstream, client) }()
		}
	}()
	return listener.Addr().String(), cancel
}

func TestIntegrationReadyWithoutRedisIfOnlyOptionalStagesUseIt(t *testing.T) {
	const config = `
redis: {hosts: [%q], prefix: %q}
feature_store: {staleness: 100ms}
features:
  families: [{name: profile, kind: entity, features: [{name: embedding, type: vector, dimension: 2}]}]
  attributes: [{name: vector, type: vector}]
pipeline:
  - {stage: user_vector, optional: %t}
  - popular
  - drop_seen
  - {stage: fetch, features: [vector]}
  - {stage: cosine, column: vector}
  - mark_sent
`
	addr, cut := relayTo(t, storetest.Redis(t).Addr)
	file := func(optional bool) string {
		return writeFile(t, "feed.yaml", fmt.Sprintf(config, addr, storetest.Name(t), optional))
	}
	lenient := winnow.Serve(t, "--data", catalogue(t, 3), "--config", file(true))
	strict := winnow.Serve(t, "--data", catalogue(t, 3), "--config", file(false))
	if code, text := fetchPage(string(strict.API) + "/readyz"); code != http.StatusOK {
		t.Fatalf("with Redis up, /readyz is %d %s", code, text)
	}

	cut()
	eventually(t, 30*time.Second, func() error {
		if code, _ := fetchPage(string(strict.API) + "/readyz"); code != http.StatusServiceUnavailable {
			return fmt.Errorf("with a required stage, /readyz is %d", code)
		}
		return nil
	})
	if code, text := fetchPage(string(lenient.API) + "/readyz"); code != http.StatusOK {
		t.Errorf("with an optional stage, /readyz is %d %s", code, text)
	}
	var page struct {
		Items    []object
		Degraded []string
	}
	err := lenient.Post("/v1/feed", object{"user": "ann"}, &page)
	if err != nil || len(page.Items) != 3 || !slices.Equal(page.Degraded, []string{"user_vector"}) {
		t.Errorf("got %+v, %v", page, err)
	}
}
