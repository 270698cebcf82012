package experiment

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
)

const pollEvery = 250 * time.Millisecond

// A Live is a [Source] that follows a file.
type Live struct {
	path    string
	feeds   []*pipeline.Pipeline
	log     *slog.Logger
	current atomic.Pointer[version]
}

// A version is a text of the file that was accepted, and what it says.
type version struct {
	text []byte
	set  *Set
}

// Watch loads a file of experiments, and loads it again within a second of each
// change until ctx ends. A bad version is logged, and the last good one goes on
// serving.
func Watch(ctx context.Context, path string, feed *pipeline.Pipeline, log *slog.Logger) (*Live, error) {
	return WatchFeeds(ctx, path, []*pipeline.Pipeline{feed}, log)
}

// WatchFeeds is [Watch] for a file that several feeds share.
func WatchFeeds(ctx context.Context, path string, feeds []*pipeline.Pipeline, log *slog.Logger) (*Live, error) {
	l := &Live{path: path, feeds: slices.Clone(feeds), log: log}
	text, err := yamlfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	if err := l.accept(text); err != nil {
		return nil, err
	}
	go l.follow(ctx, text)
	return l, nil
}

// Rebind returns a source that follows the same file, until ctx ends, for the feeds that
// are about to replace those of l. If the file does not suit them, it starts from the last
// good version; if that does not either, it returns the file's error. The old feeds keep l,
// so no request gets parameters that were checked against another pipeline.
func (l *Live) Rebind(ctx context.Context, feeds []*pipeline.Pipeline) (*Live, error) {
	next, err := WatchFeeds(ctx, l.path, feeds, l.log)
	if err == nil {
		return next, nil
	}
	next = &Live{path: l.path, feeds: slices.Clone(feeds), log: l.log}
	lastGood := l.current.Load().text
	if next.accept(lastGood) != nil {
		return nil, err
	}
	go next.follow(ctx, lastGood)
	return next, nil
}

// accept makes text the version that serves, unless it is bad.
func (l *Live) accept(text []byte) error {
	set, err := Parse(l.path, text, l.feeds...)
	if err != nil {
		return err
	}
	l.current.Store(&version{text, set})
	return nil
}

// follow compares contents, since times and sizes miss a swapped link or a quick edit.
func (l *Live) follow(ctx context.Context, tried []byte) {
	for last := tried; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollEvery):
		}
		text, err := yamlfile.ReadText(l.path)
		// Half of a file can be a good file, so wait until it has stopped changing.
		settled := bytes.Equal(text, last)
		if last = text; !settled || bytes.Equal(text, tried) {
			continue
		}
		if tried = text; err == nil {
			err = l.accept(text)
		}
		if err != nil {
			l.log.Error("the experiments were refused; the last good ones go on serving", "error", err)
			continue
		}
		l.log.Info("reloaded the experiments", "file", l.path)
	}
}

// Current returns the last good version.
func (l *Live) Current() *Set { return l.current.Load().set }

// Assign implements [Source].
func (l *Live) Assign(ctx context.Context, req *pipeline.Request) (pipeline.Params, []pipeline.Arm) {
	return l.Current().Assign(ctx, req)
}
