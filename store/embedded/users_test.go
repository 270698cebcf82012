package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// The id and the attribute's value of the user who leaves. No other text has them in it.
const leaver, leaversTown = "leaver-7c1f", "Zzyzx-Springs"

func userSchema() featureclient.Schema {
	return featureclient.Schema{Counters: []featureclient.Counter{
		{Name: "of_item"},
		{Name: "of_author", Entity: "author"},
		{Name: "of_user", Entity: "user"},
		{Name: "of_user_lately", Entity: "user", Window: time.Hour},
		{Name: "of_pair", Entity: "user+item"},
		{Name: "items_of_user", Entity: "user", OncePerUser: true},
		{Name: "best_of_pair", Entity: "user+author", Aggregate: featureclient.Max},
	}}
}

// A userStore is a store with a writer, on a simulated disk, whose clock the test moves.
type userStore struct {
	*embedded.Store
	t        *testing.T
	disk     *smallDisk
	clock    time.Time
	features *featureclient.Client
	writer   *ingest.Writer
}

func openUserStore(t *testing.T, disk *smallDisk, opts ...embedded.Option) *userStore {
	s := &userStore{t: t, disk: disk, clock: now}
	s.Store = open(t, "store", disk.options(append(opts, embedded.WithCacheSize(8<<20), embedded.CheckpointEvery(30))...)...)
	s.claim(userSchema())
	return s
}

func newUserStore(t *testing.T, opts ...embedded.Option) *userStore {
	s := openUserStore(t, newSmallDisk(vfs.NewCrashableMem()), opts...)
	for i := range 8 {
		check(t, s.writer.PutItems(t.Context(), []ingest.Item{{ID: fmt.Sprint(i), Attributes: map[string]string{"author": fmt.Sprint("a", i%3)}}}))
	}
	return s
}

func (s *userStore) claim(schema featureclient.Schema) {
	var err error
	s.features, err = featureclient.New(s.Store, schema)
	check(s.t, err)
	s.writer, err = ingest.NewWriter(s.t.Context(), s.Store, s.features, ingest.WithClock(func() time.Time { return s.clock }))
	check(s.t, err)
}

// rebuild drops all that follows from the log, and builds it again.
func (s *userStore) rebuild() {
	features, err := featureclient.New(s.Store, featureclient.Schema{Counters: []featureclient.Counter{{Name: "other", Actions: []string{"other"}}}})
	check(s.t, err)
	_, err = ingest.NewWriter(s.t.Context(), s.Store, features, ingest.WithViewActions("other"), ingest.WithSimilarActions("other"))
	check(s.t, err)
	s.claim(userSchema())
}

// pastEvents returns generated events of a user, from the half hour before now. Some have an id
// with the user's in it.
func pastEvents(user string, seed uint64) []ingest.Event {
	rng, events := rand.New(rand.NewPCG(seed, 0)), make([]ingest.Event, 20)
	for i := range events {
		events[i] = ingest.Event{
			User: user, Item: fmt.Sprint(rng.IntN(8)), Action: "view", Value: float64(rng.IntN(100)), HasValue: true,
			Time: now.Add(-time.Duration(1+rng.IntN(1_800_000)) * time.Millisecond),
		}
		if i%2 == 0 {
			events[i].ID = fmt.Sprint(user, "/", seed, "/", i)
		}
	}
	return events
}

func (s *userStore) write(events ...[]ingest.Event) ingest.Result {
	result, err := s.writer.Write(s.t.Context(), slices.Concat(events...))
	check(s.t, err)
	return result
}

// enrol gives a user attributes, a member of a set, and a page that was sent.
func (s *userStore) enrol(user string, member pipeline.ID, attributes map[string]string) {
	ctx := s.t.Context()
	check(s.t, s.writer.PutUsers(ctx, []ingest.User{{ID: user, Attributes: attributes}}))
	check(s.t, s.writer.EditSets(ctx, []ingest.SetEdit{{Name: "follows/" + user, Add: []string{fmt.Sprint(uint64(member))}}}))
	check(s.t, s.AppendHistory(ctx, []dedupclient.Row{dedupclient.NewRow(user, dedupclient.Sent, now, []pipeline.ID{member})}))
}

