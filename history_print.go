package winnow

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// PrintHistory writes all of a user's stored history as text, a row to a line, newest first.
func (s *Stores) PrintHistory(ctx context.Context, out io.Writer, user string) error {
	all := func(kind dedupclient.Kind) dedupclient.Window {
		return dedupclient.Window{MaxItems: dedupclient.MaxItems, MaxAge: cmp.Or(s.History().Retention(kind), time.Since(time.Unix(0, 0)))}
	}
	seen, err := s.History().Read(ctx, dedupclient.Query{
		User: user, Now: time.Now(), Sent: all(dedupclient.Sent), Viewed: all(dedupclient.Viewed),
		Intrigued: all(dedupclient.Intrigued), Ignored: all(dedupclient.Ignored),
	})
	if err != nil {
		return err
	}
	for _, kind := range dedupclient.Kinds() {
		if kind >= dedupclient.Intrigued && len(seen.Rows(kind)) == 0 { // most feeds have no signals
			continue
		}
		fmt.Fprintf(out, "%s: %d rows\n", kind, len(seen.Rows(kind)))
		for _, row := range seen.Rows(kind) {
			ids, err := dedupclient.Decode(nil, row.Items)
			if err != nil {
				return err
			}
			names, err := s.Features().Names(ctx, ids)
			if err != nil {
				return err
			}
			for i, id := range ids {
				names[i] = printable(id, names[i])
			}
			fmt.Fprintf(out, "  %s  %s\n", row.Time.UTC().Format("2006-01-02T15:04:05.000Z"), strings.Join(names, " "))
		}
	}
	return nil
}

// printable quotes text, which may hold anything that a terminal would act on.
func printable(id pipeline.ID, text string) string {
	switch {
	case !id.Hashed():
		return text
	case text == "":
		return fmt.Sprintf("#%x", uint64(id))
	}
	return strconv.Quote(text)
}
