package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/bytedance/sonic"
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/pipeline"
)

// jsonAPI is the HTTP front: it guards, decodes, calls a route and encodes.
type jsonAPI struct {
	server   *Server
	http     *httpServer
	gate     gate
	admin    bool
	routes   map[string]route
	others   http.Handler // if not nil, has the paths that are not routes
	codec    sonic.API
	origins  http.CrossOriginProtection
	loopback bool
	host     string // as configured
}

// A route is a built-in path. With the method POST it gets the request's body.
type route struct {
	method string
	probe  bool // It asks for no credentials, so that an orchestrator can call it.
	handle func(ctx context.Context, body message.Object) (any, error)
}

func (s *Server) newHTTP(port int, l net.Listener, secure *tls.Config) *httpServer {
	h := &httpServer{listener: l, accepted: make(chan struct{})}
	if secure != nil {
		h.listener = tls.NewListener(l, secure)
	}
	api := &jsonAPI{server: s, http: h, gate: s.gate(port), codec: message.JSON(), loopback: onLoopback(l)}
	if api.admin = port == adminPort; api.admin {
		api.routes, api.others, api.host = s.probes(), s.admin, hostname(s.adminAddr)
	} else {
		api.routes, api.host = s.routes(), hostname(s.httpAddr)
	}
	h.Server = http.Server{
		Handler:           api,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       s.readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(httpLog{s, newSeldom()}, "", 0),
		ConnState:         h.track,
	}
	return h
}

// httpLog takes the complaints of net/http, which has one for each failed handshake.
type httpLog struct {
	server     *Server
	handshakes *rate.Sometimes
}

func (l httpLog) Write(line []byte) (int, error) {
	err := errors.New(strings.TrimSpace(string(line)))
	report := func() { l.server.report(context.Background(), slog.LevelWarn, "connection failed", err) }
	if strings.Contains(err.Error(), "TLS handshake error") {
		l.handshakes.Do(report)
	} else {
		report()
	}
	return len(line), nil
}

