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
