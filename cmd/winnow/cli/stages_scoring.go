package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/contain"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/expression"
	"github.com/winnowfeed/winnow/stages/kserve"
)

func scoringStages() []Option {
	return []Option{
		Stage("score", func(env Env, a formulaArgs) (pipeline.Stage, error) {
			return buildFormula(env, a, expression.Scorer)
		}),
		Stage("filter", func(env Env, a formulaArgs) (pipeline.Stage, error) {
			return buildFormula(env, a, expression.Filter)
		}),
		Stage("compute", newCompute),
		Stage("decay", newDecay),
		Stage("user_vector", func(env Env, a struct{ Feature, Into string }) (pipeline.Stage, error) {
			return stages.UserVector(env.Features, cmp.Or(a.Feature, defaultVector), queryKey(a.Into)), nil
		}),
		Stage("pool", func(env Env, a struct{ List, Feature, Into string }) (pipeline.Stage, error) {
			return stages.Pool(env.Features, a.List, cmp.Or(a.Feature, defaultVector), queryKey(a.Into)), nil
		}),
		similarityStage("dot", stages.Dot),
		similarityStage("cosine", stages.Cosine),
		Stage("nearest", newNearest),
		func(a *app) { Stage("kserve", a.newKServe)(a) },
	}
}

// keyOf returns a column's key. One that no stage writes is left for the pipeline
// to refuse, unless it is a source's score.
func (env Env) keyOf(column string) pipeline.Key {
	return pipeline.KeyOf(column, cmp.Or(env.columns[column], pipeline.TypeFloat))
}

type formulaArgs struct {
	Expr   string
	Params map[string]any
}

// buildFormula gives a formula the columns so far, its own parameters, and those of
// earlier formulas for which it has no default of its own.
func buildFormula[S pipeline.Stage](env Env, a formulaArgs, build func(string, ...expression.Declaration) S) (pipeline.Stage, error) {
	own := slices.Sorted(maps.Keys(a.Params))
	for _, name := range own {
		param, err := formulaParam(name, a.Params[name])
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", name, err)
		}
		env.params[name] = param
	}
	var declared []expression.Declaration
	for column := range env.columns {
		declared = append(declared, env.keyOf(column))
	}
	for _, param := range env.params {
		declared = append(declared, param)
	}
	stage := build(a.Expr, declared...)
	spec := stage.Spec()
	for _, name := range own {
		if spec.Err == nil && !slices.ContainsFunc(spec.Params, func(p pipeline.Param) bool { return p.Name() == name }) {
			return nil, fmt.Errorf("parameter %s would be ignored: the formula has no params.%[1]s", name)
		}
	}
	return stage, nil
}

// formulaParam declares a parameter of the type of its default.
func formulaParam(name string, value any) (pipeline.Param, error) {
	switch v := value.(type) {
	case int:
		if v > 1<<53 || v < -1<<53 { // an id, which a float would round
			return experiment.Int(name, v), nil
		}
		return experiment.Float(name, float64(v)), nil
	case float64:
		return experiment.Float(name, v), nil
	case bool:
		return experiment.Bool(name, v), nil
	case string:
		if d, err := duration.Parse(v); err == nil && v != "0" {
			return experiment.Duration(name, d), nil
		}
		return experiment.Text(name, v), nil
	}
	return nil, errors.New("expected a number, a duration, text, true or false")
}

func newCompute(env Env, a struct {
	Into, Expr string
	Params     map[string]any
},
) (pipeline.Stage, error) {
	if a.Into == "" {
		return nil, errors.New("compute needs into, the column to fill")
	}
	return buildFormula(env, formulaArgs{a.Expr, a.Params}, func(formula string, declared ...expression.Declaration) pipeline.Hydrator {
		return expression.Column(pipeline.Float(a.Into), formula, declared...)
	})
}

type decayArgs struct {
	Name, Column string
	HalfLife     time.Duration `yaml:"half_life"`
}

func newDecay(env Env, a decayArgs) (pipeline.Stage, error) {
	if a.Column == "" || a.HalfLife == 0 {
		return nil, errors.New("decay needs column and half_life")
	}
	halfLife := experiment.Duration(cmp.Or(a.Name, "decay")+".half_life", a.HalfLife).About("age at which a score is halved")
	return stages.Decay(env.keyOf(a.Column), halfLife), nil
}

const defaultVector = "embedding"

func queryKey(name string) pipeline.Value[[]float32] {
	return pipeline.NewValue[[]float32](cmp.Or(name, "taste"))
}

func similarityStage(kind string, build func(pipeline.Value[[]float32], pipeline.Column[[]float32]) stages.Similarity) Option {
	return Stage(kind, func(_ Env, a struct{ Query, Column, Into string }) (pipeline.Stage, error) {
		s := build(queryKey(a.Query), pipeline.Vector(cmp.Or(a.Column, defaultVector)))
		if a.Into != "" {
			return s.Into(pipeline.Float(a.Into)), nil
		}
		return s, nil
	})
}

type nearestArgs struct {
	Name, Query, Feature, Metric string
	Counter, List                string
	Refresh                      time.Duration `yaml:",nonzero"`
	Limit                        *int
}

