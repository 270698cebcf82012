package experiment

import (
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/pipeline"
)

// RevisionsFrom is [GoalsFrom] for the revision of each experiment in a file: a short text that
// changes when the parameters of any of its arms do. A report keeps revisions apart.
func RevisionsFrom(ctx context.Context) map[string]string {
	if set, ok := ctx.Value(setKey{}).(*Set); ok {
		return set.revisions
	}
	return nil
}

func (e *experiment) revision() string {
	params := map[string]pipeline.Params{}
	for _, arm := range e.arms {
		params[arm.Name] = arm.Params
	}
	return fmt.Sprintf("%08x", uint32(xxhash.Sum64String(fmt.Sprint(params)))) // Maps print in order of key.
}
