package telemetry

import (
	"cmp"
	"errors"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Tally says how some requests ended.
type Tally struct {
	Requests int
	// Failed requests got no answer, through no fault of their own. They include those that
	// were refused, and a feed's requests whose caller stopped waiting.
	Failed int
	// Refused requests were turned away because of overload or a rate limit.
	Refused int
	// Invalid requests were the caller's mistake, such as a bad field or a wrong token.
	Invalid int
	// Degraded requests got a page that was marked as degraded.
	Degraded int
	// FailedWith names the gRPC code of the latest failure, and FailedIn its stage, if it had one.
	FailedWith, FailedIn string
	// DegradedBy is the first of the reasons that the latest degraded page gave.
	DegradedBy string
	// Latency is that of the requests that were answered, since quick refusals would flatter it.
	Latency Durations
}

// add counts a request. It keeps none of the error's text, which may name a user.
func (t *Tally) add(took time.Duration, degraded []string, err error) {
	t.Requests++
	if err == nil {
		t.Latency.add(took)
		if len(degraded) > 0 {
			t.Degraded++
			t.DegradedBy = degraded[0]
		}
		return
	}
	code := rpc.ToStatus(err).Code()
	switch code {
	case codes.InvalidArgument, codes.NotFound, codes.Unimplemented, codes.Unauthenticated, codes.PermissionDenied:
		t.Invalid++
		return
	case codes.ResourceExhausted:
		t.Refused++
	}
	t.Failed++
	t.FailedWith, t.FailedIn = code.String(), ""
	if failed, ok := errors.AsType[*pipeline.StageError](err); ok {
		t.FailedIn = failed.Stage
	}
}

// Merge adds the requests of a later tally.
func (t *Tally) Merge(later *Tally) {
	t.Requests += later.Requests
	t.Failed += later.Failed
	t.Refused += later.Refused
	t.Invalid += later.Invalid
	t.Degraded += later.Degraded
	if later.Failed > 0 {
		t.FailedWith, t.FailedIn = later.FailedWith, later.FailedIn
	}
	t.DegradedBy = cmp.Or(later.DegradedBy, t.DegradedBy)
	t.Latency.merge(&later.Latency)
}

// An Intake says what became of the events that arrived in some time.
type Intake struct {
	// Events were taken in, and Repeats are those of them that had been taken in before.
	Events, Repeats int
	// Lag is the time from when each event happened until it was taken in.
	Lag Durations
	// Backlog is the most records that were seen waiting in the topic. Dead and Lost are how
	// much those totals of the [Topic] grew.
	Backlog, Dead, Lost int64
}

// Merge adds the events of another time.
func (i *Intake) Merge(other *Intake) {
	i.Events += other.Events
	i.Repeats += other.Repeats
	i.Lag.merge(&other.Lag)
	i.Backlog = max(i.Backlog, other.Backlog)
	i.Dead += other.Dead
	i.Lost += other.Lost
}
