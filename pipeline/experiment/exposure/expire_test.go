package exposure_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

func TestOnlyTheLogsOwnFilesOfPastHoursExpire(t *testing.T) {
	dir := t.TempDir()
	for name := range strings.FieldsSeq("exposures-20260102T03-a.jsonl exposures-20260102T04-a.jsonl exposures-20260102T04-b.jsonl " +
		"exposures-20260102T05-a.jsonl exposures-20260102T03-a.jsonl.kept mine.jsonl") {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	hour := func(n int) time.Time { return time.Date(2026, 1, 2, n, 0, 0, 0, time.UTC) }
	for _, step := range []struct{ before, wholeSince time.Time }{
		{hour(4).Add(-time.Second), time.Time{}}, {hour(4), hour(4)}, {hour(6).Add(-time.Second), hour(5)}, {hour(1), hour(5)},
	} {
		if err := exposure.Expire(dir, step.before); err != nil || !exposure.WholeSince(dir).Equal(step.wholeSince) {
			t.Errorf("after expiring before %v the log is whole since %v, want %v; %v", step.before, exposure.WholeSince(dir), step.wholeSince, err)
		}
	}
	var left []string
	for _, entry := range must(os.ReadDir(dir)) {
		left = append(left, entry.Name())
	}
	if got := strings.Join(left, " "); got != "expired-before-20260102T05 exposures-20260102T03-a.jsonl.kept exposures-20260102T05-a.jsonl mine.jsonl" {
		t.Errorf("the folder has %s", got)
	}
}
