package factory

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// arrivalInterval is how often the store is asked whether an awaited field has arrived.
const arrivalInterval = 250 * time.Millisecond

// An awaitingFetch is a fetch stage with fields that no item has yet.
//
// A new service must start before its first items can be sent, and until then nothing tells
// an undeclared attribute from a misspelt one. So a feed that only shows such a field is
// built, and its pages are degraded until the field arrives.
type awaitingFetch struct {
	known    pipeline.Hydrator // fetches the other columns
	features *featureclient.Client
	awaited  []pipeline.Key // labels, since the true types are not known
}

func (f awaitingFetch) Spec() pipeline.Spec {
	spec := f.known.Spec()
	spec.Writes = slices.Concat(spec.Writes, f.awaited)
	return spec
}

func (f awaitingFetch) Hydrate(ctx context.Context, req *pipeline.Request, b *pipeline.Batch) error {
	for _, column := range f.awaited {
		fetch := stages.Fetch(f.features, column)
		if err := fetch.Spec().Err; err != nil {
			req.Degrade(err)
		} else if err := fetch.Hydrate(ctx, req, b); err != nil {
			return err
		}
	}
	return f.known.Hydrate(ctx, req, b)
}

// await notes that a field is not known yet, and asks for the feed to be rebuilt whenever the
// store learns of more attributes. That gives the field its true type, or reports its name.
func (env Env) await(field string, unknown error) {
	env.awaited[field] = unknown
	env.Logger.Warn("no item has this field yet, so check its spelling; pages are degraded until one does", "field", field)
	if env.Rebuild == nil {
		return
	}
	last := unknown.Error() // It lists the names that are known.
	env.Every("await "+field, arrivalInterval, func(context.Context, time.Time) error {
		if _, err := stages.FeatureColumn(env.Features, field); fmt.Sprint(err) != last {
			last = fmt.Sprint(err)
			env.Rebuild()
		}
		return nil
	})
}

// checkNotAwaited refuses a stage that computes with an awaited field, whose type would matter.
func (env Env) checkNotAwaited(stage pipeline.Stage) error {
	for _, key := range stage.Spec().Reads {
		if unknown := env.awaited[key.Name()]; unknown != nil {
			return unknown
		}
	}
	return nil
}