func newNearest(env Env, a nearestArgs) (pipeline.Stage, error) {
	a.Name, a.Feature, a.Refresh = cmp.Or(a.Name, "nearest"), cmp.Or(a.Feature, defaultVector), cmp.Or(a.Refresh, time.Minute)
	metric, known := map[string]stages.Metric{"": stages.ByCosine, "cosine": stages.ByCosine, "dot": stages.ByDot}[a.Metric]
	typ, err := env.Features.TypeOf(featureclient.Item, a.Feature)
	switch {
	case err != nil:
		return nil, err
	case typ != pipeline.TypeVector:
		return nil, fmt.Errorf("the item feature %q is of type %s; declare it as a vector", a.Feature, typ)
	case !known:
		return nil, fmt.Errorf("the metric is %q, not cosine or dot", a.Metric)
	case a.Refresh < time.Second:
		return nil, errors.New("refresh must be at least 1s")
	case a.List != "" && a.Counter != "":
		return nil, errors.New("nearest takes a counter or a list, not both")
	case strings.ContainsAny(a.List, "{}"):
		return nil, errors.New("one index serves every user, so its list cannot have {user} or other braces")
	case a.List == "":
		a.Counter = cmp.Or(a.Counter, "events_all")
		if err := env.Features.CheckTop(a.Counter); err != nil {
			return nil, err
		}
	}
	index := stages.NewIndex(metric)
	env.keepRunning(func(now time.Time) time.Duration {
		if err := a.load(env, index, now); err != nil && env.Context.Err() == nil {
			env.Logger.Error("loading an index", "stage", a.Name, "error", err)
			return min(a.Refresh, 5*time.Second)
		}
		return a.Refresh
	})
	source := stages.Nearest(index, queryKey(a.Query)).As(a.Name)
	if a.Limit != nil {
		source = source.Limit(*a.Limit)
	}
	return source, nil
}

func (a nearestArgs) load(env Env, index *stages.Index, now time.Time) (err error) {
	defer contain.Panic(&err)
	ctx := env.Context
	var entries []featureclient.Entry
	if a.List != "" {
		lists, err := env.Features.Lists(ctx, a.List)
		if err != nil {
			return err
		}
		entries = lists[0]
	} else {
		top, err := env.Features.Top(ctx, a.Counter, now)
		if err != nil {
			return err
		}
		entries = slices.Collect(top)
	}
	ids := make([]pipeline.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	return index.Load(ctx, env.Features, a.Feature, ids, now)
}

type kserveArgs struct {
	Name, Address, Model, Version string
	Columns                       []string
	Input, Datatype, Output       string
	Raw                           bool
	Index                         *int
	Chunk, Concurrency            int           `yaml:",nonzero"`
	ModelTimeout                  time.Duration `yaml:"model_timeout,nonzero"`
	TLS                           *TLS
	Fallback                      yamlfile.Node
}

func (a *app) newKServe(env Env, args kserveArgs) (pipeline.Stage, error) {
	if args.Address == "" {
		return nil, errors.New("kserve needs address, the server's host:port")
	}
	c := kserve.Config{
		Name: args.Name, Model: args.Model, Version: args.Version,
		Input: args.Input, Datatype: strings.ToUpper(args.Datatype), Raw: args.Raw, Output: args.Output, Index: args.Index,
		Chunk: args.Chunk, Concurrency: args.Concurrency, Timeout: args.ModelTimeout,
	}
	for _, column := range args.Columns {
		c.Columns = append(c.Columns, env.keyOf(column))
	}
	secure, err := env.TLS(args.TLS)
	if err != nil {
		return nil, err
	}
	creds := insecure.NewCredentials()
	if secure != nil {
		creds = credentials.NewTLS(secure)
	}
	if args.Fallback.Exists() {
		if c.Fallback, err = a.buildFallback(env, args.Fallback); err != nil {
			return nil, args.Fallback.Errorf("%w", err)
		}
	}
	retry := backoff.DefaultConfig // which would stay away from a server for two minutes
	retry.BaseDelay, retry.MaxDelay = 100*time.Millisecond, time.Second
	conn, err := grpc.NewClient(args.Address, grpc.WithTransportCredentials(creds),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 5 * time.Second}))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(env.Context, func() { conn.Close() })
	return kserve.Scorer(conn, c), nil
}

// buildFallback builds a scorer that runs inside another stage, and so unwrapped.
func (a *app) buildFallback(env Env, node yamlfile.Node) (pipeline.Scorer, error) {
	common, err := commonArgsOf(node)
	if err != nil {
		return nil, err
	}
	if common.Optional != nil || common.Timeout != nil {
		return nil, errors.New("a fallback takes neither optional nor timeout")
	}
	var scorer pipeline.Scorer
	if build, ok := a.stages[common.Stage]; ok {
		stage, err := build(env, node)
		if err != nil {
			return nil, err
		}
		scorer, _ = stage.(pipeline.Scorer)
	}
	if scorer == nil {
		return nil, fmt.Errorf("the fallback is %q, and must be a scorer, such as score or weighted_sum", common.Stage)
	}
	named := func(p pipeline.Param) bool { return strings.HasPrefix(p.Name(), common.Name+".") }
	if common.Name != "" && !slices.ContainsFunc(scorer.Spec().Params, named) {
		return nil, errors.New("name would be ignored: a fallback goes by the name of the stage that it is in")
	}
	return scorer, nil
}
