package winnow_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestExportRefusesAFolderWithNoStore(t *testing.T) {
	dir := t.TempDir()
	for _, data := range []string{dir, filepath.Join(dir, "mistyped")} {
		_, err := winnow.Export(t.Context(), winnow.Config{Data: data}, files.Outputs{Events: filepath.Join(dir, "events.csv")})
		if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "there is no store") || len(left) > 0 {
			t.Errorf("exporting %s gave %v, and left %v", data, err, left)
		}
	}
}

func TestEventsFromBefore1970SurviveAnExport(t *testing.T) {
	cfg := winnow.Config{Data: t.TempDir()}
	svc := openService(t, cfg)
	_, err := svc.Events().Write(t.Context(), []ingest.Event{
		{User: "ann", Item: "1", Action: "view", Time: time.Unix(0, 0)},
		{User: "ann", Item: "2", Action: "view", Time: time.Date(1969, 7, 20, 20, 17, 0, 0, time.UTC)},
	})
	noError(t, errors.Join(err, svc.Close()))
	for _, name := range []string{"events.csv", "events.parquet"} {
		path := filepath.Join(t.TempDir(), name)
		done, err := winnow.Export(t.Context(), cfg, files.Outputs{Events: path})
		noError(t, err)
		events := inputFile(t, path)
		events.EarlyTimes = done.EarlyTimes
		data, err := files.Load(t.Context(), files.Inputs{Events: events})
		noError(t, err)
		t.Cleanup(data.Close)
		if result, err := winnow.Import(t.Context(), winnow.Config{Data: t.TempDir()}, data, files.ImportOptions{}); err != nil || result.Accepted != 2 {
			t.Errorf("importing %s gave %+v, %v", name, result, err)
		}
	}
}

func TestRetentionReachesTheStore(t *testing.T) {
	cfg, _ := configFile(t, "events: {retention: 2d}\npipeline: [popular, drop_seen, top]")
	if cfg.Events.Retention != 48*time.Hour {
		t.Fatalf("the retention is %v", cfg.Events.Retention)
	}
	// The stage asks the store how long views are kept, and refuses to look further back.
	if _, err := winnow.Check(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "viewed") {
		t.Errorf("a window longer than the retention gave %v", err)
	}
	cfg.Events.Retention = 365 * 24 * time.Hour
	_, err := winnow.Check(t.Context(), cfg)
	noError(t, err)
}

func TestSetsAndListsSurviveAnExport(t *testing.T) {
	ctx, cfg := t.Context(), winnow.Config{Data: t.TempDir()}
	svc := openService(t, cfg)
	noError(t, svc.Sets().EditSets(ctx, []ingest.SetEdit{
		{Name: "banned", Add: []string{"=spam", "7", "007", "NA"}},
		{Name: "follows/a/b:c", Add: []string{"é", "left"}},
		{Name: "follows/visitor", Add: []string{"from the visit"}},
		{Name: "follows/leaver", Add: []string{"secret"}},
		{Name: "mutes/ann", Add: []string{"left"}},
	}))
	noError(t, svc.Sets().EditSets(ctx, []ingest.SetEdit{{Name: "follows/a/b:c", Remove: []string{"left"}}, {Name: "mutes/ann", Remove: []string{"left"}}}))
	noError(t, svc.MergeUser(ctx, "visitor", "a/b:c"))
	noError(t, svc.DeleteUsers(ctx, []string{"leaver"}))
	noError(t, svc.Features().PutList(ctx, "picks/ann", []featureclient.Scored{{ID: "x", Score: 0.5}, {ID: "3", Score: -1}}))
	noError(t, svc.Features().PutList(ctx, "ads", []featureclient.Scored{{ID: "x", Score: 2}}))
	noError(t, svc.Close())

	for _, format := range []string{".parquet", ".csv"} {
		dir := t.TempDir()
		to := files.Outputs{Sets: filepath.Join(dir, "sets"+format), Lists: filepath.Join(dir, "lists"+format)}
		done, err := winnow.Export(ctx, cfg, to)
		if err != nil || done.Members != 6 || done.Lists != 2 {
			t.Fatalf("exporting to %s gave %+v, %v", format, done, err)
		}
		data, err := files.Load(ctx, files.Inputs{Sets: inputFile(t, to.Sets), Lists: inputFile(t, to.Lists)})
		noError(t, err)
		t.Cleanup(data.Close)
		cfg.Data = t.TempDir() // The next export is of this import.
		_, err = winnow.Import(ctx, cfg, data, files.ImportOptions{})
		noError(t, err)
	}

	features := openService(t, cfg).Features()
	for name, want := range map[string][]string{
		"banned": {"=spam", "7", "007", "NA"}, "follows/a/b:c": {"é", "from the visit"}, "follows/visitor": nil, "follows/leaver": nil, "mutes/ann": nil,
	} {
		set, err := features.Set(ctx, name)
		if err != nil || set.Len() != len(want) || slices.ContainsFunc(want, func(member string) bool { return !set.Contains(pipeline.IDOf(member)) }) {
			t.Errorf("%s has %v, want the ids of %q; %v", name, set.IDs(), want, err)
		}
	}
	lists, err := features.Lists(ctx, "picks/ann", "ads")
	noError(t, err)
	x := pipeline.IDOf("x")
	if want := [][]featureclient.Entry{{{ID: x, Score: 0.5}, {ID: 3, Score: -1}}, {{ID: x, Score: 2}}}; !reflect.DeepEqual(lists, want) {
		t.Errorf("the lists are %v, want %v", lists, want)
	}
}

func inputFile(t *testing.T, path string) files.File {
	text, err := os.ReadFile(path)
	noError(t, err)
	return files.File{Reader: bytes.NewReader(text)}
}

func TestABadFileOfSetsOrListsIsRefusedWithItsLine(t *testing.T) {
	file := func(text string) files.File { return files.File{Reader: strings.NewReader(text)} }
	for want, in := range map[string]files.Inputs{
		"must have a kind":  {Sets: file("set,member\nfollows/ann,a\nfollows/,b\n")},
		"member is missing": {Sets: file("set,member\nfollows/ann,a\nfollows/ann,\n")},
		"is reserved":       {Lists: file("list,item,score\nads,a,1\nnewest,b,1\n")},
		"are not together":  {Lists: file("list,item,score\nads,a,1\npicks,b,1\nads,c,1\n")},
	} {
		if _, err := files.Load(t.Context(), in); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line ") {
			t.Errorf("got %v, want a line and %q", err, want)
		}
	}
}
