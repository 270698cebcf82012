package server

import (
	"net/http"
	"strings"
)

// A reply is a [http.ResponseWriter] that remembers what has been sent, so that the
// server knows whether it can still answer with an error of its own.
type reply struct {
	http.ResponseWriter
	http *httpServer

	status      int  // what was sent, or 0 if nothing was
	errorStatus int  // if not 0, a status that is more exact than that of the error's code
	cutShort    bool // The route failed after it had begun to answer.
}

func (w *reply) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.http.lastCall(w.ResponseWriter)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *reply) Write(p []byte) (int, error) {
	w.begin()
	return w.ResponseWriter.Write(p)
}

// Flush implements [http.Flusher].
func (w *reply) Flush() {
	w.begin()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // The next write reports a caller that has left.
}

// begin sends the status 200, unless one has been sent.
func (w *reply) begin() {
	if w.status == 0 {
		w.WriteHeader(http.StatusOK)
	}
}

// tooLarge returns the error for a body over the limit, and sets its status.
func (w *reply) tooLarge() error {
	w.errorStatus = http.StatusRequestEntityTooLarge
	return invalid("the body is over the limit of %d MiB", maxBodyBytes>>20)
}

// wrongMethod returns the error for a method that the path does not take, and sets its status.
func (w *reply) wrongMethod(r *http.Request, allowed ...string) error {
	w.errorStatus = http.StatusMethodNotAllowed
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return invalid("%.200s takes %s", r.URL.Path, strings.Join(allowed, ", "))
}
