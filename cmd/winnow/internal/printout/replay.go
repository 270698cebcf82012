// Package printout writes the results of commands as text for a terminal.
package printout

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/internal/duration"
)

// Replay prints how each contender and each source did.
func Replay(out io.Writer, r *replay.Result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d requests by %d users, from %s to %s, on the feed %s; 95%% intervals by user\n\n",
		r.Requests, r.Users, r.First.Format(time.DateOnly), r.Last.Format(time.DateOnly), r.Feed)
	heads := fmt.Sprintf("\tNDCG@%d\t× most-popular\t× trending\trecall\tcoverage\talready viewed\trows read", replay.PageSize)
	if len(r.Arms) > 0 {
		heads += "\t× control"
	}
	fmt.Fprintln(table, heads)
	var notes strings.Builder
	line := func(name string, s replay.Score) {
		cells := []string{
			name, estimate("%.4f", s.NDCG, s.NDCGInterval), ratioText(s.ToMostPopular), ratioText(s.ToTrending),
			estimate("%.3f", s.Recall, s.RecallInterval),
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
	line("trending", r.Trending)
	line("pipeline", r.Pipeline)
	for _, arm := range r.Arms {
		line(arm.Experiment+"/"+arm.Name, arm.Score)
	}
	fmt.Fprint(table, notes.String())
	fmt.Fprintln(table, trendText(r.Trend))

	fmt.Fprintln(table, "\nsource\tcandidates\trecall\tfound by it alone")
	for _, s := range r.Sources {
		fmt.Fprintf(table, "%s\t%.0f\t%.3f\t%.3f\n", s.Name, s.Candidates, s.Recall, s.Alone)
	}
	fmt.Fprintf(table, "all together\t\t%.3f\n", r.SourcesRecall)
	return table.Flush()
}

func trendText(t replay.Trend) string {
	counted, chosen := "all events", fmt.Sprintf("tuned on %d earlier requests", t.TunedOn)
	if t.RelevantOnly {
		counted = "relevant events"
	}
	if t.TunedOn == 0 {
		chosen = "a guess, since there are no earlier requests to tune it on"
	}
	return fmt.Sprintf("trending counts %s with a half-life of %s, %s", counted, duration.Format(t.HalfLife), chosen)
}

// ReplayWarnings names what makes a result say less than it seems to.
func ReplayWarnings(out io.Writer, r *replay.Result) {
	for _, column := range r.MissingColumns {
		fmt.Fprintf(out, "warning: the column %s is missing for every candidate of every request, so this replay says nothing of it\n", column)
	}
	for _, action := range r.UnearnedLabels {
		fmt.Fprintf(out, "warning: no event earns the label of the action %q\n", action)
	}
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
