package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Feed is one entry of [Feeds]. Its name is that of its pipeline.
type Feed struct {
	Pipeline *Pipeline
	// Runner answers the feed's requests. It is the pipeline inside whatever wraps it,
	// such as experiments and an exposure log. If nil, the pipeline answers by itself.
	Runner Runner
}

// Feeds is a [Runner] that passes each request to the feed that [Request.Feed] names.
// It is safe for concurrent use.
type Feeds struct {
	mu      sync.RWMutex
	current *feedSet
}

// A feedSet is the feeds that serve between one swap and the next.
type feedSet struct {
	feeds   []Feed
	running sync.WaitGroup // counts the requests that these feeds are answering
}

// NewFeeds returns a runner for one or more feeds, which must have different names.
func NewFeeds(feeds ...Feed) (*Feeds, error) {
	set, err := newFeedSet(feeds)
	if err != nil {
		return nil, err
	}
	return &Feeds{current: set}, nil
}

func newFeedSet(feeds []Feed) (*feedSet, error) {
	if len(feeds) == 0 {
		return nil, errors.New("there are no feeds")
	}
	set := &feedSet{}
	for i, feed := range feeds {
		if feed.Pipeline == nil {
			return nil, fmt.Errorf("feed %d has no pipeline", i+1)
		}
		name := feed.Pipeline.name
		if name == "" && len(feeds) > 1 {
			return nil, fmt.Errorf("feed %d has no name, so no request could ask for it", i+1)
		}
		if slices.ContainsFunc(set.feeds, func(other Feed) bool { return other.Pipeline.name == name }) {
			return nil, fmt.Errorf("there are two feeds named %q", name)
		}
		if feed.Runner == nil {
			feed.Runner = feed.Pipeline
		}
		set.feeds = append(set.feeds, feed)
	}
	return set, nil
}

// Run implements [Runner]. The feed's name may be left out if there is only one feed,
// and is filled in for the feed's runner. A name that no feed has is refused with
// [ErrInvalid] and the names that exist.
func (f *Feeds) Run(ctx context.Context, req Request) (*Page, error) {
	f.mu.RLock()
	set := f.current
	set.running.Add(1)
	f.mu.RUnlock()
	defer set.running.Done()

	feed, err := set.find(req.Feed)
	if err != nil {
		return nil, err
	}
	req.Feed = feed.Pipeline.name
	return feed.Runner.Run(ctx, req)
}

// Now implements [Runner] with the clock of the first feed.
func (f *Feeds) Now() time.Time { return f.load().feeds[0].Runner.Now() }

// All returns the feeds that now serve, in the order that they were given.
func (f *Feeds) All() []Feed { return slices.Clone(f.load().feeds) }

// Find returns the feed that [Feeds.Run] would now choose for name, or its error.
func (f *Feeds) Find(name string) (Feed, error) { return f.load().find(name) }

// Swap replaces all the feeds at once. Requests that are under way finish on the old
// ones, and drained is closed when the last has returned: only then release what the
// old feeds use. After an error the old feeds go on serving.
func (f *Feeds) Swap(feeds ...Feed) (drained <-chan struct{}, err error) {
	set, err := newFeedSet(feeds)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	old := f.current
	f.current = set
	f.mu.Unlock()

	done := make(chan struct{})
	go func() {
		old.running.Wait()
		close(done)
	}()
	return done, nil
}

func (f *Feeds) load() *feedSet {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.current
}

func (s *feedSet) find(name string) (Feed, error) {
	for _, feed := range s.feeds {
		if feed.Pipeline.name == name || name == "" && len(s.feeds) == 1 {
			return feed, nil
		}
	}
	names := make([]string, len(s.feeds))
	for i, feed := range s.feeds {
		names[i] = feed.Pipeline.name
	}
	return Feed{}, fmt.Errorf("%w: %w", ErrInvalid, unknownFeed(name, names...))
}

func unknownFeed(name string, known ...string) error {
	if name == "" {
		return fmt.Errorf("feed is missing; the feeds are %s", listOf(slices.Values(known)))
	}
	return fmt.Errorf("there is no feed %.40q; the feeds are %s", name, listOf(slices.Values(known)))
}
