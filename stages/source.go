package stages

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Lists reads retrieval lists. A [featureclient.Client] is one.
type Lists interface {
	pipeline.Namer
	Lists(ctx context.Context, names ...string) ([][]featureclient.Entry, error)
}

// Rankings reads items in the order of a counter. A [featureclient.Client] is one.
type Rankings interface {
	pipeline.Namer
	CheckTop(counter string) error
	Top(ctx context.Context, counter string, at time.Time) (iter.Seq[featureclient.Entry], error)
}

// A Source offers the best entries of a list that the user may be shown: it
// reads past those that are excluded. How many is the parameter <name>.limit,
// 200 by default, and never fewer than the request asks for. When later stages leave
// the page short, it reads further.
type Source struct {
	spec    pipeline.Spec
	limit   experiment.Param[int]
	namer   pipeline.Namer
	entries entriesFunc
	// ended, if set, is called when the source has walked off the end of its entries.
	ended endedFunc
	// narrowed, if set, returns what a request is to be offered in place of entries, or nil.
	narrowed func(context.Context, *pipeline.Request) (entriesFunc, error)
}

type entriesFunc func(context.Context, *pipeline.Request) (iter.Seq[featureclient.Entry], error)

// An endedFunc is given the number of entries that there were. It may pass more to offer, until
// that returns false, and tells out whether the source has then had all its items.
type endedFunc func(ctx context.Context, listed int, offer func(featureclient.Entry) bool, out *pipeline.Candidates) error

func newSource(name string, namer pipeline.Namer, entries entriesFunc) Source {
	return Source{spec: pipeline.Spec{Name: name, Catalogue: catalogueOf(namer)}, namer: namer, entries: entries}.Limit(200)
}

// As returns s under another name, with a limit parameter of that name. It tells
// apart two sources of one kind.
func (s Source) As(name string) Source {
	s.spec.Name = name
	return s.Limit(s.limit.Default().(int))
}

// Limit returns s with another default for its limit.
func (s Source) Limit(n int) Source {
	s.limit = experiment.Int(s.spec.Name+".limit", n).Between(0, pipeline.MaxCandidates).
		About("candidates that the source offers; 0 turns it off")
	return s
}

// Spec implements [pipeline.Stage].
func (s Source) Spec() pipeline.Spec {
	spec := s.spec
	spec.Params = append(slices.Clip(spec.Params), s.limit)
	return spec
}

// Retrieve implements [pipeline.Source].
func (s Source) Retrieve(ctx context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
	want := s.limit.Get(req)
	if want == 0 {
		switchOff(req, out, s.limit)
		return nil
	}
	want = out.Widen(max(want, req.Limit))
	if s.narrowed != nil {
		narrow, err := s.narrowed(ctx, req)
		if err != nil {
			return err
		}
		if narrow != nil {
			s.entries, s.ended = narrow, nil
		}
	}
	entries, err := s.entries(ctx, req)
	if errors.Is(err, featureclient.ErrNotBuilt) { // A new counter must not take the whole feed down.
		req.Degrade(err)
		return nil
	}
	if err != nil {
		return err
	}
	out.NameWith(s.namer)
	return s.walk(ctx, entries, want, out)
}

// switchOff says that a source offers nothing because its limit is 0.
func switchOff(req *pipeline.Request, out *pipeline.Candidates, limit experiment.Param[int]) {
	out.SwitchedOff()
	if _, ok := req.Followed(); ok {
		req.Note("It is off, since %s is 0.", limit.Name())
	}
}

// walk offers entries until out has as many as are wanted.
func (s Source) walk(ctx context.Context, entries iter.Seq[featureclient.Entry], want int, out *pipeline.Candidates) error {
	listed, stopped := 0, false
	offer := func(e featureclient.Entry) bool {
		if listed++; out.Len() == want {
			out.HoldBack()
			stopped = true
		} else if !out.Add(e.ID, e.Score) {
			stopped = ctx.Err() != nil // Once the request has failed, nothing is accepted.
		}
		return !stopped
	}
	entries(offer)
	if !stopped && s.ended != nil {
		if err := s.ended(ctx, listed, offer, out); err != nil {
			return err
		}
	}
	if stopped && out.Len() < want {
		return ctx.Err()
	}
	return nil
}
