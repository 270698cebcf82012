package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/server"
)

func route(pattern string, handler http.HandlerFunc) server.Option {
	return server.WithRoute(pattern, handler)
}

func TestOwnRoutesAreBehindCredentialsAndLimits(t *testing.T) {
	var calls atomic.Int64
	echo := func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		body, _ := io.ReadAll(r.Body)
		_, bounded := r.Context().Deadline()
		fmt.Fprintf(w, "%s %s %t", r.PathValue("user"), body, bounded)
	}
	f := start(t, emptyFeed, server.WithToken(token), server.WithAdmin(":0", nil), route("GET /v1/notes/{user}", echo), route("PUT /v1/notes/{user}", echo))
	const path = "/v1/notes/u42"

	contains(t, f.send("GET", path, ""), "401 ", "asks for a token")
	contains(t, f.send("PUT", path, "", bearer("wrong")), "401 ")
	contains(t, f.send("PUT", path, "", bearer(token), header("Sec-Fetch-Site", "cross-site")), "403 ")
	contains(t, f.send("PUT", path, strings.Repeat("x", 8<<20+1), bearer(token), func(r *http.Request) { r.ContentLength = -1 }), "413 ", "8 MiB")
	contains(t, f.send("POST", path, "", bearer(token)), "405 ", "takes GET, PUT")
	contains(t, f.send("GET", "/v1/nope", "", bearer(token)), "404 ", "/v1/feed", "GET /v1/notes/{user}")
	contains(t, f.admin(path, bearer(token)), "404 ")
	same(t, calls.Load(), 0)

	same(t, f.send("PUT", path, "hello", bearer(token)), "200 u42 hello true")
}

func TestOwnRoutesHaveAGuardOfTheirOwn(t *testing.T) {
	guards := overload.NewGuards(overload.Config{})
	feed := feedFunc(func(_ context.Context, r pipeline.Request) (*pipeline.Page, error) {
		return &pipeline.Page{RequestID: fmt.Sprintf("%s: %d of %d", r.User, guards.For("").Stats().Running, guards.Stats().Running)}, nil
	})
	f := start(t, feed, server.WithGuards(guards), route("GET /page", func(w http.ResponseWriter, r *http.Request) {
		page, _ := server.FeedFrom(r.Context()).Run(r.Context(), pipeline.Request{User: "u42"})
		fmt.Fprint(w, page.RequestID)
	}))
	same(t, f.send("GET", "/page", ""), "200 u42: 1 of 2")
}

func TestOwnRoutesThatFail(t *testing.T) {
	guards := overload.NewGuards(overload.Config{})
	invalid := func(w http.ResponseWriter, r *http.Request) {
		server.WriteError(w, r, fmt.Errorf("%w: no such shelf", pipeline.ErrInvalid))
	}
	f := start(t, nil, server.WithGuards(guards),
		route("/invalid", invalid),
		route("/secret", func(w http.ResponseWriter, r *http.Request) { server.WriteError(w, r, errors.New("the cause")) }),
		route("/silent", func(http.ResponseWriter, *http.Request) {}),
		route("/teapot", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "tea", http.StatusTeapot) }),
		route("/panic", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1")
			panic("boom")
		}),
		route("/half", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "half")
			w.(http.Flusher).Flush()
			panic("late")
		}))

	same(t, f.post("/invalid", ""), `400 {"error":{"code":"invalid_argument","message":"invalid argument: no such shelf"}}`)
	for _, path := range []string{"/secret", "/panic"} {
		same(t, f.post(path, ""), `500 {"error":{"code":"internal","message":"internal error; the server's log has the cause"}}`)
	}
	same(t, f.post("/silent", ""), "200 ")
	same(t, f.post("/teapot", ""), "418 tea")
	same(t, f.post("/half", ""), "unexpected EOF")
	contains(t, f.log, "the cause", "method=/secret", "panic: boom", "panic: late")
	same(t, guards.Stats().Running, 0)

	alone := httptest.NewRecorder()
	invalid(alone, httptest.NewRequest(http.MethodGet, "/", nil))
	same(t, alone.Code, 400)
}

func TestBadRoutesStopTheStart(t *testing.T) {
	for pattern, want := range map[string]string{
		"GET /v1/feed": "built in", "/healthz": "built in", "GET /a/{": "bad wildcard", "GET /taken": "conflicts", "": "invalid pattern",
	} {
		srv := server.New(nil, server.WithHTTP(":0"), server.WithGRPC(""), route("GET /taken", http.NotFound), route(pattern, http.NotFound))
		contains(t, srv.Start(t.Context()), fmt.Sprintf("route %q", pattern), want)
	}
}

func TestLiveFeatures(t *testing.T) {
	before, after := newBackend(), newBackend()
	var current atomic.Pointer[backend]
	f := start(t, nil, server.WithLiveFeatures(func() server.Features { return current.Load() }))
	for _, b := range []*backend{&before, &after} {
		current.Store(b)
		same(t, f.post("/v1/lists", `{"name":"picks"}`), "200 {}")
	}
	same(t, []int{len(before.got), len(after.got)}, "[1 1]")
}