func (a *jsonAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, builtIn := a.routes[r.URL.Path]
	foreign, stranger := a.checkCaller(r), a.authenticate(r)
	if !builtIn && a.others != nil && foreign == nil && stranger == nil {
		a.http.lastCall(w)
		a.others.ServeHTTP(w, r)
		return
	}
	name, own := "unknown", false // The name labels metrics, so it must not be the caller's text.
	if builtIn {
		name = r.URL.Path
	} else if pattern := a.ownPattern(r); pattern != "" {
		name, own = pattern, true
	}
	reply := &reply{ResponseWriter: w, http: a.http}
	resp, err := a.server.call(r.Context(), name, propagation.HeaderCarrier(r.Header), func(ctx context.Context) (any, error) {
		switch {
		case foreign != nil:
			return nil, foreign
		case stranger != nil && !route.probe:
			a.server.strangers.Add(1)
			a.challenge(w)
			return nil, stranger
		case own:
			return nil, a.runOwn(ctx, reply, r, name)
		case !builtIn:
			return nil, a.noRoute(reply, r)
		case r.Method != route.method && (r.Method != http.MethodHead || route.method != http.MethodGet):
			return nil, reply.wrongMethod(r, route.method)
		}
		return a.run(ctx, reply, r, route)
	})
	if reply.status != 0 { // A route of the application has answered.
		if reply.cutShort {
			panic(http.ErrAbortHandler) // Breaking the connection is the only way left to tell the caller.
		}
		return
	}
	if route.probe && err != nil && foreign == nil && reply.errorStatus == 0 && stranger != nil {
		err = status.Error(status.Code(err), "not ready") // the cause may name hosts, and is in the log
	}

	text, _ := resp.([]byte)
	code := http.StatusOK
	if err != nil {
		st := status.Convert(err)
		name, usual := describeCode(st.Code())
		code = cmp.Or(reply.errorStatus, usual)
		// Strings always encode.
		text, _ = a.codec.Marshal(map[string]map[string]string{"error": {"code": name, "message": st.Message()}})
		// A route that failed may have set these for the answer that it meant to give.
		for _, header := range []string{"Content-Length", "Content-Encoding", "Cache-Control"} {
			w.Header().Del(header)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(code)
	_, _ = w.Write(append(text, '\n')) // a caller that has left cannot be told
}

// run answers a call that has been let in, if there is capacity for it.
func (a *jsonAPI) run(ctx context.Context, w *reply, r *http.Request, route route) ([]byte, error) {
	if r.URL.Path != "/healthz" { // which waits for nothing, and gets the process killed if it is refused
		place, err := a.server.capacity.enter(route.probe)
		if err != nil {
			return nil, err
		}
		defer place.Release(1)
	}
	var body message.Object
	if route.method == http.MethodPost {
		held := reservation{bytes: a.server.capacity.bytes}
		defer held.release()
		text, err := readBody(w, r, &held)
		if err == nil {
			err = held.grow(int64(message.MostValues(text)) * valueBytes)
		}
		if err != nil {
			return nil, err
		}
		if body, err = message.Parse(a.codec, text); err != nil {
			return nil, err
		}
	}
	resp, err := route.handle(ctx, body)
	if err != nil {
		return nil, err
	}
	return a.codec.Marshal(resp)
}

// readBody reads the whole body, and reserves its size in held.
func readBody(w *reply, r *http.Request, held *reservation) (text []byte, err error) {
	if r.ContentLength > maxBodyBytes {
		return nil, w.tooLarge()
	}
	body := http.MaxBytesReader(w.ResponseWriter, r.Body, maxBodyBytes)
	if err = held.grow(r.ContentLength); err == nil {
		text, err = io.ReadAll(&reservingReader{body: body, reservation: held})
	} else if r.Header.Get("Expect") != "" {
		return nil, err // the client is waiting to be asked for the body
	}
	if errors.Is(err, pipeline.ErrOverloaded) {
		// Many clients read no answer until they have sent everything, and would
		// see a broken connection in place of the advice to try again.
		held.release()
		_, _ = io.Copy(io.Discard, body)
		return nil, err
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, w.tooLarge()
	} else if err != nil {
		return nil, invalid("reading the body: %v", err)
	}
	return text, nil
}

func (a *jsonAPI) authenticate(r *http.Request) error {
	if _, password, ok := r.BasicAuth(); ok && a.admin {
		return a.gate.check(r.TLS, password)
	}
	return a.gate.check(r.TLS, bearer(r.Header.Get("Authorization")))
}

func (a *jsonAPI) challenge(w http.ResponseWriter) {
	switch {
	case a.gate.token == nil:
	case a.admin:
		w.Header().Set("WWW-Authenticate", `Basic realm="Winnow admin: any name, and the token as the password"`)
	default:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
}

// checkCaller keeps web pages out. Any content type is accepted, so a page
// could post without a preflight; and one whose own name resolves to loopback
// (DNS rebinding) counts as same-origin, which only its Host gives away.
// Such a page has no credentials, so where they are asked for any Host will do.
func (a *jsonAPI) checkCaller(r *http.Request) error {
	// Check passes every GET, but on the admin port a GET can start a profile, and
	// a browser adds the password unasked. Another site may only link to the front page.
	site := r.Header.Get("Sec-Fetch-Site")
	linked := r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
	if a.origins.Check(r) != nil || a.admin && (site == "cross-site" || site == "same-site") && !linked {
		return status.Error(codes.PermissionDenied, "cross-origin requests from a browser are refused")
	}
	// Over plain HTTP beyond loopback a browser sends no Sec-Fetch headers. A page can
	// hide its Referer but not forge one, so there a browser must come from this host.
	if _, probe := a.routes[r.URL.Path]; a.admin && !probe && site == "" && r.URL.Path != "/" && strings.HasPrefix(r.UserAgent(), "Mozilla/") {
		if from, err := url.Parse(r.Referer()); err != nil || from.Host != r.Host {
			return status.Error(codes.PermissionDenied, "without TLS, a browser must come here from this port's front page")
		}
	}
	host := hostname(r.Host)
	if !a.loopback || !a.gate.open() || host == "" || host == "localhost" || host == a.host || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return status.Error(codes.PermissionDenied, "this server listens on loopback, so the Host header must be localhost or a loopback address")
}

func hostname(hostport string) string {
	return strings.ToLower((&url.URL{Host: hostport}).Hostname())
}

func describeCode(code codes.Code) (name string, httpStatus int) {
	switch code {
	case codes.InvalidArgument:
		return "invalid_argument", http.StatusBadRequest
	case codes.Unauthenticated:
		return "unauthenticated", http.StatusUnauthorized
	case codes.PermissionDenied:
		return "permission_denied", http.StatusForbidden
	case codes.NotFound:
		return "not_found", http.StatusNotFound
	case codes.ResourceExhausted:
		return "resource_exhausted", http.StatusTooManyRequests
	case codes.Canceled:
		return "canceled", 499 // "client closed request", by convention
	case codes.Unimplemented:
		return "unimplemented", http.StatusNotImplemented
	case codes.Unavailable:
		return "unavailable", http.StatusServiceUnavailable
	case codes.DeadlineExceeded:
		return "deadline_exceeded", http.StatusGatewayTimeout
	default:
		return "internal", http.StatusInternalServerError
	}
}
