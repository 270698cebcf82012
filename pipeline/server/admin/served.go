package admin

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/dedupclient/pagelog"
	"github.com/winnowfeed/winnow/pipeline"
)

const defaultPages, maxPages = 20, 200

// servedPages is what /served shows.
type servedPages struct {
	Pages []servedPage `json:"pages"`
	// More says that there are earlier pages too.
	More    bool     `json:"more"`
	Notices []notice `json:"notices,omitempty"`

	sources []string // each that any page names, once
}

type servedPage struct {
	Time      time.Time     `json:"time"`
	User      string        `json:"user"`
	Feed      string        `json:"feed"`
	RequestID string        `json:"request_id"`
	Retried   bool          `json:"retried"`
	Arms      []arm         `json:"arms"`
	Exhausted bool          `json:"exhausted"`
	Degraded  []string      `json:"degraded"`
	Items     []*servedItem `json:"items"`
}

type servedItem struct {
	titled
	Rank    int      `json:"rank"`
	Score   number   `json:"score"`
	Sources []string `json:"sources"`
}

// served finds the pages of a user, of a request, or of both.
func (h *handler) served(ctx context.Context, query url.Values) (any, error) {
	limit, err := wholeNumber(query, "limit", defaultPages, 1, maxPages)
	q := pagelog.Query{User: query.Get("user"), RequestID: query.Get("request_id"), Limit: limit + 1, Now: h.feed.Now()}
	switch {
	case err != nil:
		return nil, err
	case h.Pages == nil:
		return nil, invalid("this process keeps no log of served pages; see history.page_log_mib in its config")
	case q.User == "" && q.RequestID == "":
		return nil, nil
	}
	entries, err := h.Pages.Find(ctx, q)
	if err != nil {
		return nil, err
	}

	answer := &servedPages{Pages: []servedPage{}, More: len(entries) > limit}
	var shown []*titled
	for _, entry := range entries[:min(len(entries), limit)] {
		page := newServedPage(entry)
		for _, it := range page.Items {
			shown = append(shown, &it.titled)
			answer.sources = append(answer.sources, it.Sources...)
		}
		answer.Pages = append(answer.Pages, page)
	}
	slices.Sort(answer.sources)
	answer.sources = slices.Compact(answer.sources)
	answer.Notices = append(h.checkUser(ctx, q.User), h.entitle(ctx, shown)...)
	if len(entries) == 0 && q.RequestID != "" {
		answer.Notices = append(answer.Notices, h.requestNotFound(ctx, q))
	}
	if dropped := h.Pages.Dropped(); dropped > 0 {
		message := fmt.Sprintf("Pages may be missing: this replica has dropped %d since it started. Its log says why.", dropped)
		answer.Notices = append(answer.Notices, notice{Field: "request_id", Problem: incomplete, Message: message})
	}
	return answer, nil
}

func newServedPage(entry pagelog.Entry) servedPage {
	p := entry.Page
	page := servedPage{
		Time: entry.Time, User: entry.User, Feed: p.Feed, RequestID: p.RequestID, Retried: p.Retried,
		Arms: []arm{}, Exhausted: p.Exhausted, Degraded: append([]string{}, p.Degraded...), Items: []*servedItem{},
	}
	for _, a := range p.Arms {
		page.Arms = append(page.Arms, arm{Name: armName(a), Forced: a.Forced})
	}
	for i, it := range p.Items {
		page.Items = append(page.Items, &servedItem{titled{id: pipeline.IDOf(it.ID), ID: it.ID}, i + 1, number(it.Score), it.Sources})
	}
	return page
}

// requestNotFound says where else the page of a request might be. It does not name the user that
// the log may remember for the request, since that user may have been deleted.
func (h *handler) requestNotFound(ctx context.Context, q pagelog.Query) notice {
	n := notice{Field: "request_id", Problem: unknown}
	n.Message = fmt.Sprintf("This user has no page of the request “%s” from the last hour.", visible(q.RequestID))
	if q.User == "" {
		n.Problem = needsUser
		n.Message = fmt.Sprintf("This replica does not know the request “%s”. Give its user too: "+
			"another replica may have served it, or this one some time ago. Pages are kept for an hour, and go with a deleted user.", visible(q.RequestID))
	}
	// The notice holds whether or not a near match can be looked for.
	n.Near, _ = nearMatch(q.RequestID, func(id string) (bool, error) {
		q.RequestID = id
		entries, err := h.Pages.Find(ctx, q)
		return len(entries) > 0, err
	})
	return n
}

// Hue tells the sources apart.
func (s *servedPages) Hue(source string) int { return slices.Index(s.sources, source) % hues }
