package admin

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/pipeline"
)

// lookupTimeout bounds the reads behind one answer.
const lookupTimeout = 10 * time.Second

// A lookup is a question about what is stored. It runs no feed.
type lookup struct {
	// name is its path, and the name of the template that draws it.
	name string
	// fields are those that its query may have.
	fields []string
	// needs says which of them ask something.
	needs string
	// answer returns nil if the query asks nothing yet.
	answer func(h *handler, ctx context.Context, query url.Values) (any, error)
}

func lookups() []lookup {
	return []lookup{
		{"served", []string{"feed", "user", "request_id", "limit"}, "request_id or user", (*handler).served},
		{"history", []string{"feed", "user", "limit"}, "user", (*handler).history},
		{"items", []string{"feed", "user", "title", "skip"}, "title", (*handler).items},
	}
}

// lookUp checks a query and answers it.
func (h *handler) lookUp(ctx context.Context, l lookup, rawQuery string) (any, error) {
	query, err := parseQuery(rawQuery, l.fields, nil)
	if err != nil {
		return nil, err
	}
	if user := query.Get("user"); user != "" {
		if err := pipeline.CheckID(user); err != nil {
			return nil, invalid("user %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(hooks.Mute(ctx), lookupTimeout)
	defer cancel()
	if err := h.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer h.slots.Release(1)
	return l.answer(h, ctx, query)
}

// redirectRequestID sends a question about a request id on to the path of served pages, since a dry
// run has no such field. It reports whether it did.
func redirectRequestID(w http.ResponseWriter, r *http.Request, path string) bool {
	query := r.URL.Query()
	if !query.Has("request_id") {
		return false
	}
	// http.Redirect would make the path absolute, which is wrong under a prefix.
	w.Header().Set("Location", form{query}.To(path, "request_id", query.Get("request_id")))
	w.WriteHeader(http.StatusSeeOther)
	return true
}

// A titled is an item as a lookup shows it.
type titled struct {
	id pipeline.ID
	// ID is empty for a hashed id whose text the store does not have.
	ID    string `json:"id"`
	Title string `json:"title,omitempty"`
}

// entitle gives items their titles, and the text of their ids where they lack it. If that fails it
// returns a notice, since the rest of the answer still holds.
func (h *handler) entitle(ctx context.Context, all []*titled) []notice {
	var distinct []*item
	byID := map[pipeline.ID]*item{}
	for _, t := range all {
		if t.ID == "" && !t.id.Hashed() {
			t.ID = strconv.FormatUint(uint64(t.id), 10)
		}
		if byID[t.id] == nil {
			byID[t.id] = &item{id: t.id, ID: t.ID}
			distinct = append(distinct, byID[t.id])
		}
	}
	err := h.label(ctx, h.feed.Now(), distinct)
	for _, t := range all {
		t.ID, t.Title = byID[t.id].ID, byID[t.id].Title()
	}
	if err != nil {
		return []notice{{Field: "item", Problem: unchecked, Message: "The titles could not be read: " + err.Error()}}
	}
	return nil
}

// To returns a path with a query of the given names and values, and of this form's feed and user
// unless those are among them. Empty values are left out.
func (f form) To(path string, namesAndValues ...string) string {
	query := url.Values{"feed": {f.Get("feed")}, "user": {f.Get("user")}}
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		query.Set(namesAndValues[i], namesAndValues[i+1])
	}
	return form{query}.Link(path, "")
}

// With returns the link to the same question with one field changed.
func (f form) With(path, name, value string) string {
	query := url.Values{}
	maps.Copy(query, f.Values)
	query.Set(name, value)
	return form{query}.Link(path, "")
}
