//go:build integration

package flink_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience is how long a test waits for any one step. It is ample, for the sake of busy machines.
const patience = 4 * time.Minute

// stackFrames matches the lines of a stack trace that are outside the job.
var stackFrames = regexp.MustCompile(`(?m)^\s+at (org|java|jdk|scala|com|io)\..*\n`)

// A cluster is Flink, with the job's jar uploaded.
type cluster struct {
	testing.TB
	url, jar, dir string
	input         io.Writer // of a cluster in one JVM
}

// startCluster starts Flink in one JVM, with two task managers of one slot each.
func startCluster(t *testing.T) *cluster {
	c := &cluster{TB: t, dir: t.TempDir()}
	cmd := c.java("Flink", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms512m", "-Xmx1500m", "winnow.flink.Cluster",
		"--rest.bind-address", "127.0.0.1", "--rest.address", "127.0.0.1", "--rest.bind-port", "0",
		"--jobmanager.bind-host", "127.0.0.1", "--web.timeout", "120000", "--pekko.ask.timeout", "120s",
		"--heartbeat.timeout", "180s", "--metrics.fetcher.update-interval", "500",
		"--execution.checkpointing.dir", "file://"+c.dir+"/checkpoints",
		"--jobmanager.scheduler", "adaptive", // as the autoscaler needs
		"--jobmanager.adaptive-scheduler.submission.resource-stabilization-timeout", "1s")
	c.input = must(cmd.StdinPipe())
	stdout := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	c.url = strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
	c.upload("target/winnow-flink.jar")
	return c
}

// java returns a command for a JVM that has Flink's classes. If it is started, it ends with the
// test, which shows its log on failure.
func (c *cluster) java(name string, args ...string) *exec.Cmd {
	t := c.TB
	classpath, err := os.ReadFile("target/cluster.classpath")
	if err != nil {
		t.Fatalf("build the job first, with make flink: %v", err)
	}
	cmd := exec.CommandContext(t.Context(), "java", append([]string{
		"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED", // as in Flink's distribution
		"-Djava.io.tmpdir=" + c.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", "target/test-classes:" + string(classpath),
	}, args...)...)
	log := must(os.CreateTemp(c.dir, "log"))
	cmd.Stderr = log
	t.Cleanup(func() {
		_, _ = cmd.Wait(), log.Close()
		if t.Failed() {
			t.Logf("the log of %s:\n%.30000s", name, stackFrames.ReplaceAll(must(os.ReadFile(log.Name())), nil))
		}
	})
	return cmd
}

// upload makes a jar the one that is submitted from now on.
func (c *cluster) upload(jar string) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	must(must(form.CreateFormFile("jarfile", "job.jar")).Write(must(os.ReadFile(jar))))
	must(0, form.Close())
	var uploaded struct{ Filename string }
	must(0, c.send("/jars/upload", form.FormDataContentType(), &body, &uploaded))
	c.jar = path.Base(uploaded.Filename)
}

// lendTo makes the cluster report to a subtest, and cancels the jobs that it leaves running.
func (c *cluster) lendTo(t testing.TB) {
	owner := c.TB
	c.TB = t
	t.Cleanup(func() {
		c.TB = owner
		// A job that still held its slots would make the next one start small, and then restart.
		for began := time.Now(); c.cancelJobs() > 0 && time.Since(began) < patience; {
			time.Sleep(200 * time.Millisecond)
		}
	})
}

// cancelJobs cancels the jobs that have not ended, and returns how many there were.
func (c *cluster) cancelJobs() (n int) {
	var all struct{ Jobs []struct{ ID, Status string } }
	c.get("/jobs", &all)
	for _, j := range all.Jobs {
		if !slices.Contains([]string{"FINISHED", "FAILED", "CANCELED"}, j.Status) {
			// Despite its name, this is any cluster's route. It fails if the job has just ended.
			_ = c.send("/jobs/"+j.ID+"/yarn-cancel", "", nil, new(any))
			n++
		}
	}
	return n
}

// send posts body, or gets if there is none.
func (c *cluster) send(route, contentType string, body io.Reader, out any) error {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req := must(http.NewRequestWithContext(c.Context(), method, c.url+route, body))
	req.Header.Set("Content-Type", contentType)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text := must(io.ReadAll(resp.Body))
	if resp.StatusCode >= http.StatusMultipleChoices {
		var refusal struct{ Errors []string }
		must(0, json.Unmarshal(text, &refusal))
		return fmt.Errorf("%s: %s: %s", route, resp.Status, refusal.Errors)
	}
	return json.Unmarshal(text, out)
}

func (c *cluster) get(route string, out any) { must(0, c.send(route, "", nil, out)) }

func (c *cluster) post(route string, body map[string]any, out any) error {
	return c.send(route, "application/json", bytes.NewReader(must(json.Marshal(body))), out)
}

