package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
)

// WithRoute adds a route of your own to the JSON API's listener. The pattern is one that
// [http.ServeMux] takes, such as "GET /v1/profiles/{user}". If it is malformed, clashes
// with another or names a built-in path, the server does not start.
//
// The route is treated like /v1/feed: callers need the credentials, the limits on bodies,
// calls and time apply, an overload guard of its own may refuse a call, and a panic fails
// only its own call. Metrics and traces name it by its pattern. The handler can use
// [FeedFrom] and [WriteError]. It cannot take over the connection, as a WebSocket would.
func WithRoute(pattern string, handler http.Handler) Option {
	return func(c *config) { c.ownRoutes = append(c.ownRoutes, ownRoute{pattern, handler}) }
}

// FeedFrom returns what the server was given to serve, behind its guards, for the handler
// of a [WithRoute] to ask for pages. It returns nil if ctx is not from such a request.
func FeedFrom(ctx context.Context) pipeline.Runner {
	call, ok := ctx.Value(ownCallKey{}).(*ownCall)
	if !ok {
		return nil
	}
	return call.feed
}

// WriteError makes err the answer of a [WithRoute] handler, which should then return. The
// caller gets what a built-in call would give: 400 for [pipeline.ErrInvalid] and so on, and
// for an error of no known kind a 500 whose cause is only in the log.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	call, ok := r.Context().Value(ownCallKey{}).(*ownCall)
	if !ok { // The handler is being served by something else, such as a test.
		st := rpc.ToStatus(err)
		_, code := describeCode(st.Code())
		http.Error(w, st.Message(), code)
		return
	}
	call.failure.Store(&err)
}

type ownRoute struct {
	pattern string
	handler http.Handler
}

// newOwnMux checks the routes of [WithRoute], and returns a mux of them.
func (s *Server) newOwnMux() (*http.ServeMux, error) {
	mux, builtIn := http.NewServeMux(), s.routes()
	for _, route := range s.ownRoutes {
		_, path, _ := strings.Cut(route.pattern, "/")
		if _, taken := builtIn["/"+path]; taken {
			return nil, fmt.Errorf("route %q: that path is built in", route.pattern)
		}
		if err := register(mux, route); err != nil {
			return nil, err
		}
	}
	return mux, nil
}

// register returns as an error the panic with which a mux refuses a route.
func register(mux *http.ServeMux, route ownRoute) (err error) {
	defer func() {
		if refusal := recover(); refusal != nil {
			err = fmt.Errorf("route %q: %v", route.pattern, refusal)
		}
	}()
	mux.Handle(route.pattern, route.handler)
	return nil
}

// ownPattern returns the pattern of the application's route for r, or "" if it has none.
func (a *jsonAPI) ownPattern(r *http.Request) string {
	if a.admin {
		return ""
	}
	// For a redirect the mux may return the caller's own path in place of a pattern.
	_, pattern := a.server.ownMux.Handler(r)
	if !slices.ContainsFunc(a.server.ownRoutes, func(route ownRoute) bool { return route.pattern == pattern }) {
		return ""
	}
	return pattern
}

// noRoute returns the error for a request that matches no route.
func (a *jsonAPI) noRoute(w *reply, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if a.ownPattern(&http.Request{Method: method, Host: r.Host, URL: r.URL}) != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) > 0 {
		return w.wrongMethod(r, allowed...)
	}
	paths := slices.Sorted(maps.Keys(a.routes))
	if !a.admin {
		for _, route := range a.server.ownRoutes {
			paths = append(paths, route.pattern)
		}
	}
	return status.Errorf(codes.NotFound, "no such path; there are %s", strings.Join(paths, ", "))
}

// runOwn answers a call to one of the application's routes, if there is capacity for it.
func (a *jsonAPI) runOwn(ctx context.Context, w *reply, r *http.Request, pattern string) error {
	s := a.server
	place, err := s.capacity.enter(false)
	if err != nil {
		return err
	}
	defer place.Release(1)

	// The body is read first, so that a slow upload holds none of the guard's slots.
	held := reservation{bytes: s.capacity.bytes}
	defer held.release()
	body, err := readBody(w, r, &held)
	if err != nil {
		return err
	}

	call := &ownCall{feed: s.service.feed}
	r = r.WithContext(context.WithValue(ctx, ownCallKey{}, call))
	r.Body = io.NopCloser(bytes.NewReader(body))
	call.serve = func() { s.ownMux.ServeHTTP(w, r) }

	// The guard counts each user once. A route has no user, so each call stands for a new one.
	guard := s.guards.For("route " + pattern)
	w.cutShort = true // It stays so if the handler panics.
	if _, err := guard.Wrap(call).Run(ctx, pipeline.Request{User: rand.Text()}); err != nil {
		return err
	}
	w.cutShort = false
	w.begin()
	return errorOfStatus(w.status)
}

// errorOfStatus tells metrics and the log of a failure that a handler has answered itself.
func errorOfStatus(httpStatus int) error {
	if httpStatus < http.StatusBadRequest {
		return nil
	}
	code := codes.InvalidArgument
	if httpStatus >= http.StatusInternalServerError {
		code = codes.Internal
	}
	for known := codes.Canceled; known <= codes.Unauthenticated; known++ {
		if _, usual := describeCode(known); usual == httpStatus && usual != http.StatusInternalServerError {
			code = known
		}
	}
	return status.Errorf(code, "the route answered with the status %d", httpStatus)
}

type ownCallKey struct{}

// An ownCall is one call to a route of the application. It is a [pipeline.Runner] because
// that is what the guard admits.
type ownCall struct {
	serve   func()
	feed    pipeline.Runner
	failure atomic.Pointer[error] // from WriteError
}

func (c *ownCall) Run(_ context.Context, _ pipeline.Request) (*pipeline.Page, error) {
	c.serve()
	if err := c.failure.Load(); err != nil {
		return nil, *err
	}
	return &pipeline.Page{}, nil
}

func (*ownCall) Now() time.Time { return time.Now() }
