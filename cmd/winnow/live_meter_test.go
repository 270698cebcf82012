//go:build integration && linux

package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

var (
	liveCallers = flag.Int("live.callers", 4, "calls under way at once")
	liveProfile = flag.String("live.profile", "", "a folder for a CPU profile of the server in each case")
	liveSeconds = flag.Int("live.profile-seconds", 5, "the length of each profile")
)

// A usage is what a process has spent.
type usage struct {
	cpu     time.Duration
	written float64 // bytes sent to the disk
}

func (u usage) minus(earlier usage) usage {
	return usage{u.cpu - earlier.cpu, u.written - earlier.written}
}

// usageSoFar returns the usage of a running process.
func usageSoFar(t testing.TB, p *testproc.Process) usage {
	const schedulerClock = 2 // The id is what clock_getcpuclockid(3) returns.
	var cpu unix.Timespec
	check(t, unix.ClockGettime(int32(^p.Pid<<3|schedulerClock), &cpu))
	io := readings(must(os.ReadFile(fmt.Sprintf("/proc/%d/io", p.Pid))))
	return usage{time.Duration(cpu.Nano()), io.sum(`write_bytes:`)}
}

// usageAtExit stops a process by SIGTERM, and returns the usage of its whole life.
func usageAtExit(t testing.TB, p *testproc.Process) usage {
	ofEndedChildren := func() usage {
		var r syscall.Rusage
		check(t, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &r))
		return usage{time.Duration(r.Utime.Nano() + r.Stime.Nano()), 512 * float64(r.Oublock)}
	}
	before := ofEndedChildren()
	check(t, p.Signal(syscall.SIGTERM))
	check(t, p.Wait())
	return ofEndedChildren().minus(before)
}

// spread makes n calls of do, shared among the callers. The same seed gives the same draws.
func spread(t testing.TB, seed uint64, n int, do func(i int, rng *rand.Rand) error) {
	var g errgroup.Group
	for caller := range *liveCallers {
		g.Go(func() error {
			rng := rand.New(rand.NewPCG(seed, uint64(caller)+100))
			for i := caller; i < n; i += *liveCallers {
				if err := do(i, rng); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, g.Wait())
}

// serveLive starts a server with its admin port.
func serveLive(t testing.TB, program testproc.Program, args []string) loadServer {
	admin := testproc.FreeAddr(t)
	return loadServer{program.Serve(t, append([]string{"--admin", admin}, args...)...), admin}
}

// profiled runs work, and profiles the server meanwhile if the flags ask for that.
func (s loadServer) profiled(b *testing.B, work func()) {
	if *liveProfile == "" {
		work()
		return
	}
	var g errgroup.Group
	g.Go(func() error {
		code, profile := fetchPage(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", s.admin, *liveSeconds))
		if code != http.StatusOK {
			return fmt.Errorf("profile: %s", profile)
		}
		name := strings.ReplaceAll(b.Name(), "/", "-") + ".pprof"
		return os.WriteFile(filepath.Join(*liveProfile, name), []byte(profile), 0o600)
	})
	work()
	check(b, g.Wait())
}
