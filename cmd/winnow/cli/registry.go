package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// Env is what a stage can be built from.
type Env struct {
	Features *featureclient.Client
	History  dedupclient.History
	Logger   *slog.Logger
	// Context ends when the command does. It is for a stage's background work.
	Context context.Context
	// Path resolves a path that was written in the config.
	Path func(string) string

	columns map[string]pipeline.Type  // what the stages so far write
	params  map[string]pipeline.Param // those that the config has named, for later stages to share
	repeat  func(job)                 // nil if jobs run in real time
}

// A job is a stage's background work. It returns how long to wait until its next run.
type job func(now time.Time) (next time.Duration)

// keepRunning runs a job before any request, and then whenever it is due.
func (env Env) keepRunning(run job) {
	if env.repeat != nil {
		env.repeat(run)
		return
	}
	go func(wait time.Duration) {
		for {
			select {
			case <-env.Context.Done():
				return
			case <-time.After(wait):
				wait = run(time.Now())
			}
		}
	}(run(time.Now()))
}

// Stage lets a config use `stage: kind`. The stage's other keys are decoded into
// the struct A, by its yaml tags or else its field names in lower case; a key
// that A lacks is an error. A kind that is built in is replaced.
func Stage[A any](kind string, build func(env Env, args A) (pipeline.Stage, error)) Option {
	return func(a *app) {
		a.stages[kind] = func(env Env, node yamlfile.Node) (pipeline.Stage, error) {
			var args A
			if _, bare := node.Scalar(); !bare {
				if err := node.Decode(&commonArgs{}, &args); err != nil {
					return nil, err
				}
			}
			stage, err := build(env, args)
			if err == nil && stage == nil {
				err = fmt.Errorf("the constructor of %s returned no stage", kind)
			}
			return stage, err
		}
	}
}

type factory func(Env, yamlfile.Node) (pipeline.Stage, error)

// commonArgs are the keys that every stage has.
type commonArgs struct {
	Stage string
	Name  string
	// These are nil unless written, so that what the stage's constructor chose stands.
	Optional *bool
	Timeout  *time.Duration
}

// commonArgsOf reads a stage that is written as a mapping, or as its kind alone.
func commonArgsOf(node yamlfile.Node) (common commonArgs, err error) {
	if kind, bare := node.Scalar(); bare {
		return commonArgs{Stage: kind}, nil
	}
	err = node.DecodeKnown(&common)
	return common, err
}

func (a *app) buildPipeline(ctx context.Context, b *backend) (*pipeline.Pipeline, error) {
	cfg, env := b.cfg, b.Env
	env.Logger, env.Context, env.Path = b.log, ctx, cfg.Path
	env.columns, env.params = map[string]pipeline.Type{}, map[string]pipeline.Param{}
	list := make([]pipeline.Stage, len(cfg.Pipeline))
	for i, node := range cfg.Pipeline {
		stage, err := a.buildStage(env, node)
		if err != nil {
			return nil, node.Errorf("%w", err)
		}
		for _, key := range stage.Spec().Writes {
			env.columns[key.Name()] = key.Type()
		}
		list[i] = stage
	}
	feed, err := pipeline.Config{Timeout: cfg.Timeout, Params: cfg.Params}.New(cfg.Name, list...)
	if err != nil {
		return nil, placeBuildError(cfg, err)
	}
	return feed, cmp.Or(checkResurfacing(cfg, feed), checkLoadersAreRead(cfg, list, feed), checkTimeouts(cfg, feed))
}

// placeBuildError gives an error of [pipeline.Config.New] its line in the config.
func placeBuildError(cfg *config.Config, err error) error {
	stage, ofStage := errors.AsType[*pipeline.BuildError](err)
	param, ofParam := errors.AsType[*pipeline.ParamError](err)
	switch {
	case ofStage && ofParam:
		return cfg.Pipeline[stage.Index].Errorf("%w", param)
	case ofStage:
		return cfg.Pipeline[stage.Index].Errorf("%w", stage)
	case ofParam:
		return cfg.At.Key("params").Key(param.Param).Errorf("%w", param)
	}
	return cfg.At.Key("pipeline").Errorf("%w", err)
}

// checkLoadersAreRead refuses a loader whose values no stage reads.
func checkLoadersAreRead(cfg *config.Config, list []pipeline.Stage, feed *pipeline.Pipeline) error {
	read := map[string]bool{}
	for _, stage := range list {
		for _, key := range stage.Spec().Reads {
			read[key.Name()] = true
		}
	}
	for i, stage := range feed.Stages() {
		writes := list[i].Spec().Writes
		if stage.Kind == pipeline.KindLoader && len(writes) > 0 && !slices.ContainsFunc(writes, func(key pipeline.Key) bool { return read[key.Name()] }) {
			return cfg.Pipeline[i].Errorf("stage %s would be ignored: it loads %q, which no later stage reads", stage.Name, writes[0].Name())
		}
	}
	return nil
}

// checkTimeouts refuses a timeout in the config that the request's own would forestall.
func checkTimeouts(cfg *config.Config, feed *pipeline.Pipeline) error {
	whole := cmp.Or(cfg.Timeout, pipeline.DefaultTimeout)
	for i, stage := range feed.Stages() {
		param := stage.Name + ".timeout"
		at := cfg.Pipeline[i].Key("timeout")
		if _, set := cfg.Params[param]; set {
			at = cfg.At.Key("params").Key(param)
		} else if !cfg.Pipeline[i].Has("timeout") {
			continue
		}
		if timeout, _ := feed.Setting(param).(time.Duration); timeout > whole {
			return at.Errorf("the timeout of stage %s would be ignored: it is %s, and the whole request has %s", stage.Name, duration.Format(timeout), duration.Format(whole))
		}
	}
	return nil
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

func (a *app) buildStage(env Env, node yamlfile.Node) (pipeline.Stage, error) {
	common, err := commonArgsOf(node)
	if err != nil {
		return nil, err
	}
	build, ok := a.stages[common.Stage]
	if !ok {
		known := strings.Join(slices.Sorted(maps.Keys(a.stages)), ", ")
		if common.Stage == "" {
			return nil, node.Errorf("the key stage is missing; the stages are %s", known)
		}
		return nil, node.Key("stage").Errorf("unknown stage %q; the stages are %s", common.Stage, known)
	}
	stage, err := build(env, node)
	if err != nil {
		return nil, err
	}
	if common.Name != "" {
		if source, ok := stage.(stages.Source); ok {
			stage = source.As(common.Name) // so that its limit is renamed too
		}
		stage = pipeline.Named(common.Name, stage)
	}
	if common.Timeout != nil {
		stage = pipeline.Within(stage, *common.Timeout)
	}
	switch {
	case common.Optional == nil:
		return stage, nil
	case *common.Optional:
		return pipeline.Optional(stage, 0), nil
	}
	return pipeline.Required(stage), nil
}
