package pipeline

import (
	"fmt"
	"runtime/debug"
)

// Recover turns a panic into a [*PanicError] in *err. It must be deferred directly:
//
//	group.Go(func() (err error) {
//		defer pipeline.Recover(&err)
//		return fetch(ctx)
//	})
//
// The engine does this for the goroutine on which it calls a stage. A stage that starts
// goroutines of its own needs Recover in each, or a panic there ends the process. If the
// stage returns the error, the request fails even if the stage is [Optional], as it does
// for any other panic.
func Recover(err *error) {
	if v := recover(); v != nil {
		*err = &PanicError{Value: fmt.Sprint(v), Stack: debug.Stack()}
	}
}
