package factory

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// A job that failed is tried again after retryDelay, if its interval is longer.
const retryDelay = 5 * time.Second

// Every runs job in the background, such as to reload an index. The first run ends before
// the feed answers a request, and each later one starts interval after the last. Runs of
// one job never overlap, and they stop when [Env.Context] ends.
//
// The job is told the time on the pipeline's clock, which in a replay is in the past. An
// error or a panic is logged under name, and the job is tried again within five seconds.
// Every panics if interval is not positive, as [time.NewTicker] does.
func (env Env) Every(name string, interval time.Duration, job func(ctx context.Context, now time.Time) error) {
	if interval <= 0 {
		panic(fmt.Sprintf("the interval of the job %q is %v, and must be positive", name, interval))
	}
	env = env.withDefaults()
	env.Jobs.start(&repeatingJob{ctx: env.Context, log: env.Logger, name: name, interval: interval, work: job})
}

// Replaying reports whether the feed is built for a replay of past events. A stage must
// then write nothing to the systems that serve real users.
func (env Env) Replaying() bool { return env.Jobs != nil && env.Jobs.Manual }

// Jobs runs the background jobs of one or more feeds. The zero Jobs runs them in real time.
type Jobs struct {
	// Clock is the pipeline's clock; the default is [time.Now].
	Clock func() time.Time
	// Manual keeps jobs from running by themselves: only [Jobs.RunDue] runs them. It is
	// for a replay or a test, in which time jumps.
	Manual bool

	running sync.WaitGroup
	mu      sync.Mutex
	manual  []*repeatingJob
}

// RunDue runs each manual job that has never run or is due at now, and waits for it.
func (j *Jobs) RunDue(now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, job := range j.manual {
		if job.ctx.Err() == nil && !now.Before(job.due) {
			job.due = now.Add(job.run(now))
		}
	}
}

// Wait returns once every job has stopped. Call it after ending the feeds' contexts and
// before closing the stores that the jobs use.
func (j *Jobs) Wait() { j.running.Wait() }

func (j *Jobs) start(job *repeatingJob) {
	if j.Manual {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.manual = append(j.manual, job)
		return
	}
	now := j.Clock
	if now == nil {
		now = time.Now
	}
	wait := job.run(now())
	j.running.Go(func() {
		for {
			select {
			case <-job.ctx.Done():
				return
			case <-time.After(wait):
				wait = job.run(now())
			}
		}
	})
}

type repeatingJob struct {
	ctx      context.Context
	log      *slog.Logger
	name     string
	interval time.Duration
	work     func(context.Context, time.Time) error
	due      time.Time // of a manual job
}

// run does the work once, and returns how long to wait before the next run.
func (job *repeatingJob) run(now time.Time) time.Duration {
	err := func() (err error) {
		defer pipeline.Recover(&err)
		return job.work(job.ctx, now)
	}()
	if err == nil || job.ctx.Err() != nil {
		return job.interval
	}
	job.log.Error("a background job failed", "job", job.name, "error", err)
	return min(job.interval, retryDelay)
}
