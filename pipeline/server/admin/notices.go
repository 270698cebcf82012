package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// checkTimeout bounds the reads that check the ids of a dry run.
const checkTimeout = 2 * time.Second

// A notice says why an answer may not be about what the person meant, or may not be whole.
type notice struct {
	// Field is the field of the query that it is about.
	Field   string     `json:"field"`
	Problem noticeKind `json:"problem"`
	Message string     `json:"message"`
	// Near is a value for that field which is spelt nearly the same, and may be the one meant.
	Near string `json:"near,omitempty"`
}

type noticeKind string

const (
	unknown    noticeKind = "unknown"    // nothing is stored under the id
	stray      noticeKind = "stray"      // the id has characters that cannot be seen
	unchecked  noticeKind = "unchecked"  // a store could not be read
	needsUser  noticeKind = "needs_user" // the request can be found only with its user
	incomplete noticeKind = "incomplete" // the page log has dropped pages
)

// Notices returns those of the answer on the screen.
func (s screen) Notices() []notice {
	switch found := s.Found.(type) {
	case *servedPages:
		return found.Notices
	case *userHistory:
		return found.Notices
	}
	if s.Result != nil {
		return s.Result.Notices
	}
	return nil
}

// checkDryRun checks the user and the item that a dry run was asked about.
func (h *handler) checkDryRun(ctx context.Context, req pipeline.Request, runs []*run) []notice {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	notices := h.checkUser(ctx, req.User)
	// An item that some stage knew of exists, even if the store has nothing on it.
	if slices.ContainsFunc(runs, func(r *run) bool { return r.WhyNot != nil && r.WhyNot.Outcome != "not_offered" }) {
		return notices
	}
	return append(notices, h.checkItem(ctx, req.Follow)...)
}

func (h *handler) checkUser(ctx context.Context, user string) []notice {
	if h.History == nil {
		return checkID("user", user, "", nil)
	}
	return checkID("user", user, "history, events or attributes", func(user string) (bool, error) { return h.knowsUser(ctx, user) })
}

func (h *handler) checkItem(ctx context.Context, id string) []notice {
	if h.Features == nil {
		return checkID("item", id, "", nil)
	}
	return checkID("item", id, "events or attributes", func(id string) (bool, error) {
		return h.Features.Knows(ctx, featureclient.Item, pipeline.IDOf(id), h.feed.Now())
	})
}

func (h *handler) knowsUser(ctx context.Context, user string) (bool, error) {
	q := h.latestHistory(user, 1)
	q.Logged.Latest = 1
	seen, err := h.History.Read(ctx, q)
	if err != nil {
		return false, err
	}
	if seen.RowsRead() > 0 || len(seen.Rows(dedupclient.Logged)) > 0 {
		return true, nil
	}
	if h.Features == nil {
		return false, nil
	}
	recent, err := h.Features.Lists(ctx, featureclient.RecentList(user))
	if err != nil || len(recent[0]) > 0 {
		return err == nil, err
	}
	return h.Features.Knows(ctx, featureclient.User, pipeline.IDOf(user), q.Now)
}

// checkID returns the notice, if any, that the id in a field calls for. The function knows looks
// for the kinds of data that stored names. It is nil if there is no store to ask.
func checkID(field, id, stored string, knows func(id string) (bool, error)) []notice {
	if id == "" {
		return nil
	}
	known, hasStrays := true, withoutStrays(id) != id
	n := notice{Field: field, Near: withoutStrays(id)}
	var err error
	if knows != nil {
		if known, err = knows(id); err == nil && (!known || hasStrays) {
			n.Near, err = nearMatch(id, knows)
		}
	}
	switch {
	case err != nil:
		n.Problem, n.Near = unchecked, ""
		n.Message = fmt.Sprintf("It is not certain that the %s “%s” exists: %v", field, visible(id), err)
	case !known:
		n.Problem = unknown
		n.Message = fmt.Sprintf("The %s “%s” is unknown: no %s are stored under that id.", field, visible(id), stored)
	case hasStrays:
		n.Problem = stray
		n.Message = fmt.Sprintf("The %s “%s” has white space or invisible characters, which are part of its id.", field, visible(id))
	default:
		return nil
	}
	return []notice{n}
}

// nearMatch returns a known id that differs from this one only by what copying or typing often
// changes: stray characters, quotes around it, or the case of its letters. It returns "" for none.
func nearMatch(id string, knows func(id string) (bool, error)) (string, error) {
	clean := withoutStrays(id)
	bare := strings.Trim(clean, "\"'`“”,")
	tried := []string{"", id}
	for _, other := range []string{clean, bare, strings.ToLower(bare), strings.ToUpper(bare)} {
		if slices.Contains(tried, other) || pipeline.CheckID(other) != nil {
			continue
		}
		tried = append(tried, other)
		if known, err := knows(other); err != nil {
			return "", err
		} else if known {
			return other, nil
		}
	}
	return "", nil
}

// withoutStrays removes the white space around text, makes each run of it within a single space,
// and removes the characters that do not print.
func withoutStrays(text string) string {
	printed := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) || unicode.IsSpace(r) {
			return r
		}
		return -1
	}, text)
	return strings.Join(strings.Fields(printed), " ")
}

// visible spells an id so that each of its characters can be seen. A browser would hide a space at
// either end or beside another, so that is ␣. A character that does not print is its code.
func visible(id string) string {
	var spelt strings.Builder
	for i, r := range id {
		switch {
		case r == ' ' && (i == 0 || i == len(id)-1 || id[i-1] == ' ' || id[i+1] == ' '):
			spelt.WriteRune('␣')
		case !unicode.IsPrint(r):
			fmt.Fprintf(&spelt, "‹%U›", r)
		default:
			spelt.WriteRune(r)
		}
	}
	return spelt.String()
}
