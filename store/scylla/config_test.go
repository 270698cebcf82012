package scylla_test

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
)

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error %q holds the password", err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBadConfigIsRefusedBeforeConnecting(t *testing.T) {
	for want, cfg := range map[string]scylla.Config{
		"hosts is empty":     {},
		"hosts[0]":           {Hosts: []string{"cql://me:hunter2@db"}},
		"port of hosts[1]":   {Hosts: []string{"a", "b:hunter2"}},
		"must be a letter":   {Keyspace: `a"; DROP KEYSPACE b`},
		"up to 47":           {Keyspace: strings.Repeat("k", 49)},
		"reserved":           {Keyspace: "System_Auth"},
		"no username":        {Password: "hunter2"},
		"may be negative":    {Replication: -1},
		"sent_ttl is 1ms":    {SentTTL: time.Millisecond},
		"viewed_ttl is -1h0": {ViewedTTL: -time.Hour},
	} {
		_, err := scylla.Open(t.Context(), cfg)
		wantError(t, err, pipeline.ErrInvalid, want)
		_, err = scylla.Migrate(t.Context(), cfg)
		wantError(t, err, pipeline.ErrInvalid, want)
	}
}

func TestNamesStayText(t *testing.T) {
	all, err := scylla.Statements(scylla.Config{Keyspace: "Table", Datacenter: "o'hare"})
	check(t, err)
	if !strings.Contains(all[0], `EXISTS "table"`) || !strings.Contains(all[0], `'o''hare': 3}`) {
		t.Error(all[0])
	}
}

func TestCompactionWindowsFitAnyTTL(t *testing.T) {
	options := regexp.MustCompile(`(?s)\.sent .*live = (\d+).*grace_seconds = (\d+).*unit': '(\w+)'.*size': (\d+)`)
	units := map[string]int{"MINUTES": 60, "HOURS": 3600, "DAYS": 86400}
	for ttl := time.Second; ttl < 5*365*24*time.Hour; ttl += ttl / 7 {
		all, err := scylla.Statements(scylla.Config{SentTTL: ttl})
		check(t, err)
		m := options.FindStringSubmatch(all[2])
		seconds, _ := strconv.Atoi(m[1])
		size, _ := strconv.Atoi(m[4])
		windows := seconds / (size * units[m[3]])
		if float64(seconds) < ttl.Seconds() || m[2] != strconv.Itoa(min(seconds, 10*86400)) || windows > 50 || ttl > time.Hour && windows < 10 {
			t.Fatalf("a TTL of %v gives %d windows in\n%s", ttl, windows, all[2])
		}
	}
}
