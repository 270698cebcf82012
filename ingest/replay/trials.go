package replay

import (
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/pipeline"
)

// Trials are sets of parameters to try on the same requests, for a program that searches for
// good ones. They cost less than a whole replay, since no baseline runs beside them.
type Trials struct {
	// Params holds the overrides of each trial. A nil entry tries the feed as it is.
	Params []pipeline.Params
	// Detail is what each page tells of its making.
	Detail pipeline.Detail
	// Observe is given the outcome of each trial on each request, in order.
	Observe func(Outcome)
}

// An Outcome is how one trial did on one request.
type Outcome struct {
	// Trial is an index into [Trials.Params].
	Trial int
	User  string
	Page  *pipeline.Page
	// Grades holds the relevant items. It must not be changed.
	Grades map[pipeline.ID]int
	// NDCG is the page's discounted gain over IdealGain, which is that of the best page possible.
	NDCG, IdealGain float64
}

// Try is [Replay.Run] for trials. It uses neither Baseline, Arms nor Rows.
func (r *Replay) Try(ctx context.Context, trials Trials) error {
	if len(trials.Params) == 0 {
		return nil
	}
	s, err := r.newSession(ctx)
	if err != nil {
		return err
	}
	return s.each(ctx, func(v *visit, req pipeline.Request) error {
		ideal := v.idealGain()
		for i, params := range trials.Params {
			req.Params, req.Detail = params, trials.Detail
			page, err := r.Feed.Run(ctx, req)
			if err != nil {
				return fmt.Errorf("with the parameters %v: %w", params, err)
			}
			trials.Observe(Outcome{Trial: i, User: v.user, Page: page, Grades: v.grades, NDCG: v.ndcg(idsOf(page)), IdealGain: ideal})
		}
		return nil
	})
}

// Trend returns the setting that the trending baseline has in [Replay.Run]. It is chosen on the
// fifth of the events before the span, and needs neither World nor Feed.
func (r *Replay) Trend(ctx context.Context) (Trend, error) {
	p, err := r.newPlan(ctx)
	if err != nil {
		return Trend{}, err
	}
	return p.tuneTrend(ctx, r.ViewWindow)
}
