package main

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bytedance/sonic"

	"github.com/winnowfeed/winnow/cmd/winnow/internal/report"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

func TestReportOnALogThatServeWrote(t *testing.T) {
	// Of four items, everyone saw two ten days ago.
	dir, past := t.TempDir(), time.Now().Unix()-10*86400
	events := fmt.Sprintf("user,item,time\nother,c,%d\nother,d,%[1]d\n", past)
	for i := range 60 {
		events += fmt.Sprintf("u%d,a,%d\nu%[1]d,b,%[2]d\n", i, past)
	}
	winnow.Run(t, "import", "--data", dir, "--action", "view", "--events", writeFile(t, "events.csv", events))
	config := writeFile(t, "feed.yaml", "pipeline: [popular, drop_seen]")
	srv := winnow.Serve(t, "--data", dir, "--config", config, "--experiments",
		writeFile(t, "experiments.yaml", "experiments: [{name: short, force: {u1: week}, arms: [{name: control}, {name: week, params: {viewed.max_age: 7d}}]}]"))

	// Everyone views all that they are served, so the arm that forgets has twice the views.
	users := map[string]int{}
	for i := range 60 {
		var page struct {
			Items       []struct{ ID string }
			Experiments map[string]string
		}
		if err := srv.Post("/v1/feed", object{"user": fmt.Sprint("u", i)}, &page); err != nil {
			t.Fatal(err)
		}
		users[page.Experiments["short"]]++
		for _, item := range page.Items {
			events += fmt.Sprintf("u%d,%s,%d\n", i, item.ID, time.Now().Unix()+1)
		}
	}
	if err := srv.Signal(syscall.SIGTERM); err != nil || srv.Wait() != nil {
		t.Fatal(err, srv.Wait())
	}

	file := filepath.Join(t.TempDir(), "report.html")
	args := []string{"report", "--action", "view", "--columns", "user=who", "--events", writeFile(t, "events.csv", strings.Replace(events, "user", "who", 1))}
	var got report.Report
	if err := sonic.UnmarshalString(winnow.Run(t, append(args, "--json", "--exposures", filepath.Join(dir, "exposures"))...), &got); err != nil {
		t.Fatal(err)
	}
	e := got.Experiments[0]
	if e.Arms[0].Users != users["control"] || e.Arms[1].Users != users["week"]-1 || e.LeftOut.ForcedUsers != 1 || e.SampleRatio.Mismatch {
		t.Errorf("served %v, and got %+v", users, e)
	}
	if views := e.Metrics[0].Arms; *views[0].Value != 2 || views[1].Lift.Estimate != 1 {
		t.Errorf("the control has %v views per user, and the lift is %+v", *views[0].Value, views[1].Lift)
	}
	text := winnow.Run(t, append(args, "--data", dir, "--html", file)...)
	if page, err := os.ReadFile(file); err != nil || !strings.Contains(text, "+100.0%") || !strings.Contains(html.UnescapeString(string(page)), "+100.0%") {
		t.Errorf("the table or the page lacks the lift: %v", err)
	}
}

// judgedArgs returns the flags of a server with 4 items and an experiment that has a goal.
func judgedArgs(t *testing.T, dir, config string) []string {
	t.Helper()
	winnow.Run(t, "import", "--data", dir, "--config", config, "--action", "view", "--events",
		writeFile(t, "events.csv", fmt.Sprintf("user,item,time\nother,a,%d\nother,b,%[1]d\nother,c,%[1]d\nother,d,%[1]d\n", time.Now().Unix()-60)))
	return []string{"--data", dir, "--config", config, "--experiments", writeFile(t, "experiments.yaml",
		"experiments: [{name: liking, goal: {raise: like per user}, arms: [{name: control}, {name: keen}]}]")}
}

// serveAndLike has 60 users like items of their pages at once, with times in whole seconds. In the
// control they like one, and otherwise all.
func serveAndLike(t *testing.T, srv *testproc.Server) (likes int) {
	t.Helper()
	var events []object
	for i := range 60 {
		user := fmt.Sprint("u", i)
		var page struct {
			Items       []struct{ ID string }
			Experiments map[string]string
		}
		if err := srv.Post("/v1/feed", object{"user": user}, &page); err != nil {
			t.Fatal(err)
		}
		if page.Experiments["liking"] == "control" {
			page.Items = page.Items[:1]
		}
		for _, item := range page.Items {
			events = append(events, object{"user": user, "item": item.ID, "action": "like", "time": time.Now().Format(time.RFC3339)})
		}
	}
	if err := srv.Post("/v1/events", object{"events": events}, nil); err != nil {
		t.Fatal(err)
	}
	return len(events)
}

// wantWinner waits for the exposure log's buffer, and checks the report on serveAndLike.
func wantWinner(t *testing.T, likes int, args ...string) (got report.Report) {
	t.Helper()
	eventually(t, 30*time.Second, func() error {
		out, err := inProcess(t, "", append([]string{"report", "--json"}, args...)...)
		if err != nil {
			return err
		}
		if err := sonic.UnmarshalString(out, &got); err != nil || got.Requests != 60 {
			return fmt.Errorf("the report is %s (%w)", out, err)
		}
		return nil
	})
	e := got.Experiments[0]
	if v := e.Arms[1].Verdict; e.Events.OnServedItems != likes || v.Headline != "keen is better than control on the goal: like per user rose 300.0%." {
		t.Errorf("of %d likes, got %+v and %+v", likes, e.Events, v)
	}
	return got
}

func TestReportReadsTheStoreWhileItIsServed(t *testing.T) {
	dir := t.TempDir()
	srv := winnow.Serve(t, judgedArgs(t, dir, writeFile(t, "feed.yaml", "pipeline: [popular]"))...)
	likes := serveAndLike(t, srv)
	if got := wantWinner(t, likes, "--data", dir); got.Events != likes+4 {
		t.Errorf("read %d events, want %d", got.Events, likes+4)
	}
	serveAndLike(t, srv) // The server still reads and writes.
}