func (s *userStore) counts(entity, name string, ids ...pipeline.ID) string {
	d := &pipeline.Data{Name: name, Type: pipeline.TypeFloat}
	check(s.t, s.features.Read(s.t.Context(), entity, ids, s.clock, d))
	return fmt.Sprint(name, d.Floats)
}

func (s *userStore) itemCounts() string {
	return s.counts("item", "of_item", 0, 1, 2, 3, 4, 5, 6, 7) + s.counts("author", "of_author", pipeline.IDOf("a0"), pipeline.IDOf("a1"))
}

// profile is all that can be read of a user, without their id.
func (s *userStore) profile(user string) string {
	ctx, id := s.t.Context(), pipeline.IDOf(user)
	var items, authors []pipeline.ID
	for i := range 8 {
		items = append(items, featureclient.PairID(id, pipeline.ID(i)))
		authors = append(authors, featureclient.PairID(id, pipeline.IDOf(fmt.Sprint("a", i))))
	}
	recent, err := s.features.Lists(ctx, featureclient.RecentList(user))
	check(s.t, err)
	follows, err := s.features.Set(ctx, "follows/"+user)
	check(s.t, err)
	var facts []string
	for _, kind := range dedupclient.StoredKinds() {
		check(s.t, s.ScanHistory(ctx, user, kind, time.Unix(0, 0), 1000, func(row dedupclient.Row) bool {
			for _, view := range row.Views {
				facts = append(facts, fmt.Sprint(kind, view))
			}
			if row.Views == nil {
				facts = append(facts, fmt.Sprintf("%s %x", kind, row.Items))
			}
			return true
		}))
	}
	for u, err := range s.Users(ctx) {
		if check(s.t, err); u.ID == user {
			facts = append(facts, fmt.Sprint(u.Attributes))
		}
	}
	slices.Sort(facts)
	return fmt.Sprintln(s.counts("user", "of_user", id), s.counts("user", "of_user_lately", id), s.counts("user+item", "of_pair", items...),
		s.counts("user", "items_of_user", id), s.counts("user+author", "best_of_pair", authors...), recent, follows.IDs(), facts)
}

func (s *userStore) wantProfile(when, user, want string) {
	s.t.Helper()
	if got := s.profile(user); got != want {
		s.t.Errorf("%s, %s has\n%swant\n%s", when, user, got, want)
	}
}

// filesNamingLeaver searches the bytes of each file, and the keys and values in each table, which are compressed.
func (s *userStore) filesNamingLeaver() (found []string) {
	files := s.disk.memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))}) // It holds still.
	names, err := files.List("store")
	check(s.t, err)
	for _, name := range names {
		f, err := files.Open(files.PathJoin("store", name))
		check(s.t, err)
		content, err := io.ReadAll(f)
		check(s.t, errors.Join(err, f.Close()))
		if strings.HasSuffix(name, ".sst") {
			content = append(content, tableContent(content)...)
		}
		if bytes.Contains(content, []byte(leaver)) || bytes.Contains(content, []byte(leaversTown)) {
			found = append(found, name)
		}
	}
	return found
}

// tableContent returns all the keys and values of a table, deleted ones too, or nil if it is half written.
func tableContent(file []byte) (content []byte) {
	options := &pebble.Options{}
	options.EnsureDefaults()
	table, err := sstable.NewMemReader(file, options.MakeReaderOptions())
	if err != nil {
		return nil
	}
	defer table.Close()
	it, err := table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		panic(err)
	}
	defer it.Close()
	for entry := it.First(); entry != nil; entry = it.Next() {
		value, _, err := entry.Value(nil)
		if err != nil {
			panic(err)
		}
		content = append(append(content, entry.K.UserKey...), value...)
	}
	return content
}

