package factory

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Feed is one feed of a config, ready to be built.
type Feed struct {
	Name string
	// Stages are the entries of the feed's pipeline key.
	Stages []Node
	// Config has the feed's timeout, parameters and other settings.
	Config pipeline.Config
	// At is the mapping that has the keys pipeline, params and fields, if there is one. It gives
	// a line to the errors that belong to no one stage.
	At Node
}

// Build makes the pipeline of a feed. An error names the file and line of its cause.
//
// Stages may start jobs and open connections, which last until env.Context ends. End it
// when the feed is no longer needed, and also if Build fails.
func (r *Registry) Build(env Env, f Feed) (*pipeline.Pipeline, error) {
	env = env.withDefaults()
	env.registry, env.columns, env.params = r, map[string]pipeline.Type{}, map[string]pipeline.Param{}
	env.fields, env.awaited = f.Config.Fields, map[string]error{}
	list := make([]pipeline.Stage, len(f.Stages))
	for i, node := range f.Stages {
		stage, err := r.buildStage(env, node)
		if err == nil {
			err = env.checkNotAwaited(stage)
		} else {
			// The stage may have failed because an awaited field was taken for a label.
			for _, field := range env.fields {
				err = errors.Join(err, env.awaited[field])
			}
		}
		if err != nil {
			return nil, node.Errorf("%w", err)
		}
		for _, key := range stage.Spec().Writes {
			env.columns[key.Name()] = key.Type()
		}
		list[i] = stage
	}
	if f.Config.Catalogue == nil && env.Features != nil {
		f.Config.Catalogue = env.Features
	}
	feed, err := f.Config.New(f.Name, list...)
	if err != nil {
		return nil, f.placeBuildError(err)
	}
	if err := cmp.Or(f.checkLoadersAreRead(list, feed), f.checkTimeouts(feed)); err != nil {
		return nil, err
	}
	return feed, nil
}

// placeBuildError gives an error of [pipeline.Config.New] its line in the config.
func (f Feed) placeBuildError(err error) error {
	stage, ofStage := errors.AsType[*pipeline.BuildError](err)
	param, ofParam := errors.AsType[*pipeline.ParamError](err)
	field, ofField := errors.AsType[*pipeline.FieldError](err)
	switch {
	case ofField:
		return f.At.Key("fields").Errorf("%w", field)
	case ofStage && ofParam:
		return f.Stages[stage.Index].Errorf("%w", param)
	case ofStage:
		return f.Stages[stage.Index].Errorf("%w", stage)
	case ofParam:
		return f.At.Key("params").Key(param.Param).Errorf("%w", param)
	}
	return f.At.Key("pipeline").Errorf("%w", err)
}

// checkLoadersAreRead refuses a loader whose values no stage reads.
func (f Feed) checkLoadersAreRead(list []pipeline.Stage, feed *pipeline.Pipeline) error {
	read := map[string]bool{}
	for _, stage := range list {
		for _, key := range stage.Spec().Reads {
			read[key.Name()] = true
		}
	}
	for i, stage := range feed.Stages() {
		writes := list[i].Spec().Writes
		if stage.Kind == pipeline.KindLoader && len(writes) > 0 && !slices.ContainsFunc(writes, func(key pipeline.Key) bool { return read[key.Name()] }) {
			return f.Stages[i].Errorf("stage %s would be ignored: it loads %q, which no later stage reads", stage.Name, writes[0].Name())
		}
	}
	return nil
}

// checkTimeouts refuses a timeout in the config that could never apply, because it is
// longer than that of the whole request.
func (f Feed) checkTimeouts(feed *pipeline.Pipeline) error {
	whole := cmp.Or(f.Config.Timeout, pipeline.DefaultTimeout)
	for i, stage := range feed.Stages() {
		param := stage.Name + ".timeout"
		at := f.Stages[i].Key("timeout")
		if _, set := f.Config.Params[param]; set {
			at = f.At.Key("params").Key(param)
		} else if !f.Stages[i].Has("timeout") {
			continue
		}
		if timeout, _ := feed.Setting(param).(time.Duration); timeout > whole {
			return at.Errorf("the timeout of stage %s would be ignored: it is %s, and the whole request has %s", stage.Name, duration.Format(timeout), duration.Format(whole))
		}
	}
	return nil
}
