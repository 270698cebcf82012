package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// serveWithAdmin also returns the URL of the admin port.
func serveWithAdmin(t *testing.T, args ...string) (*testproc.Server, string) {
	srv := winnow.Serve(t, append(args, "--admin", ":0")...)
	return srv, "http://" + regexp.MustCompile(`admin=(\S+)`).FindStringSubmatch(srv.Output)[1]
}

func fetchPage(url string) (code int, body string) {
	resp, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

// ownSeries returns the lines of Winnow's own metrics.
func ownSeries(admin string) []string {
	_, text := fetchPage(admin + "/metrics")
	return regexp.MustCompile(`(?m)^winnow_.*`).FindAllString(text, -1)
}

const twoArms = "experiments: [{name: size, arms: [{name: control}, {name: few, params: {popular.limit: 25}}]}]"

func TestExplainIsOnlyOnTheAdminPortAndLeavesNoTrace(t *testing.T) {
	dir := catalogue(t, 30)
	srv, admin := serveWithAdmin(t, "--data", dir, "--experiments", writeFile(t, "experiments.yaml", twoArms))
	serving := func() []string { // less the cache's size, and the sweep that runs at the start
		return slices.DeleteFunc(ownSeries(admin), regexp.MustCompile(`cache_bytes|client="writer"`).MatchString)
	}
	before := serving()
	var explained struct {
		Runs []struct {
			Items []struct {
				ID     string
				Labels struct{ Title string }
			}
		}
	}
	const query = "?user=ann&limit=5&item=item-7&vs_arm=size/few&vs_params=drop_seen.enabled=false"
	_, text := fetchPage(admin + "/explain.json" + query)
	if err := json.Unmarshal([]byte(text), &explained); err != nil || len(explained.Runs) != 2 {
		t.Fatal(err, text)
	}
	if after := serving(); !slices.Equal(before, after) || len(after) == 0 || strings.Contains(fmt.Sprint(after), "winnow_stage_") {
		t.Errorf("the metrics went from\n%s\nto\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
	}
	page := must(srv.Feed("ann", 5))
	for i, item := range explained.Runs[0].Items {
		if item.ID != page[i] || item.Labels.Title != "Title "+strings.TrimPrefix(page[i], "item-") {
			t.Errorf("the dry run had %+v where the page has %s", item, page[i])
		}
	}
	if _, text := fetchPage(admin + "/explain?user=ann&item=" + page[0]); !strings.Contains(text, "It was sent, so drop_seen excludes it.") {
		t.Errorf("of an item that was sent, the page says\n%s", text)
	}

	for _, path := range []string{"/", "/explain", "/explain.json", "/status.json", "/metrics", "/debug/pprof/"} {
		onAPI, _ := fetchPage(string(srv.API) + path + query)
		if onAdmin, _ := fetchPage(admin + path + query); onAPI != http.StatusNotFound || onAdmin != http.StatusOK {
			t.Errorf("%s gives %d on the API's port and %d on the admin port", path, onAPI, onAdmin)
		}
	}
	for field, value := range (object{"params": object{"drop_seen.enabled": false}, "arm": "size/few", "dry_run": true, "explain": true}) {
		if err := srv.Post("/v1/feed", object{"user": "ann", field: value}, nil); err == nil || !strings.HasPrefix(err.Error(), "400") {
			t.Errorf("with %s, the API gives %v", field, err)
		}
	}

	if err := errors.Join(srv.Signal(syscall.SIGTERM), srv.Wait()); err != nil {
		t.Fatal(err)
	}
	logged := 0
	for _, err := range exposure.Read(filepath.Join(dir, "exposures")) {
		if logged++; err != nil {
			t.Fatal(err)
		}
	}
	if logged != 1 {
		t.Errorf("%d exposures were logged for one real request", logged)
	}
}

func TestDemoServesTheAdminPage(t *testing.T) {
	if help := winnow.Run(t, "demo", "--help"); !regexp.MustCompile(`--admin .*default "127.0.0.1:8081"`).MatchString(help) {
		t.Errorf("the help is\n%s", help)
	}
	demo := winnow.Start(t, `http://127.0.0.1:\d+/explain\S+`, "demo", "--http", ":0", "--grpc", ":0", "--admin", ":0")
	if code, text := fetchPage(demo.Match[0] + "&vs_arm=taste/crowd"); code != http.StatusOK || strings.Count(text, `<tr class="item`) != 40 {
		t.Errorf("got %d\n%s", code, text)
	}
	busy := must(net.Listen("tcp", "127.0.0.1:0"))
	defer busy.Close()
	out, err := exec.CommandContext(t.Context(), string(winnow), "demo", "--http", ":0", "--grpc", ":0", "--admin", busy.Addr().String()).CombinedOutput()
	if err == nil || !regexp.MustCompile(`admin address .* in use \(--help`).Match(out) {
		t.Errorf("on a busy port, got %v: %s", err, out)
	}
}

func TestReadinessWaitsForWarmUpAndStores(t *testing.T) {
	history, featuresAddr := winnow.Serve(t, "--data", t.TempDir()), testproc.FreeAddr(t)
	srv, admin := serveWithAdmin(t, "--config", writeFile(t, "feed.yaml", fmt.Sprintf(
		"history: {remote: [%q]}\nfeature_store: {remote: [%q]}\npipeline: [popular, drop_seen]", history.GRPC, featuresAddr)))
	await := func(code int, why string) {
		t.Helper()
		eventually(t, 30*time.Second, func() error {
			for _, base := range []string{string(srv.API), admin} {
				live, _ := fetchPage(base + "/healthz")
				if got, text := fetchPage(base + "/readyz"); got != code || !strings.Contains(text, why) || live != http.StatusOK {
					return fmt.Errorf("/healthz is %d and /readyz %d %s, want %d and %q", live, got, text, code, why)
				}
			}
			return nil
		})
	}
	await(http.StatusServiceUnavailable, "warming up")
	winnow.Serve(t, "--data", catalogue(t, 3), "--grpc", featuresAddr)
	await(http.StatusOK, "")
	history.Kill()
	await(http.StatusServiceUnavailable, "dedup service")
}

func TestDashboardQueriesWhatIsExported(t *testing.T) {
	broker := must(kfake.NewCluster(kfake.NumBrokers(1)))
	t.Cleanup(broker.Close)
	config := writeFile(t, "feed.yaml", fmt.Sprintf("kafka: {brokers: [%q], topic: events, partitions: 1}", broker.ListenAddrs()[0]))
	winnow.Run(t, "migrate", "--config", config)
	counting, countingAdmin := serveWithAdmin(t, "--data", catalogue(t, 3), "--config", config, "--experiments", writeFile(t, "experiments.yaml", twoArms))
	replica, replicaAdmin := serveWithAdmin(t, "--config", writeFile(t, "feed.yaml", fmt.Sprintf(
		"history: {remote: [%q]}\nfeature_store: {remote: [%[1]q]}", counting.GRPC)))
	if err := counting.Post("/v1/events", object{"events": []object{{"user": "private", "item": "private", "action": "view"}}}, nil); err != nil {
		t.Fatal(err)
	}
	must(replica.Feed("private", 5))
	conn := must(grpc.NewClient(replica.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	must(winnowv1.NewFeedServiceClient(conn).GetFeed(t.Context(), &winnowv1.GetFeedRequest{User: "private"}))

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(must(os.ReadFile("../../examples/stack/grafana.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	eventually(t, 30*time.Second, func() (err error) {
		_, first := fetchPage(countingAdmin + "/metrics")
		_, second := fetchPage(replicaAdmin + "/metrics")
		queried := 0
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				queried, err = queried+1, errors.Join(err, checkQuery(target.Expr, first+second))
			}
		}
		if queried < 20 || strings.Contains(first+second, "private") {
			t.Fatalf("there are %d queries, and the metrics are\n%s", queried, first+second)
		}
		return err
	})
}

// checkQuery looks among exported for each metric of a query, with the labels that it
// groups by and the values that it selects. Prometheus adds the label job.
func checkQuery(query, exported string) (err error) {
	selectors := regexp.MustCompile(`(\w+)\{job=~"\$job"(.*?)\}`).FindAllStringSubmatch(query, -1)
	if len(selectors) != len(regexp.MustCompile(`\b(winnow|go)_`).FindAllString(query, -1)) {
		return fmt.Errorf("%s: a metric does not select the job", query)
	}
	for _, selector := range selectors {
		wanted := []string{""}
		for _, by := range regexp.MustCompile(`by \((.*?)\)`).FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(by[1], ", ") {
				wanted = append(wanted, label+`="`)
			}
		}
		for _, matcher := range regexp.MustCompile(`(\w+)[=!~]+"(.*?)"`).FindAllStringSubmatch(selector[2], -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				wanted = append(wanted, fmt.Sprintf("%s=%q", matcher[1], value))
			}
		}
		series := regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(exported, -1)
		for _, part := range wanted {
			if !slices.ContainsFunc(series, func(line string) bool { return strings.Contains(line, part) }) {
				err = errors.Join(err, fmt.Errorf("%s{%s} is not exported", selector[1], part))
			}
		}
	}
	return err
}