func TestADeletedUserIsInNoReadExportRebuildOrFile(t *testing.T) {
	s := newUserStore(t, embedded.WriteBuffer(256<<10))
	nobody := s.profile("nobody")
	s.enrol(leaver, 5, map[string]string{"town": leaversTown})
	for seed := range uint64(6) {
		s.write(pastEvents(leaver, seed), pastEvents("stayer", seed))
		check(t, appendBulk(t, s.Store, int(seed))) // So that there are tables, and logs to reuse.
	}
	check(t, s.AppendHistory(t.Context(), []dedupclient.Row{dedupclient.NewRow(leaver, dedupclient.Served, now, []pipeline.ID{5})}))
	stayer, items := s.profile("stayer"), s.itemCounts()
	if s.profile(leaver) == nobody {
		t.Fatal("there is nothing to delete")
	}
	check(t, s.writer.DeleteUsers(t.Context(), []string{leaver, leaver, "never seen"}))

	verify := func(when string) {
		t.Helper()
		s.wantProfile(when, leaver, nobody)
		s.wantProfile(when, "stayer", stayer)
		if got := s.itemCounts(); got != items {
			t.Errorf("%s, the items have %s, want %s", when, got, items)
		}
		for e, err := range s.Events(t.Context()) {
			if check(t, errors.Join(err, e.Validate())); strings.Contains(fmt.Sprint(e), leaver) {
				t.Fatalf("%s, the export has %v", when, e)
			}
		}
	}
	verify("after the deletion")
	if result := s.write(pastEvents(leaver, 0)); result.Accepted > 0 {
		t.Errorf("%d repeats counted again", result.Accepted)
	}
	if s.write(pastEvents(leaver, 99)); s.itemCounts() == items {
		t.Error("late events did not count for their items")
	}
	items = s.itemCounts()
	verify("after late events")
	s = openUserStore(t, s.disk.afterPowerCut())
	verify("after a power cut")
	s.rebuild()
	verify("after a rebuild")
	for _, author := range []string{"a1", "a0"} { // This moves the events of item 0, and back.
		check(t, s.writer.PutItems(t.Context(), []ingest.Item{{ID: "0", Attributes: map[string]string{"author": author}}}))
	}
	verify("after a change of author")

	// By now Pebble may have merged the first traces away by itself.
	s.enrol(leaver, 5, map[string]string{"town": leaversTown})
	check(t, s.writer.DeleteUsers(t.Context(), []string{leaver}))
	check(t, s.writer.Sweep(t.Context()))
	if len(s.filesNamingLeaver()) == 0 {
		t.Fatal("the search finds nothing before the purge, so it proves nothing")
	}
	s.clock = now.Add(12 * time.Hour)
	check(t, s.writer.Sweep(t.Context()))
	if found := s.filesNamingLeaver(); len(found) > 0 {
		t.Errorf("12 hours later, the user is in %s", found)
	}

	s.write([]ingest.Event{{User: leaver, Item: "1", Action: "view"}})
	if got := s.counts("user", "of_user", pipeline.IDOf(leaver)); got != "of_user[1]" {
		t.Errorf("a new user with the same id has %s", got)
	}
}

func TestADeletionAndItsPurgeSurviveACrashAtAnyStep(t *testing.T) {
	first := newUserStore(t)
	nobody := first.profile("nobody")
	first.enrol(leaver, 5, map[string]string{"town": leaversTown})
	first.write(pastEvents(leaver, 1), pastEvents("stayer", 2))
	before, stayer := first.profile(leaver), first.profile("stayer")

	rng, deletions := rand.New(rand.NewPCG(1, 2)), 0
	for step := 0; ; step += 1 + step/8 {
		s := openUserStore(t, first.disk.afterPowerCut())
		left := s.disk.killDuring(rng, step, func() {
			check(t, s.writer.DeleteUsers(t.Context(), []string{leaver}))
			check(t, s.Purge(t.Context()))
		})
		if check(t, s.Close()); left == nil {
			break
		}
		s = openUserStore(t, left)
		when := fmt.Sprint("after a crash at step ", step)
		if s.wantProfile(when, "stayer", stayer); s.profile(leaver) != before {
			deletions++
			s.wantProfile(when, leaver, nobody)
			check(t, s.Purge(t.Context()))
			if found := s.filesNamingLeaver(); len(found) > 0 {
				t.Errorf("%s, the user stays in %s", when, found)
			}
		}
		check(t, s.Close())
	}
	if deletions < 10 {
		t.Errorf("only %d crashes came after the deletion", deletions)
	}
}

