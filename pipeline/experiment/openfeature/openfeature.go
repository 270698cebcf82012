// Package openfeature takes a pipeline's parameters from any OpenFeature provider.
//
// Pass the result of [Source] to [experiment.Apply].
package openfeature

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/open-feature/go-sdk/openfeature"
	"golang.org/x/time/rate"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// budget is how long a request waits for all of its flags.
const budget = 100 * time.Millisecond

// Source returns a source that evaluates a flag for each named parameter of feed, or
// for all of them if none is named. A flag has its parameter's name and type; a
// duration is text, as "7d". The targeting key is the user, and the context holds
// the request's attributes.
//
// A flag that is absent, fails, or has a value that the parameter refuses leaves the
// default, and all but the first are logged. A flag is reported as an experiment
// unless the provider's reason says that the user was given no arm, as for a static or
// disabled flag. The arm is the variant or, if the provider names none, the value.
func Source(client openfeature.IClient, feed *pipeline.Pipeline, log *slog.Logger, names ...string) (experiment.Source, error) {
	s := &source{client: client, feed: feed, log: log, params: feed.Params(), logLimit: rate.Sometimes{Interval: 10 * time.Second}}
	for _, name := range names {
		if feed.Setting(name) == nil {
			return nil, fmt.Errorf("%w: pipeline %s has no parameter %q", pipeline.ErrInvalid, feed.Name(), name)
		}
	}
	if len(names) > 0 {
		s.params = slices.DeleteFunc(s.params, func(p pipeline.Param) bool { return !slices.Contains(names, p.Name()) })
	}
	return s, nil
}

type source struct {
	client   openfeature.IClient
	feed     *pipeline.Pipeline
	params   []pipeline.Param
	log      *slog.Logger
	logLimit rate.Sometimes
}

func (s *source) Assign(ctx context.Context, req *pipeline.Request) (params pipeline.Params, arms []pipeline.Arm) {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	attributes := make(map[string]any, len(req.Attributes))
	for name, value := range req.Attributes {
		attributes[name] = value
	}
	delete(attributes, openfeature.TargetingKey) // an attribute must not pass for the user
	who, params := openfeature.NewEvaluationContext(req.User, attributes), pipeline.Params{}
	for _, p := range s.params {
		value, details, err := s.evaluate(ctx, p.Name(), who)
		if err == nil {
			value, err = p.Convert(value)
		}
		if err != nil {
			if details.ErrorCode != openfeature.FlagNotFoundCode {
				s.logLimit.Do(func() {
					s.log.Warn("a flag failed, so its parameter keeps the default", "flag", p.Name(), "error", err)
				})
			}
			continue
		}
		params[p.Name()] = value
		if arm := armOf(details, value); arm != "" {
			arms = append(arms, pipeline.Arm{Experiment: p.Name(), Name: arm, Control: value == s.feed.Setting(p.Name())})
		}
	}
	return params, arms
}

// armOf names the arm that an evaluation put the user in, or returns "" for none. Providers
// make up reasons of their own, so a reason counts as an assignment unless known not to.
func armOf(details openfeature.ResolutionDetail, value any) string {
	switch openfeature.Reason(strings.ToUpper(string(details.Reason))) {
	case openfeature.StaticReason, openfeature.DefaultReason, openfeature.DisabledReason, openfeature.ErrorReason,
		"OFF", "PREREQUISITE_FAILED", // LaunchDarkly
		"OFFLINE": // GO Feature Flag
		return ""
	case "", openfeature.UnknownReason, openfeature.CachedReason, "STALE":
		return details.Variant // Without one, nothing suggests that the flag varies.
	}
	if details.Variant != "" {
		return details.Variant
	}
	if length, ok := value.(time.Duration); ok {
		return duration.Format(length)
	}
	return cmp.Or(fmt.Sprint(value), `""`)
}

func (s *source) evaluate(ctx context.Context, name string, who openfeature.EvaluationContext) (any, openfeature.ResolutionDetail, error) {
	var text string
	switch setting := s.feed.Setting(name).(type) {
	case bool:
		d, err := s.client.BooleanValueDetails(ctx, name, setting, who)
		return d.Value, d.ResolutionDetail, err
	case int:
		d, err := s.client.IntValueDetails(ctx, name, int64(setting), who)
		return d.Value, d.ResolutionDetail, err
	case float64:
		d, err := s.client.FloatValueDetails(ctx, name, setting, who)
		return d.Value, d.ResolutionDetail, err
	case time.Duration:
		text = duration.Format(setting)
	default:
		text = fmt.Sprint(setting)
	}
	d, err := s.client.StringValueDetails(ctx, name, text, who)
	return d.Value, d.ResolutionDetail, err
}
