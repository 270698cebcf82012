package factory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/kserve"
)

type kserveArgs struct {
	Name, Address, Model, Version string
	Columns                       []string
	Tensors                       []tensorArgs
	Input, Datatype, Output       string
	Raw                           bool
	Index                         *int
	Chunk, Concurrency            int           `yaml:",nonzero"`
	ModelTimeout                  time.Duration `yaml:"model_timeout,nonzero"`
	TLS                           *TLS
	Fallback                      Node
}

type tensorArgs struct {
	At                  Node `yaml:"-"`
	Name, Column, Query string
	Dimension           int
}

func (a tensorArgs) tensor(env Env) (kserve.Tensor, error) {
	t := kserve.Tensor{Name: a.Name, Dimension: a.Dimension}
	switch {
	case (a.Column == "") == (a.Query == ""):
		return t, a.At.Errorf("a tensor takes either column, for the items' vector or label, or query, for the request's vector")
	case a.Column != "":
		t.From = env.Column(a.Column)
	default:
		t.From = queryKey(a.Query)
	}
	return t, nil
}

func newKServe(env Env, args kserveArgs) (pipeline.Stage, error) {
	if args.Address == "" {
		return nil, errors.New("kserve needs address, the server's host:port")
	}
	c := kserve.Config{
		Name: args.Name, Model: args.Model, Version: args.Version,
		Input: args.Input, Datatype: strings.ToUpper(args.Datatype), Raw: args.Raw, Output: args.Output, Index: args.Index,
		Chunk: args.Chunk, Concurrency: args.Concurrency, Timeout: args.ModelTimeout,
	}
	for _, column := range args.Columns {
		c.Columns = append(c.Columns, env.Column(column))
	}
	for _, a := range args.Tensors {
		tensor, err := a.tensor(env)
		if err != nil {
			return nil, err
		}
		c.Tensors = append(c.Tensors, tensor)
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
		if c.Fallback, err = buildFallback(env, args.Fallback); err != nil {
			return nil, args.Fallback.Errorf("%w", err)
		}
	}
	conn, err := kserve.Dial(args.Address, grpc.WithTransportCredentials(creds))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(env.Context, func() { conn.Close() })
	return kserve.Scorer(conn, c), nil
}

// buildFallback builds the scorer that stands in when the model fails. The kserve stage
// calls it, not the engine, so it cannot take the keys that only the engine acts on.
func buildFallback(env Env, node Node) (pipeline.Scorer, error) {
	common, err := commonArgsOf(node)
	if err != nil {
		return nil, err
	}
	if common.Optional != nil || common.Timeout != nil || common.When.Exists() {
		return nil, errors.New("a fallback takes neither optional nor timeout nor when")
	}
	var scorer pipeline.Scorer
	if build, ok := env.registry.stages[common.Stage]; ok {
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
