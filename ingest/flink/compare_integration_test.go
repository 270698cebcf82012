//go:build integration

package flink_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/store/storetest"
)

var onlyParts = flag.String("parts", "", "play only the parts of the scenario whose names match this `regexp`")

// A staging is one way to play the scenario.
type staging struct {
	format   kafka.Format
	handOver bool // The job's keyspace has a Go writer in the first act.
	fading   bool // Co-visits have a half-life.
}

// config returns the events and features that the parts need in an act.
func (st staging) config(parts []part, act int) string {
	var events, counters, lists []string
	for _, p := range parts {
		events, counters, lists = append(events, p.events...), append(counters, p.counters...), append(lists, p.lists...)
		if act == lastAct {
			counters, lists = append(counters, p.addedCounters...), append(lists, p.addedLists...)
		}
	}
	if st.fading {
		events = append(events, "similar: {half_life: 7d}")
	}
	return fmt.Sprintf("events: {%s}\nfeatures:\n  attributes: [%s]\n  counters: [%s]\n  lists: [%s]\n",
		strings.Join(events, ", "), scenarioAttributes, strings.Join(counters, ", "), strings.Join(lists, ", "))
}

// compareWriters plays the scenario into one topic, which the Go writer counts into one keyspace
// and the job into another. The Go clients must then read the same from both.
//
// The job runs at parallelism 2. Before the last act it is stopped with a savepoint, and goes on
// at parallelism 1 with more counters and lists.
func compareWriters(t *testing.T, shared servers, flink *cluster, st staging) {
	chosen := regexp.MustCompile(*onlyParts)
	parts := slices.DeleteFunc(scenario(), func(p part) bool { return !p.essential && !chosen.MatchString(p.name) })
	topic, other := storetest.Name(t), storetest.Name(t)
	goSections, jobSections := shared.sections(topic, topic, st.format), shared.sections(other, topic, st.format)
	byGo, byJob := openSite(t, goSections+st.config(parts, 0)), openSite(t, jobSections+st.config(parts, 0))
	ledger, began := t.TempDir(), time.Now()
	play := func(act int) {
		for _, p := range parts {
			if p.play != nil {
				p.play(newPlayer(byGo, p.name, act, began))
			}
		}
	}

	play(0)
	byGo.countInGo(ledger)
	if st.handOver {
		cfg := byJob.cfg
		cfg.Data = t.TempDir()
		byJob.countInGo(cfg.Data)
		must(0, winnow.HandOver(t.Context(), cfg, "flink"))
	}
	first := must(flink.submit(byJob.plan, 2, ""))
	byJob.settle(first)

	play(1)
	byGo.countInGo(ledger)
	byJob.catchUp(first)
	savepoint := first.stop()

	byGo.configure(goSections + st.config(parts, lastAct))
	byJob.configure(jobSections + st.config(parts, lastAct))
	play(lastAct)
	second := must(flink.submit(byJob.plan, 1, savepoint))
	byGo.countInGo(ledger)
	byJob.settle(second)
	second.await("the added counters", byJob.built)

	// Lists, deletions and merges take the job some more checkpoints, so a difference must last to count.
	giveUp := byJob.owner().Position + 20
	for _, p := range parts {
		t.Run(p.name, func(t *testing.T) {
			faults := p.compare(byGo, byJob)
			for ; len(faults) > 0 && byJob.owner().Position < giveUp; faults = p.compare(byGo, byJob) {
				byJob.checkpoints(second, 1)
			}
			if len(faults) > 0 {
				t.Errorf("%d readings are wrong:\n%s", len(faults), strings.Join(faults[:min(len(faults), 8)], "\n"))
			}
		})
	}
	t.Run("open_replica", func(t *testing.T) { checkOpenReplica(t, byJob, second) })
	for _, s := range []*site{byGo, byJob} {
		if letter := s.firstDeadLetter(); letter != "" {
			t.Errorf("%s has a dead letter: %s", s.kafka.DeadLetterTopic, letter)
		}
	}
	if failures := second.failures(); len(failures) > 0 {
		t.Error(failures)
	}
}

// compare returns the readings in which the job differs from the Go writer, or the Go writer from
// what the part expects.
func (p part) compare(byGo, byJob *site) (faults []string) {
	now := time.Now()
	want, got := newReader(byGo, now), newReader(byJob, now)
	p.read(want)
	p.read(got)
	if !want.foundAny {
		faults = append(faults, "the Go writer stored nothing that this part reads")
	}
	for _, name := range slices.Sorted(maps.Keys(p.expect)) {
		if !regexp.MustCompile(p.expect[name]).MatchString(want.readings[name]) {
			faults = append(faults, fmt.Sprintf("%s\n   Go: %.300s\n want: %s", name, want.readings[name], p.expect[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want.readings)) {
		if g, w := got.readings[name], want.readings[name]; !agree(g, w, want.tolerances[name]) {
			same := 0
			for same < min(len(g), len(w)) && g[same] == w[same] {
				same++
			}
			from := max(0, same-60)
			faults = append(faults, fmt.Sprintf("%s, from byte %d\n   Go: %.200s\n  job: %.200s", name, from, w[from:], g[from:]))
		}
	}
	return faults
}

// countInGo does what winnow ingest does, until it has stored the whole topic.
func (s *site) countInGo(ledger string) {
	s.Helper()
	cfg := s.cfg
	cfg.Data, cfg.Server.Admin = ledger, winnow.Off
	service := must(winnow.OpenIngester(s.Context(), cfg))
	defer func() { must(0, service.Close()) }()
	must(0, service.Start(s.Context()))
	for began := time.Now(); !s.consumed() || !s.built(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > patience {
			s.Fatal("the Go writer did not reach the end of the topic")
		}
	}
}

// built reports whether the keyspace has every counter that the config declares.
func (s *site) built() bool {
	features := s.features()
	for _, c := range s.cfg.Schema().Counters {
		if features.CheckBuilt(s.Context(), cmp.Or(c.Entity, featureclient.Item), c.Name, time.Now()) != nil {
			return false
		}
	}
	return true
}

// firstDeadLetter returns "" if there is none.
func (s *site) firstDeadLetter() string {
	for _, end := range must(kadm.NewClient(s.client).ListEndOffsets(s.Context(), s.kafka.DeadLetterTopic))[s.kafka.DeadLetterTopic] {
		if end.Offset > 0 {
			letter := s.client.PollRecords(s.Context(), 1).Records()[0]
			return fmt.Sprintf("%q %s", letter.Value, letter.Headers)
		}
	}
	return ""
}
