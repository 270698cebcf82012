package factory_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/factory"
)

func TestAJobRepeatsRetriesAndStopsWithItsFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, closeFeed := context.WithCancel(t.Context())
		start := time.Now()
		var log strings.Builder
		env := factory.Env{
			Context: ctx, Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Jobs: &factory.Jobs{Clock: func() time.Time { return time.Now().Add(1000 * time.Second) }},
		}
		var mu sync.Mutex
		var seconds []float64
		env.Every("reload", time.Minute, func(_ context.Context, now time.Time) error {
			mu.Lock()
			defer mu.Unlock()
			seconds = append(seconds, now.Sub(start).Seconds())
			switch len(seconds) {
			case 2:
				return errors.New("no route")
			case 3:
				panic("a bug")
			}
			return nil
		})
		mu.Lock()
		if len(seconds) != 1 {
			t.Error("the first run had not ended when Every returned")
		}
		mu.Unlock()
		time.Sleep(150 * time.Second)
		closeFeed()
		env.Jobs.Wait()
		time.Sleep(time.Hour)
		if want := []float64{1000, 1060, 1065, 1070, 1130}; !slices.Equal(seconds, want) {
			t.Errorf("the job ran at %v, want %v", seconds, want)
		}
		for _, want := range []string{"job=reload", "no route", "panic: a bug"} {
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log lacks %q: %s", want, &log)
			}
		}
	})
}

func TestManualJobsFollowTheGivenTime(t *testing.T) {
	ctx, closeFeed := context.WithCancel(t.Context())
	defer closeFeed()
	env := factory.Env{Context: ctx, Jobs: &factory.Jobs{Manual: true}}
	var ran []int64
	env.Every("reload", time.Minute, func(_ context.Context, now time.Time) error {
		ran = append(ran, now.Unix())
		return nil
	})
	for _, second := range []int64{0, 59, 60, 1000, 1001} {
		env.Jobs.RunDue(time.Unix(second, 0))
	}
	closeFeed()
	env.Jobs.RunDue(time.Unix(5000, 0))
	if want := []int64{0, 60, 1000}; !slices.Equal(ran, want) || !env.Replaying() {
		t.Errorf("the job ran at %v, want %v; replaying is %v", ran, want, env.Replaying())
	}
}

func TestAConstructorThatPanicsGivesAnError(t *testing.T) {
	eager := factory.Stage("eager", func(env factory.Env, args struct{ Refresh time.Duration }) (pipeline.Stage, error) {
		env.Every("reload", args.Refresh, nil)
		return nil, errors.New("the interval was accepted")
	})
	_, err := build(t, factory.Env{}, []string{"given", "{stage: eager, refresh: 0s}"}, eager)
	if err == nil || !strings.HasPrefix(err.Error(), "feed.yaml:2: ") || !strings.Contains(err.Error(), "must be positive") {
		t.Errorf("got %v", err)
	}
}
