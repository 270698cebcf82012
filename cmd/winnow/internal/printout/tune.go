package printout

import (
	"fmt"
	"io"

	"github.com/winnowfeed/winnow/cmd/winnow/internal/tune"
)

// Tuning prints how a tuned config did on the held-out events, and what was changed.
func Tuning(out io.Writer, r *tune.Result, path string) error {
	if err := Replay(out, r.Tuned); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nwrote", path)
	for _, change := range r.Changes {
		fmt.Fprintln(out, " ", change)
	}
	_, err := fmt.Fprintf(out, "\n%s\n", r.Verdict())
	return err
}
