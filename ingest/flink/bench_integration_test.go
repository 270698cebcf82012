//go:build integration

package flink_test

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
)

var benchEvents = flag.Int("events", 300_000, "how many events BenchmarkJob times, after half as many to warm up")

// BenchmarkJob has the job count a backlog, with the built-in config and Flink's default settings.
// Each subtask has a task manager process of its own. It needs Linux, and -benchtime 1x.
//
// The time runs from the first record published until three checkpoints after the last is read.
func BenchmarkJob(b *testing.B) {
	for parallelism := 1; parallelism <= 2; parallelism++ {
		b.Run(fmt.Sprint("parallelism=", parallelism), func(b *testing.B) { benchmarkJob(b, parallelism) })
	}
}

func benchmarkJob(b *testing.B, parallelism int) {
	flink, taskManagers := startProcesses(b, parallelism)
	s := findServers(b).newSite(b, kafka.JSON, "")
	j := must(flink.submit(s.plan, parallelism, "", "pipeline.max-parallelism=720"))
	l := &load{site: s, rng: rand.New(rand.NewPCG(1, 1))}
	l.add(*benchEvents / 2)
	s.settle(j)

	warm, cpu := l.sent, cpuOf(taskManagers)
	busy, all := machineTime()
	for b.Loop() {
		l.add(*benchEvents)
		s.settle(j)
	}
	events := float64(l.sent - warm)
	busyAfter, allAfter := machineTime()
	b.ReportMetric(events/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(float64((cpuOf(taskManagers)-cpu).Microseconds())/events, "job-cpu-µs/event")
	b.ReportMetric(float64((busyAfter-busy).Microseconds())/events, "machine-cpu-µs/event")
	b.ReportMetric(100*float64(busyAfter-busy)/float64(allAfter-all), "%busy")

	s.eventually(j, l.wrongCounts)
	if failures := j.failures(); len(failures) > 0 {
		b.Error(failures)
	}
	var checkpoints struct {
		Latest struct {
			Completed struct {
				Size float64 `json:"state_size"`
			}
		}
	}
	j.get("/jobs/"+j.id+"/checkpoints", &checkpoints)
	b.ReportMetric(checkpoints.Latest.Completed.Size/float64(l.sent), "checkpoint-B/event")
	b.ReportMetric(sizeOf(strings.TrimPrefix(j.stop(), "file:"))/float64(l.sent), "savepoint-B/event")
}

// A load is generated views by 5,000 users of 10,000 items of Zipf popularity, as in the
// benchmark of winnow ingest.
type load struct {
	*site
	rng    *rand.Rand
	sent   int
	counts [10_000]float64
}

func (l *load) add(n int) {
	zipf := rand.NewZipf(l.rng, 1.1, 10, uint64(len(l.counts)-1))
	events := make([]ingest.Event, n)
	for i := range events {
		item := zipf.Uint64()
		events[i] = ingest.Event{ID: strconv.Itoa(l.sent), User: strconv.Itoa(l.rng.IntN(5000)), Item: strconv.FormatUint(item, 10), Action: "view"}
		l.counts[item]++
		l.sent++
	}
	for batch := range slices.Chunk(events, 1000) {
		must(l.publisher.Write(l.Context(), batch))
	}
}

func (l *load) wrongCounts() []string {
	ids := make([]pipeline.ID, len(l.counts))
	for i := range ids {
		ids[i] = pipeline.ID(i)
	}
	if !slices.Equal(readAll(l.site, "item", ids, time.Now(), "events_1d")[0], l.counts[:]) {
		return []string{"the stored counts are not those of the events"}
	}
	return nil
}

// processSettings are for a cluster on this machine alone. The sizes are those that Flink's start
// scripts work out for the task manager of its distribution, a process of 1728m.
const processSettings = `
jobmanager.rpc.address: 127.0.0.1
jobmanager.rpc.port: %d
jobmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: %d
web.timeout: 120000
metrics.fetcher.update-interval: 1000
pekko.ask.timeout: 120s
execution.checkpointing.dir: file://%s/checkpoints
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.numberOfTaskSlots: 1
taskmanager.cpu.cores: 1
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.task.heap.size: 384m
taskmanager.memory.task.off-heap.size: 0m
taskmanager.memory.managed.size: 512m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
`

// startProcesses starts a standalone cluster, and returns the process ids of its task managers.
func startProcesses(b *testing.B, taskManagers int) (c *cluster, pids []int) {
	rpcPort, restPort := freePorts()
	c = &cluster{TB: b, dir: b.TempDir(), url: fmt.Sprint("http://127.0.0.1:", restPort)}
	must(0, os.WriteFile(filepath.Join(c.dir, "config.yaml"), fmt.Appendf(nil, processSettings, rpcPort, restPort, c.dir), 0o600))
	must(0, c.java("the job manager", "-Xmx1g", "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint", "--configDir", c.dir).Start())
	for range taskManagers {
		cmd := c.java("a task manager", "-Xms512m", "-Xmx512m", "-XX:MaxDirectMemorySize=256m",
			"org.apache.flink.runtime.taskexecutor.TaskManagerRunner", "--configDir", c.dir)
		must(0, cmd.Start())
		pids = append(pids, cmd.Process.Pid)
	}
	var overview struct{ TaskManagers int }
	for began := time.Now(); c.send("/overview", "", nil, &overview) != nil || overview.TaskManagers < taskManagers; time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > patience {
			b.Fatal("the cluster did not start")
		}
	}
	c.upload("target/winnow-flink.jar")
	return c, pids
}

func freePorts() (int, int) {
	a, b := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	defer a.Close()
	defer b.Close()
	return a.Addr().(*net.TCPAddr).Port, b.Addr().(*net.TCPAddr).Port
}

// ticks adds up times as /proc gives them.
func ticks(fields ...string) (total time.Duration) {
	for _, field := range fields {
		total += time.Duration(must(strconv.Atoi(field))) * 10 * time.Millisecond
	}
	return total
}

// cpuOf returns the user and system time that some processes have had.
func cpuOf(pids []int) (total time.Duration) {
	for _, pid := range pids {
		total += ticks(strings.Fields(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))))[13:15]...)
	}
	return total
}

// machineTime returns how long all the cores have been busy, and how long they have been up.
func machineTime() (busy, all time.Duration) {
	fields := strings.Fields(string(must(os.ReadFile("/proc/stat"))))[1:9]
	all = ticks(fields...)
	return all - ticks(fields[3:5]...), all
}

func sizeOf(dir string) (bytes float64) {
	must(0, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			bytes += float64(must(entry.Info()).Size())
		}
		return err
	}))
	return bytes
}
