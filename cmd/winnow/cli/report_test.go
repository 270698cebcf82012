package cli_test

import (
	"strings"
	"testing"
)

func TestReportNamesWhatIsWrong(t *testing.T) {
	log := writeFile(t, "log.jsonl", `{"v":1,"time":"2026-01-02T15:04:05Z","user":"ann","arms":[{"experiment":"e","name":"a"}]}`)
	events := writeFile(t, "events.csv", "user,item,action,time\nann,1,like,soon\n")
	for want, args := range map[string][]string{
		"--exposures":                      {"--events", events},
		"--events":                         {"--exposures", log},
		"holds no store":                   {"--exposures", log, "--data", t.TempDir()},
		"holds no .jsonl file":             {"--exposures", t.TempDir(), "--events", events},
		"1: this is not an exposure":       {"--exposures", events, "--events", events},
		"soon":                             {"--exposures", log, "--events", events},
		events + " would overwrite an inp": {"--exposures", log, "--events", events, "--html", events},
	} {
		if _, err := run(t, "", append([]string{"report"}, args...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", args, err, want)
		}
	}
}
