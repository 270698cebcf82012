// Package tune searches, by replay, for the config that best predicts what users did.
//
// All of the search sees only the first four fifths of the events. The last fifth is replayed
// once the config is settled, to report its gain.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/pipeline"
)

var (
	// The search asks for no page among the earliest events, when the store is emptier than a
	// live one would be.
	searchSpan  = replay.Span{From: 0.4, To: 0.8}
	heldOutSpan = replay.Span{From: 0.8, To: 1}
)

// heldOutRequests bounds the two last replays, which on a long log would take ten times as long as the search.
const heldOutRequests = 20_000

// An Input says what to tune, and on what.
type Input struct {
	// Past gives the data, the updates, the feed and the goal.
	Past winnow.ReplayInput
	// Config is the text of the config to start from, which may be empty. Path is where it is.
	Config  []byte
	Path    string
	Options []winnow.Option
	// Step is told of each pass over the events as it begins. Past.Progress then follows it.
	Step func(what string)
}

// A Result is a tuned config, and how it did on the events that were held out.
type Result struct {
	Config []byte
	// Changes says in words what the search changed.
	Changes []string
	// Tuned is the replay of Config, and Start that of the config as it was given.
	Tuned, Start *replay.Result
}

// A tuner is a search under way.
type tuner struct {
	Input
	doc     *document // the best config so far
	feed    *pipeline.Pipeline
	changes []string
}

// Run tunes the feed of a config. If the config leaves its feed to the built-in pipeline, Run
// drafts one to suit the events.
func Run(ctx context.Context, in Input) (*Result, error) {
	t := &tuner{Input: in}
	err := t.search(ctx)
	result := &Result{Changes: t.changes}
	if err == nil {
		err = t.judge(ctx, result)
	}
	if errors.Is(err, replay.ErrNoVisits) {
		return nil, errors.New("there are too few visits to tune on: some must begin between 40% and 80% of the events, and some after that")
	} else if err != nil {
		return nil, err
	}
	t.doc.setHeader(result.Verdict())
	result.Config, err = t.doc.text()
	return result, err
}

func (t *tuner) search(ctx context.Context) error {
	start, err := winnow.ParseConfig(t.Path, t.Config)
	if err != nil {
		return err
	}
	if t.doc, err = parseDocument(t.Config); err != nil {
		return err
	}
	// The given text is built first, so that an error has the line of the user's own file.
	if err := t.buildFeed(ctx, start); err != nil {
		return err
	}
	t.Step("finding how fast items go stale")
	trend, err := (&replay.Replay{
		Events: t.Past.Data.Events, Span: heldOutSpan, Goal: t.Past.Goal, ViewActions: start.Events.Viewed,
		ViewWindow: replay.ViewWindow{MaxItems: 10_000, MaxAge: forever},
	}).Trend(ctx)
	if err != nil {
		return err
	}
	var settled []string
	if t.canDraft(start) {
		settled, err = t.draftFeed(ctx, start, trend)
	} else if err = t.tuneCounters(ctx, trend); err == nil {
		settled, err = t.tuneWeights(ctx)
	}
	if err != nil {
		return err
	}
	return t.tuneParams(ctx, settled)
}

// buildFeed sets t.feed, from which the search learns what parameters there are.
func (t *tuner) buildFeed(ctx context.Context, cfg winnow.Config) error {
	return winnow.ReplayTrials(ctx, cfg, t.Past, func(feed *pipeline.Pipeline) replay.Trials {
		t.feed = feed
		return replay.Trials{}
	}, t.Options...)
}

// config returns the config that doc now holds.
func (t *tuner) config() (winnow.Config, error) {
	text, err := t.doc.text()
	if err != nil {
		return winnow.Config{}, err
	}
	return winnow.ParseConfig(cmp.Or(t.Path, "the tuned config"), text)
}

// replay runs trials of the best config so far, on at most so many requests from the span of the search.
func (t *tuner) replay(ctx context.Context, step string, requests int, trials replay.Trials) error {
	cfg, err := t.config()
	if err != nil {
		return err
	}
	t.Step(step)
	past := t.Past
	past.Span, past.MaxRequests = searchSpan, requests
	return winnow.ReplayTrials(ctx, cfg, past, func(feed *pipeline.Pipeline) replay.Trials {
		t.feed = feed
		return trials
	}, t.Options...)
}

// score returns how each of the overrides did on the same requests.
func (t *tuner) score(ctx context.Context, step string, requests int, overrides ...pipeline.Params) ([]scores, error) {
	all, users := make([]scores, len(overrides)), numbering{}
	err := t.replay(ctx, step, requests, replay.Trials{Params: overrides, Observe: func(o replay.Outcome) {
		all[o.Trial].add(users.of(o.User), o.NDCG)
	}})
	return all, err
}

// judge replays the held-out events, under the given config and under the tuned one.
func (t *tuner) judge(ctx context.Context, into *Result) error {
	start, startErr := winnow.ParseConfig(t.Path, t.Config)
	tuned, err := t.config()
	if err := cmp.Or(startErr, err); err != nil {
		return err
	}
	start.Experiments, tuned.Experiments = "", ""
	past := t.Past
	past.Span, past.MaxRequests = heldOutSpan, heldOutRequests
	t.Step("replaying the held-out events as before")
	if into.Start, err = winnow.Replay(ctx, start, past, t.Options...); err != nil {
		return err
	}
	t.Step("replaying the held-out events as tuned")
	into.Tuned, err = winnow.Replay(ctx, tuned, past, t.Options...)
	return err
}

// Verdict says, in a few lines, what the held-out events show.
func (r *Result) Verdict() string {
	before, after := r.Start.Pipeline, r.Tuned.Pipeline
	var text strings.Builder
	fmt.Fprintf(&text, "On the last fifth of the events, which the search never saw, NDCG@%d went from %.4f to %.4f.\n",
		replay.PageSize, before.NDCG, after.NDCG)
	gain := after.RatioTo(before)
	switch {
	case len(r.Changes) == 0:
		text.WriteString("There is no gain: no change did clearly better than the config as it was.")
	case before.NDCG == 0 && after.NDCGInterval != nil && after.NDCGInterval[0] > 0:
		text.WriteString("The gain is clear: before, no page held a relevant item.")
	case gain == nil || gain.Interval == nil:
		text.WriteString("No gain is shown: too few of those users got a relevant item to give an interval.")
	default:
		fmt.Fprintf(&text, "That is %.2f times, with a 95%% interval of %.2f to %.2f. ", gain.Value, gain.Interval[0], gain.Interval[1])
		switch {
		case gain.Interval[0] > 1:
			text.WriteString("The gain is clear.")
		case gain.Interval[1] < 1:
			text.WriteString("There is no gain, but a loss: keep what you had.")
		default:
			text.WriteString("No gain is shown: it may be chance.")
		}
	}
	return text.String()
}
