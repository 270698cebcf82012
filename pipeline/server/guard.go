package server

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/overload"
)

// guardedFeed is the server's feed, or feeds, behind the guards against overload.
type guardedFeed struct{ server *Server }

func (g guardedFeed) Run(ctx context.Context, req pipeline.Request) (*pipeline.Page, error) {
	s := g.server
	if s.feed == nil {
		return nil, builtWithout("a feed")
	}
	guard, err := s.guardOf(req.Feed)
	if err != nil {
		return nil, err
	}
	return guard.Wrap(s.feed).Run(ctx, req)
}

// Now reads the feed's clock, so that a caller sees the windows that stages see.
func (g guardedFeed) Now() time.Time {
	if g.server.feed == nil {
		return time.Now()
	}
	return g.server.feed.Now()
}

// guardOf returns the guard of the feed that a request asks for. The name is checked
// first, so that callers cannot make guards.
func (s *Server) guardOf(name string) (*overload.Guard, error) {
	if s.sharedGuard != nil {
		return s.sharedGuard, nil
	}
	feeds, several := s.feed.(*pipeline.Feeds)
	if !several {
		return s.guards.For(""), nil
	}
	feed, err := feeds.Find(name)
	if err != nil {
		return nil, err
	}
	return s.guards.For(feed.Pipeline.Name()), nil
}

// load returns the state of all the guards together.
func (s *Server) load() overload.Stats {
	if s.sharedGuard == nil {
		return s.guards.Stats()
	}
	return s.guards.Stats().Add(s.sharedGuard.Stats())
}
