package admin

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
)

const defaultHistory, maxHistory = 50, 1000

// A userHistory is what /history shows.
type userHistory struct {
	User      string        `json:"user"`
	Histories []kindHistory `json:"histories"`
	Notices   []notice      `json:"notices,omitempty"`
}

// A kindHistory is the latest items of one kind, newest first.
type kindHistory struct {
	Kind  string         `json:"kind"`
	Items []*historyItem `json:"items"`
	// More says that there are earlier items too.
	More bool `json:"more"`
}

type historyItem struct {
	titled
	Time time.Time `json:"time"`
}

// history lists what a user was sent and has viewed, and their signals if they have any.
func (h *handler) history(ctx context.Context, query url.Values) (any, error) {
	user := query.Get("user")
	limit, err := wholeNumber(query, "limit", defaultHistory, 1, maxHistory)
	switch {
	case err != nil:
		return nil, err
	case h.History == nil:
		return nil, invalid("this admin page was given no history; see admin.Config.History")
	case user == "":
		return nil, nil
	}
	seen, err := h.History.Read(ctx, h.latestHistory(user, limit+1))
	if err != nil {
		return nil, err
	}

	answer := &userHistory{User: user}
	var shown []*titled
	for _, kind := range dedupclient.Kinds() {
		list, err := listRows(kind, seen.Rows(kind), limit)
		if err != nil {
			return nil, err
		}
		for _, it := range list.Items {
			shown = append(shown, &it.titled)
		}
		if len(list.Items) > 0 || kind == dedupclient.Sent || kind == dedupclient.Viewed {
			answer.Histories = append(answer.Histories, list)
		}
	}
	answer.Notices = append(h.checkUser(ctx, user), h.entitle(ctx, shown)...)
	return answer, nil
}

// latestHistory returns the query for a user's latest items of each kind, however old they are.
func (h *handler) latestHistory(user string, items int) dedupclient.Query {
	now := h.feed.Now()
	window := func(kind dedupclient.Kind) dedupclient.Window {
		return dedupclient.Window{MaxItems: items, MaxAge: cmp.Or(h.History.Retention(kind), now.Sub(time.Unix(0, 0)))}
	}
	return dedupclient.Query{
		User: user, Now: now, Sent: window(dedupclient.Sent), Viewed: window(dedupclient.Viewed),
		Intrigued: window(dedupclient.Intrigued), Ignored: window(dedupclient.Ignored),
	}
}

func listRows(kind dedupclient.Kind, rows []dedupclient.Row, limit int) (kindHistory, error) {
	list := kindHistory{Kind: kind.String(), Items: []*historyItem{}}
	for _, row := range rows {
		ids, err := dedupclient.Decode(nil, row.Items)
		if err != nil {
			return list, err
		}
		at := row.Time.UTC()
		if kind == dedupclient.Viewed {
			at = at.Truncate(time.Minute) // The views of a minute share a row, so no more is known of each.
		}
		for _, id := range ids {
			if list.More = len(list.Items) == limit; list.More {
				return list, nil
			}
			list.Items = append(list.Items, &historyItem{titled{id: id}, at})
		}
	}
	return list, nil
}