// loseTaskManager fails the tasks of one task manager, and adds two others.
func (c *cluster) loseTaskManager() { must(fmt.Fprintln(c.input)) }

type job struct {
	*cluster
	id string
}

// submit starts the job, from a savepoint unless that is empty. An option is "--argument=value"
// for the job, or "setting=value" for Flink.
func (c *cluster) submit(plan any, parallelism int, savepoint string, options ...string) (job, error) {
	file := filepath.Join(c.dir, "plan.json")
	must(0, os.WriteFile(file, must(json.Marshal(plan)), 0o600))
	args, settings := []string{"--plan", file}, map[string]string{"pipeline.max-parallelism": "12"}
	for _, option := range options {
		if name, value, _ := strings.Cut(option, "="); strings.HasPrefix(name, "--") {
			args = append(args, name, value)
		} else {
			settings[name] = value
		}
	}
	body := map[string]any{"programArgsList": args, "parallelism": parallelism, "flinkConfiguration": settings}
	if savepoint != "" {
		body["savepointPath"] = savepoint
	}
	var started struct{ JobID string }
	err := c.post("/jars/"+c.jar+"/run", body, &started)
	return job{c, started.JobID}, err
}

// failures returns the stack traces of all the job's failures.
func (j job) failures() (traces []string) {
	var got struct {
		ExceptionHistory struct{ Entries []struct{ Stacktrace string } }
	}
	j.get("/jobs/"+j.id+"/exceptions", &got)
	for _, e := range got.ExceptionHistory.Entries {
		traces = append(traces, stackFrames.ReplaceAllString(e.Stacktrace, ""))
	}
	return traces
}

// cause returns why a job that has ended failed.
func (j job) cause() string {
	var got struct {
		Result struct {
			Cause struct {
				Trace string `json:"stack-trace"`
			} `json:"failure-cause"`
		} `json:"job-execution-result"`
	}
	j.get("/jobs/"+j.id+"/execution-result", &got)
	return got.Result.Cause.Trace
}

// await waits until done, for as long as the job lives.
func (j job) await(what string, done func() bool) {
	j.Helper()
	began := time.Now()
	for ; !done(); time.Sleep(200 * time.Millisecond) {
		if j.cause() != "" && !done() || len(j.failures()) > 3 || time.Since(began) > patience {
			j.Fatalf("waited %v for %s\n%s\n%s", time.Since(began), what, stackFrames.ReplaceAllString(j.cause(), ""), strings.Join(j.failures(), "\n"))
		}
	}
	j.Logf("%s: %.1f s", what, time.Since(began).Seconds())
}

// running reports whether all the tasks have started. Until then Flink refuses a savepoint.
func (j job) running() bool {
	type vertex struct {
		Parallelism int
		Tasks       struct{ Running, Finished int }
	}
	var details struct{ Vertices []vertex }
	j.get("/jobs/"+j.id, &details)
	return len(details.Vertices) > 0 &&
		!slices.ContainsFunc(details.Vertices, func(v vertex) bool { return v.Tasks.Running+v.Tasks.Finished < v.Parallelism })
}

// savepoint takes one by the route "savepoints" or "stop", and returns its path.
func (j job) savepoint(route, directoryField string) string {
	j.Helper()
	j.await("every task to run", j.running)
	var trigger struct {
		ID string `json:"request-id"`
	}
	must(0, j.post("/jobs/"+j.id+"/"+route, map[string]any{directoryField: "file://" + j.dir + "/savepoints"}, &trigger))
	var got struct {
		Status    struct{ ID string }
		Operation struct {
			Location string
			Failure  struct {
				Trace string `json:"stack-trace"`
			} `json:"failure-cause"`
		}
	}
	j.await("a savepoint", func() bool {
		j.get("/jobs/"+j.id+"/savepoints/"+trigger.ID, &got)
		return got.Status.ID == "COMPLETED"
	})
	if got.Operation.Location == "" {
		j.Fatal(stackFrames.ReplaceAllString(got.Operation.Failure.Trace, ""))
	}
	return got.Operation.Location
}

func (j job) stop() string {
	j.Helper()
	return j.savepoint("stop", "targetDirectory")
}

// metric returns the highest value among the subtasks, or -1 if there is none yet.
func (j job) metric(name string) float64 {
	highest := -1.0
	var details struct{ Vertices []struct{ ID, Name string } }
	j.get("/jobs/"+j.id, &details)
	operator, _, _ := strings.Cut(strings.ReplaceAll(name, "__", ": "), ".")
	for _, v := range details.Vertices {
		if !strings.Contains(v.Name, operator) {
			continue
		}
		var metrics []struct{ Max float64 }
		j.get("/jobs/"+j.id+"/vertices/"+v.ID+"/subtasks/metrics?agg=max&get="+name, &metrics)
		for _, m := range metrics {
			highest = max(highest, m.Max)
		}
	}
	return highest
}
