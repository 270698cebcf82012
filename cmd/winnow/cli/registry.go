package cli

import (
	"context"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/factory"
)

// Env is what a stage can be built from.
type Env = factory.Env

// Secret is the type for a stage's password or token; see [factory.Secret].
type Secret = factory.Secret

// TLS is the type for a stage's tls key; see [factory.TLS].
type TLS = factory.TLS

// Stage lets a config use `stage: kind`. The stage's other keys are decoded into
// the struct A, by its yaml tags or else its field names in lower case; a key
// that A lacks is an error. A kind that is built in is replaced.
func Stage[A any](kind string, build func(env Env, args A) (pipeline.Stage, error)) Option {
	return func(a *app) { a.kinds = append(a.kinds, factory.Stage(kind, build)) }
}

// Rule lets a config use `rule: kind` in an arrange stage. Its keys are decoded as for [Stage].
func Rule[A any](kind string, build func(env Env, args A) (stages.Rule, error)) Option {
	return func(a *app) { a.kinds = append(a.kinds, factory.Rule(kind, build)) }
}

func (a *app) buildPipeline(ctx context.Context, b *backend) (*pipeline.Pipeline, error) {
	cfg, env := b.cfg, b.Env
	env.Logger, env.Context, env.Path = b.log, ctx, cfg.Path
	feed, err := factory.NewRegistry(a.kinds...).Build(env, factory.Feed{
		Name: cfg.Name, Stages: cfg.Pipeline, At: cfg.At, Config: pipeline.Config{Timeout: cfg.Timeout, Params: cfg.Params},
	})
	if err != nil {
		return nil, err
	}
	return feed, checkResurfacing(cfg, feed)
}

// checkResurfacing refuses two configs in which no seen item could ever come back.
func checkResurfacing(cfg *config.Config, feed *pipeline.Pipeline) error {
	_, ageSet := cfg.Params["viewed.max_age"]
	_, itemsSet := cfg.Params["viewed.max_items"]
	switch {
	case feed.Setting("intrigued.hold") == nil:
	case len(cfg.Events.Intrigued)+len(cfg.Events.Ignored) == 0:
		return cfg.At.Key("pipeline").Errorf("the stage intent has no signals: list actions under events.intrigued and events.ignored")
	case feed.Setting("viewed.max_age") != nil && !ageSet && !itemsSet && len(cfg.Events.Viewed) == 0:
		return cfg.At.Key("pipeline").Errorf("every action counts as viewing, so drop_seen would hide the items that intent brings back: " +
			"set viewed.max_age under params, to 0s to hide none, or list under events.viewed the actions that do hide an item")
	}
	return nil
}

// erasingPools is a history store whose erasure reaches the copies in search engines too.
type erasingPools struct {
	dedupclient.Store
	backend *backend
}

func (s erasingPools) EraseHistory(ctx context.Context, user string) error {
	if err := s.Store.EraseHistory(ctx, user); err != nil {
		return err
	}
	env := s.backend.Env
	env.Path = s.backend.cfg.Path
	return factory.EraseUser(ctx, env, s.backend.cfg.Pipeline, user)
}
