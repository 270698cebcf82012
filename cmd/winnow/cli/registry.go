package cli

import (
	"github.com/winnowfeed/winnow"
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
	return With(winnow.Stage(kind, build))
}

// Rule lets a config use `rule: kind` in an arrange stage. Its keys are decoded as for [Stage].
func Rule[A any](kind string, build func(env Env, args A) (stages.Rule, error)) Option {
	return With(winnow.Rule(kind, build))
}
