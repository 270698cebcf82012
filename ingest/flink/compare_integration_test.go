//go:build integration

package flink_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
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
	if act == lastAct { // So there is a build, whichever parts are played.
		counters = append(counters, "{name: hates, actions: [hate]}")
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
	var options []string
	if st.handOver { // The job cannot tell that the Go writer imported nothing.
		options = append(options, "--accept=short-counters")
	}
	second := must(flink.submit(byJob.plan, 1, savepoint, options...))
	byGo.countInGo(ledger)
	byJob.settle(second)
	second.await("the added counters", byJob.built)

	// Lists, deletions and merges take the job some more checkpoints, so a difference must last to count.
	giveUp := byJob.owner().Position + 60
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
		if s.hasDeadLetter() {
			t.Errorf("%s has a dead letter: %s", s.kafka.DeadLetterTopic, s.firstDeadLetter())
		}
	}
	if failures := second.failures(); len(failures) > 0 {
		t.Error(failures)
	}
	t.Run("refused_builds", func(t *testing.T) {
		checkRefusedBuilds(t, byJob, second, jobSections+st.config(parts, lastAct), st.handOver)
	})
	savepoint = second.stop()
	t.Run("forgotten_ids", func(t *testing.T) { checkIDsAreForgotten(t, savepoint) })
}

// checkRefusedBuilds submits plans with one more counter than the running job has.
func checkRefusedBuilds(t *testing.T, s *site, running job, config string, handedOver bool) {
	submit := func(config string) error {
		config = strings.Replace(config, "counters: [", "counters: [{name: latest, actions: [new]}, ", 1)
		_, err := running.submit(must(winnow.FlinkPlan(t.Context(), must(winnow.ParseConfig("feed.yaml", []byte(config))))), 1, "")
		return err
	}
	// To the job, a group that has committed nothing is a source that is behind the last build.
	wantText(t, submit(strings.Replace(config, "group: ", "group: behind_", 1)), "had not caught up with its own build")

	running.await("the group's offsets", s.consumed)
	why := "the topic never held what was imported"
	if !handedOver {
		why = "Kafka has deleted older records"
		var first kadm.Offsets
		first.AddOffset(s.kafka.Topic, 0, 1, -1)
		must(0, must(kadm.NewClient(s.client).DeleteRecords(t.Context(), first)).Error())
	}
	err := submit(config)
	for _, want := range []string{"The new counters item.latest are", why, "--accept short-counters"} {
		wantText(t, err, want)
	}
}

// checkIDsAreForgotten searches a savepoint for the ids of users who were removed.
func checkIDsAreForgotten(t *testing.T, savepoint string) {
	var state []byte
	for _, file := range must(filepath.Glob(strings.TrimPrefix(savepoint, "file:") + "/*")) {
		state = append(state, must(os.ReadFile(file))...)
	}
	if !bytes.Contains(state, []byte(livingHeir)) {
		t.Errorf("the search does not find %s, whom the state must name", livingHeir)
	}
	if at := bytes.Index(state, []byte(forgotten)); at >= 0 {
		t.Errorf("the state has %q", state[max(at-100, 0):min(at+100, len(state))])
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

func (s *site) hasDeadLetter() bool {
	for _, end := range must(kadm.NewClient(s.client).ListEndOffsets(s.Context(), s.kafka.DeadLetterTopic))[s.kafka.DeadLetterTopic] {
		if end.Offset > 0 {
			return true
		}
	}
	return false
}

// firstDeadLetter waits for one, and returns its headers and how it begins.
func (s *site) firstDeadLetter() string {
	letter := s.client.PollRecords(s.Context(), 1).Records()[0]
	return fmt.Sprintf("%s %.300q", letter.Headers, letter.Value)
}