func TestNoCallFailsDuringAPurge(t *testing.T) {
	s := newUserStore(t)
	purging, stop := context.WithCancel(t.Context())
	var callers errgroup.Group
	for range 2 {
		callers.Go(func() (err error) {
			for purging.Err() == nil && err == nil {
				_, err = s.writer.Write(t.Context(), []ingest.Event{{User: "stayer", Item: "1", Action: "view"}})
				err = errors.Join(err, s.ScanHistory(t.Context(), "stayer", dedupclient.Viewed, now, 1, func(dedupclient.Row) bool { return false }))
			}
			return err
		})
	}
	var err error
	for seed := range uint64(3) {
		s.write(pastEvents(leaver, seed))
		err = errors.Join(err, s.writer.DeleteUsers(t.Context(), []string{leaver}), s.Purge(t.Context()))
	}
	stop()
	check(t, errors.Join(err, callers.Wait()))
	if found := s.filesNamingLeaver(); len(found) > 0 {
		t.Errorf("the user is in %s", found)
	}
}

func TestPairCountersGoEvenIfTheirEventsHaveLeftTheLog(t *testing.T) {
	s := newUserStore(t, embedded.WithEventRetention(oneDay))
	s.write(pastEvents(leaver, 1))
	s.clock = now.Add(5 * oneDay)
	check(t, s.writer.Sweep(t.Context()))
	if nobody := s.profile("nobody"); loggedEvents(t, s.Store) > 0 || s.profile(leaver) == nobody {
		t.Fatal("the counters did not outlive the events")
	}
	check(t, s.writer.DeleteUsers(t.Context(), []string{leaver}))
	s.wantProfile("after the deletion", leaver, s.profile("nobody"))
}

func TestAMergedUserIsAsIfTheyHadAlwaysBeenLoggedIn(t *testing.T) {
	s, oracle := newUserStore(t), newUserStore(t)
	nobody := s.profile("nobody")
	asMember := func(events []ingest.Event) []ingest.Event {
		for i := range events {
			events[i].User = leaver
		}
		return events
	}
	s.enrol("visitor", 3, map[string]string{"town": "Elsewhere", "lang": "hi"})
	s.enrol(leaver, 5, map[string]string{"town": leaversTown})
	s.write(pastEvents("visitor", 1), pastEvents(leaver, 2), pastEvents("tablet", 3))
	oracle.enrol(leaver, 3, map[string]string{"lang": "hi"})
	oracle.enrol(leaver, 5, map[string]string{"town": leaversTown})
	oracle.write(asMember(pastEvents("visitor", 1)), pastEvents(leaver, 2), asMember(pastEvents("tablet", 3)))
	s.profile(leaver) // This fills the caches.

	check(t, s.writer.MergeUser(t.Context(), "tablet", "visitor"))
	for range 2 { // The second is a retry.
		check(t, s.writer.MergeUser(t.Context(), "visitor", leaver))
	}
	verify := func(when string) {
		t.Helper()
		s.wantProfile(when, leaver, oracle.profile(leaver))
		s.wantProfile(when, "visitor", nobody)
		s.wantProfile(when, "tablet", nobody)
	}
	verify("after the merge")
	s.write(pastEvents("visitor", 1), pastEvents("tablet", 4))
	oracle.write(asMember(pastEvents("tablet", 4)))
	verify("after repeats and late events")
	s = openUserStore(t, s.disk.afterPowerCut())
	verify("after a power cut")
	s.rebuild()
	verify("after a rebuild")

	// Neither a late event of a visitor nor a late merge brings back the user who was deleted.
	check(t, s.writer.DeleteUsers(t.Context(), []string{leaver}))
	s.write(pastEvents("tablet", 5), pastEvents("phone", 6))
	check(t, s.writer.RemoveUsers(t.Context(), ingest.Removal{Users: []string{"phone"}, Into: leaver, Time: now.Add(-time.Millisecond)}))
	s.wantProfile("after the deletion", leaver, nobody)
	check(t, s.Purge(t.Context()))
	if found := s.filesNamingLeaver(); len(found) > 0 {
		t.Errorf("the user is in %s", found)
	}
}
