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
	name, err := s.feedName(req.Feed)
	if err != nil {
		return nil, err
	}
	feed := s.guardOf(name).Wrap(s.feed)
	if s.telemetry != nil {
		feed = s.telemetry.Wrap(name, feed) // Outside the guard, so that its waits and refusals count.
	}
	return feed.Run(ctx, req)
}

// Now reads the feed's clock, so that a caller sees the windows that stages see.
func (g guardedFeed) Now() time.Time {
	if g.server.feed == nil {
		return time.Now()
	}
	return g.server.feed.Now()
}

// feedName returns the name of the feed that a request asks for, or "" if the server has only
// one. It is checked, so that callers cannot make guards or series of telemetry.
func (s *Server) feedName(asked string) (string, error) {
	feeds, several := s.feed.(*pipeline.Feeds)
	if !several {
		return "", nil
	}
	feed, err := feeds.Find(asked)
	if err != nil {
		return "", err
	}
	return feed.Pipeline.Name(), nil
}

func (s *Server) guardOf(feed string) *overload.Guard {
	if s.sharedGuard != nil {
		return s.sharedGuard
	}
	return s.guards.For(feed)
}

// load returns the state of all the guards together.
func (s *Server) load() overload.Stats {
	if s.sharedGuard == nil {
		return s.guards.Stats()
	}
	return s.guards.Stats().Add(s.sharedGuard.Stats())
}
