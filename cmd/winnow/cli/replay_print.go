package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/winnowfeed/winnow/ingest/replay"
)

func printReplay(out io.Writer, r *replay.Result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d requests by %d users, from %s to %s, on the feed %s; 95%% intervals by user\n\n",
		r.Requests, r.Users, r.First.Format(time.DateOnly), r.Last.Format(time.DateOnly), r.Feed)
	heads := fmt.Sprintf("\tNDCG@%d\t× most-popular\trecall\tcoverage\talready viewed\trows read", replay.PageSize)
	if len(r.Arms) > 0 {
		heads += "\t× control"
	}
	fmt.Fprintln(table, heads)
	var notes strings.Builder
	line := func(name string, s replay.Score) {
		cells := []string{
			name, estimate("%.4f", s.NDCG, s.NDCGInterval), ratioText(s.ToMostPopular), estimate("%.3f", s.Recall, s.RecallInterval),
			fmt.Sprintf("%.1f%%", 100*s.Coverage), fmt.Sprintf("%.1f%%", 100*s.Viewed), fmt.Sprintf("%.0f", s.RowsRead),
		}
		if len(r.Arms) > 0 {
			cells = append(cells, ratioText(s.ToControl))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
		for _, stage := range slices.Sorted(maps.Keys(s.Degraded)) {
			fmt.Fprintf(&notes, "%s: stage %s was degraded in %d requests\n", name, stage, s.Degraded[stage])
		}
	}
	line("most-popular", r.MostPopular)
	line("pipeline", r.Pipeline)
	for _, arm := range r.Arms {
		line(arm.Experiment+"/"+arm.Name, arm.Score)
	}
	fmt.Fprint(table, notes.String())
	return table.Flush()
}

func estimate(format string, value float64, interval replay.Interval) string {
	if interval == nil {
		return fmt.Sprintf(format, value)
	}
	return fmt.Sprintf(format+" ["+format+", "+format+"]", value, interval[0], interval[1])
}

func ratioText(r *replay.Ratio) string {
	if r == nil {
		return "-"
	}
	return estimate("%.2f", r.Value, r.Interval)
}
