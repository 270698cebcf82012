package tune

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/internal/duration"
)

const (
	// counterReplays bounds the search of counters, in which each trial is a replay of its own.
	counterReplays  = 16
	counterRequests = 1000
	// forever is longer than any log.
	forever = 36_500 * duration.Day
)

// scaled returns d times a factor, as a round duration between ten seconds and forever.
func scaled(d time.Duration, factor float64) time.Duration {
	exact := min(float64(d)*factor, float64(forever))
	unit := time.Second
	for _, larger := range []time.Duration{time.Minute, time.Hour, duration.Day} {
		if exact >= 2*float64(larger) {
			unit = larger
		}
	}
	return min(max(time.Duration(math.Round(rounded(exact/float64(unit))))*unit, 10*time.Second), forever)
}

// A counterSpan is the half-life or the window of a counter that the config declares.
type counterSpan struct {
	counter *yaml.Node
	key     string
	was     time.Duration
	tried   []time.Duration
}

// tuneCounters searches the half-lives and windows of the counters that only order the feed.
func (t *tuner) tuneCounters(ctx context.Context, trend replay.Trend) error {
	spans := t.counterSpans()
	if len(spans) == 0 {
		return nil
	}
	scored, err := t.score(ctx, "replaying the counters as they are", counterRequests, nil)
	if err != nil {
		return err
	}
	best, replays := scored[0], 0
	// Each counter gets its first turn before any that moved gets another.
	for ; len(spans) > 0; spans = spans[1:] {
		span := spans[0]
		name, node := get(span.counter, "name").Value, get(span.counter, span.key)
		current, _ := duration.Parse(node.Value) // It was read before, or written here.
		before, kept := best, node.Value
		for _, value := range []time.Duration{trend.HalfLife, scaled(current, 3), scaled(current, 1.0/3)} {
			if slices.Contains(span.tried, value) || replays == counterReplays {
				continue
			}
			span.tried, node.Value = append(span.tried, value), format(value)
			if _, err := t.config(); err != nil {
				continue // The value is beyond what such a counter may have.
			}
			replays++
			if scored, err = t.score(ctx, fmt.Sprintf("trying %s of %s for %s", span.key, node.Value, name), counterRequests, nil); err != nil {
				return err
			}
			if scored[0].clearlyBeats(before) && scored[0].total() > best.total() {
				best, kept = scored[0], node.Value
			}
		}
		if node.Value = kept; best.total() > before.total() {
			spans = append(spans, span)
		} else if current != span.was {
			span.counter.HeadComment = strings.TrimSpace(fmt.Sprintf("%s\n# %s was %s", span.counter.HeadComment, span.key, format(span.was)))
			t.changes = append(t.changes, fmt.Sprintf("%s of %s: %s, was %s", span.key, name, kept, format(span.was)))
		}
	}
	return nil
}

func (t *tuner) counterSpans() (spans []counterSpan) {
	for _, counter := range get(t.doc.root, "features", "counters").Content {
		name := get(counter, "name").Value
		used := slices.ContainsFunc(t.stages(), func(stage *yaml.Node) bool { return mentions(stage, name) })
		if !used || !t.onlyOrders(name) || t.usedElsewhere(name) {
			continue
		}
		for _, key := range []string{"half_life", "window"} {
			if was, err := duration.Parse(get(counter, key).Value); err == nil && was > 0 {
				spans = append(spans, counterSpan{counter, key, was, []time.Duration{was}})
			}
		}
	}
	return spans
}

// onlyOrders reports whether the feed uses a column or parameter only to retrieve and score.
// What a filter, a cap or a condition reads is a rule of the user's, and is not for a search to
// loosen.
func (t *tuner) onlyOrders(name string) bool {
	names := []string{name} // with the columns that are computed from it
	for _, stage := range t.stages() {
		mentionedIn := func(node *yaml.Node) bool {
			return slices.ContainsFunc(names, func(name string) bool { return mentions(node, name) })
		}
		if !mentionedIn(stage) {
			continue
		}
		orders := slices.Contains([]string{"trending", "popular", "fetch", "compute", "score", "weighted_sum"}, kindOf(stage))
		if !orders || mentionedIn(get(stage, "when")) {
			return false
		}
		if kindOf(stage) == "compute" {
			names = append(names, get(stage, "into").Value)
		}
	}
	return true
}

// usedElsewhere reports whether a counter feeds a rate, a field or another feed, none of which
// the replay judges.
func (t *tuner) usedElsewhere(counter string) bool {
	root, feeds := t.doc.root, get(t.doc.root, "feeds")
	others := []*yaml.Node{get(root, "features", "rates"), get(root, "fields"), get(feeds, t.feed.Name(), "fields")}
	for i := 0; i < len(feeds.Content); i += 2 {
		if feeds.Content[i].Value != t.feed.Name() {
			others = append(others, feeds.Content[i+1])
		}
	}
	return slices.ContainsFunc(others, func(node *yaml.Node) bool { return mentions(node, counter) })
}
