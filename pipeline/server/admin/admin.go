// Package admin is the page on which an operator sees why a user gets a feed: the
// stages' timeline, the funnel of candidates, each item's sources, features and
// scores, why another item is absent, and two arms side by side. It also looks up the pages
// that were served, a user's history, and an item by its title.
//
// Every explanation is a dry run. It marks nothing sent, holds up none of the user's
// real requests, logs no exposure, and is in no trace or metric of the process.
//
// The handler authenticates nobody, and shows any user's feed. Mount it with
// server.WithAdmin, which asks for the credentials and keeps other sites out. Its
// paths are / and /status.json, and /explain, /served, /history and /items, each
// also with .json.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/pagelog"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/telemetry"
)

// atOnce bounds the explanations and lookups under way. They pass the guard by, so as to work under
// overload, and an override can make one far costlier than a real request.
const atOnce = 2

// Config names what serves beside the pipeline. Every field may be left out.
type Config struct {
	// Experiments gives dry runs the user's real arms. If it is an [experiment.Set] or
	// an [experiment.Live], an arm can be forced too.
	Experiments experiment.Source
	// Features gives items their titles and other labels, and has the cache to report.
	Features *featureclient.Client
	// History shows what a user was sent and has viewed, and tells a known user from an unknown one.
	History dedupclient.History
	// Pages is the log that wraps the feeds which serve, and has the pages that they served.
	Pages *pagelog.Log
	// Guard is the one given to server.WithGuard.
	Guard *overload.Guard
	// Guards are those given to server.WithGuards, for a server of a [pipeline.Feeds].
	Guards *overload.Guards
	// Telemetry is the one given to server.WithTelemetry. It knows the circuit breakers, and
	// the recent requests and events.
	Telemetry *telemetry.Telemetry
	// Process is the state of the config, the store and its builds.
	Process Process
}

// A handler answers one request, about one feed.
type handler struct {
	Config
	feed  *pipeline.Pipeline
	feeds []string // the names of all that are served
	slots *semaphore.Weighted
}

// choose returns the handler for the feed that a request names, or with no name for the
// first. With an error it returns the first too, so that the form can still be drawn.
func choose(feeds []*pipeline.Pipeline, name string, c Config, slots *semaphore.Weighted) (*handler, error) {
	h := &handler{Config: c, feed: feeds[0], slots: slots}
	for _, feed := range feeds {
		h.feeds = append(h.feeds, feed.Name())
		if feed.Name() == name {
			h.feed = feed
		}
	}
	if h.Guard == nil && h.Guards != nil {
		h.Guard = h.Guards.For(h.feed.Name())
	}
	if name != "" && name != h.feed.Name() {
		return h, invalid("unknown feed %.80q; there are %s", name, strings.Join(h.feeds, ", "))
	}
	return h, nil
}

// New returns the admin page of feed. It is safe for concurrent use. Its links are
// relative, so it works under a prefix too.
func New(feed *pipeline.Pipeline, c Config) http.Handler {
	return NewLive(func() ([]*pipeline.Pipeline, Config) { return []*pipeline.Pipeline{feed}, c })
}

// NewLive is [New] for a service that has several feeds, or replaces them when it reloads.
// Each request calls current once. The first feed is shown unless the request names another.
func NewLive(current func() ([]*pipeline.Pipeline, Config)) http.Handler {
	view, slots := newView(), semaphore.NewWeighted(atOnce)
	mux := http.NewServeMux()
	// serve adds a path. The error that answer gets says that the request names an unknown feed.
	serve := func(pattern string, answer func(http.ResponseWriter, *http.Request, *handler, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			feeds, c := current()
			if len(feeds) == 0 {
				view.answerWithoutFeeds(w, r, c)
				return
			}
			h, err := choose(feeds, r.URL.Query().Get("feed"), c, slots)
			answer(w, r, h, err)
		})
	}
	// Other sites may link to the front page, so it runs nothing, and reads only the feed's name.
	serve("GET /{$}", func(w http.ResponseWriter, _ *http.Request, h *handler, err error) {
		view.render(w, statusOf(err), screen{Status: h.status(), Err: err})
	})
	serve("GET /explain", func(w http.ResponseWriter, r *http.Request, h *handler, err error) {
		if redirectRequestID(w, r, "served") {
			return
		}
		var result *explanation
		if err == nil {
			result, err = h.explain(r.Context(), r.URL.RawQuery)
		}
		view.render(w, statusOf(err), screen{Status: h.status(), Form: form{r.URL.Query()}, Result: result, Err: err})
	})
	serve("GET /explain.json", func(w http.ResponseWriter, r *http.Request, h *handler, err error) {
		if redirectRequestID(w, r, "served.json") {
			return
		}
		var result *explanation
		if err == nil {
			result, err = h.explain(r.Context(), r.URL.RawQuery)
		}
		writeJSON(w, result, err)
	})
	for _, l := range lookups() {
		serve("GET /"+l.name, func(w http.ResponseWriter, r *http.Request, h *handler, err error) {
			var found any
			if err == nil {
				found, err = h.lookUp(r.Context(), l, r.URL.RawQuery)
			}
			view.render(w, statusOf(err), screen{Status: h.status(), Form: form{r.URL.Query()}, Lookup: l.name, Found: found, Err: err})
		})
		serve("GET /"+l.name+".json", func(w http.ResponseWriter, r *http.Request, h *handler, err error) {
			var found any
			if err == nil {
				found, err = h.lookUp(r.Context(), l, r.URL.RawQuery)
			}
			if err == nil && found == nil {
				err = invalid("%s is missing", l.needs)
			}
			writeJSON(w, found, err)
		})
	}
	serve("GET /status.json", func(w http.ResponseWriter, _ *http.Request, h *handler, err error) {
		writeJSON(w, h.status(), err)
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", view.policy)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin") // by which the server knows the page's own links over plain HTTP
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		mux.ServeHTTP(w, r)
	})
}

func statusOf(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, pipeline.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, pipeline.ErrOverloaded):
		return http.StatusTooManyRequests
	case errors.Is(err, pipeline.ErrUnavailable):
		return http.StatusServiceUnavailable
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}

// writeJSON answers with value, or with failure if that is not nil. An explanation of runs that
// failed holds the failure itself.
func writeJSON(w http.ResponseWriter, value any, failure error) {
	if e, _ := value.(*explanation); failure != nil && e == nil {
		value = map[string]map[string]string{"error": {"message": failure.Error()}}
	}
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(statusOf(failure))
	_, _ = w.Write(append(text, '\n')) // a caller that has left cannot be told
}
