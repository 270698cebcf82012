package winnow_test

// The model test has several callers use one service at once, as an app would, and compares
// every page with what plain maps say. This file drives the service, and model_rules_test.go
// has the model and its rules. A seed fixes each caller's dice, but not how the callers interleave.

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

var modelSeed = flag.Uint64("model.seed", 1, "seed of the model test")

// The limits of the sources are small, so that most pages take several rounds.
const modelConfig = `
data: data
timeout: 1m
features:
  attributes: [{name: lang, type: label}, {name: author, type: label}, {name: original, type: label}]
  lists: [{by: lang, of: [events_all]}, {by: author, of: [newest]}]
feeds:
  home:
    params: &remember {sent.max_items: 100000}
    pipeline:
      - {stage: similar, limit: 10}
      - {stage: trending, limit: 10}
      - {stage: newest, limit: 10}
      - &popular {stage: popular, limit: 20}
      - drop_seen
      - known
      - &fetch {stage: fetch, features: [lang, author, events_all]}
      - &blocks {stage: not_in_set, set: "blocks/{user}", column: author}
      - {stage: score, expr: events_all}
      - top
      - mark_sent
  filtered:
    params: *remember
    pipeline: [*popular, drop_seen, *fetch, {stage: where, column: lang, in: [ta]}, *blocks, top, mark_sent]
  language:
    params: *remember
    pipeline: [{stage: popular, by: lang, from: [request.lang], limit: 20}, drop_seen, *fetch, *blocks, top, mark_sent]
  following:
    params: *remember
    pipeline: [{stage: following, limit: 20}, drop_seen, *fetch, *blocks, top, mark_sent]
  capped:
    params: *remember
    pipeline:
      - *popular
      - drop_seen
      - known
      - *fetch
      - *blocks
      - {stage: drop_related, by: original}
      - {stage: cap, by: author, max: 3, within: 1d}
      - top
      - mark_sent
`

const (
	modelCallers   = 6
	usersPerCaller = 3
	modelItems     = 400
	modelAuthors   = 30
)

var modelFeeds = []string{"home", "filtered", "language", "following", "capped"}

func TestModel(t *testing.T) { runModel(t, modelConfig, 3000, 4) }

// runModel makes so many feed requests, over several lives of a service on the same stores.
func runModel(t *testing.T, config string, requests, lives int) {
	t.Setenv(winnow.TokenVariable, "")
	cfg, _ := configFile(t, config)
	cfg.Server = winnow.ServerConfig{HTTP: "127.0.0.1:0", GRPC: winnow.Off}
	if cfg.Scylla != nil {
		_, err := winnow.Migrate(t.Context(), cfg)
		noError(t, err)
	}
	m := &model{byID: map[string]*modelItem{}, tally: map[string]int{}}
	callers := make([]*caller, modelCallers)
	for i := range callers {
		callers[i] = &caller{T: t, model: m, number: i, dice: rand.New(rand.NewPCG(*modelSeed, uint64(i)))}
		for j := range callers[i].users {
			callers[i].users[j] = newModelUser(callers[i].newID("user"))
		}
	}

	for life := range lives {
		cfg.Exposures = t.TempDir()
		svc, err := winnow.Open(t.Context(), cfg, winnow.WithLogger(slog.New(slog.DiscardHandler)))
		noError(t, err)
		var group errgroup.Group
		for _, c := range callers {
			c.svc, c.life, c.logged = svc, life, map[string]string{}
		}
		if err = svc.Start(t.Context()); err == nil && life == 0 {
			err = callers[0].addItems(modelItems)
		}
		for i := 0; i < len(callers) && err == nil; i++ {
			group.Go(func() error { return callers[i].run((requests*(life+1)/lives + modelCallers - 1) / modelCallers) })
		}
		err = errors.Join(err, group.Wait())
		if err := errors.Join(err, svc.Close()); err != nil {
			t.Fatalf("seed %d, life %d: %v", *modelSeed, life, err)
		}
		checkExposures(t, cfg.Exposures, callers)
	}

	t.Log(m.tally)
	cases := []string{"retry", "retry after a restart", "retry that lost an item", "concurrent retry", "user deleted", "merge", "item deleted", "item expired"}
	for _, feed := range modelFeeds {
		cases = append(cases, feed+" full", feed+" exhausted")
	}
	for _, name := range cases {
		if m.tally[name] == 0 {
			t.Errorf("the run never had the case %q", name)
		}
	}
}

// checkExposures wants one line for each page of a life, besides those of retries, and none for a deleted user.
func checkExposures(t *testing.T, dir string, callers []*caller) {
	want := map[string]string{}
	for _, c := range callers {
		maps.Copy(want, c.logged)
	}
	for record, err := range exposure.Read(dir) {
		noError(t, err)
		if record.Retried {
			continue
		}
		if want[record.RequestID] != record.User {
			t.Fatalf("%s of %s was logged twice, or outlived its user", record.RequestID, record.User)
		}
		delete(want, record.RequestID)
	}
	if len(want) > 0 {
		t.Fatalf("%d pages were not logged", len(want))
	}
}

// A caller has users of its own, so it knows their state exactly. All callers share the catalogue.
type caller struct {
	*testing.T
	*model
	number int
	dice   *rand.Rand
	users  [usersPerCaller]*modelUser

	svc    *winnow.Service
	life   int
	logged map[string]string // the user of each request id that this life should have logged

	requests, ids int
}

func (c *caller) newID(kind string) string {
	c.ids++
	return fmt.Sprintf("%s-%d-%d", kind, c.number, c.ids)
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

// run acts at random until the caller has made so many feed requests in all.
func (c *caller) run(requests int) (err error) {
	for c.requests < requests && err == nil {
		slot := c.dice.IntN(usersPerCaller)
		switch u, roll := c.users[slot], c.dice.IntN(1000); {
		case roll < 600:
			err = c.ask(u, 1)
		case roll < 680:
			err = c.ask(u, 2+c.dice.IntN(3))
		case roll < 830:
			err = c.retry(u)
		case roll < 900:
			err = c.view(u)
		case roll < 940:
			err = c.editSet(u, "follows", u.follows, 4)
		case roll < 955:
			err = c.editSet(u, "blocks", u.blocks, 1)
		case roll < 975:
			err = cmp.Or(c.removeItem(), c.addItems(1))
		case roll < 990:
			err = c.deleteUser(slot)
		default:
			err = c.merge(slot)
		}
	}
	return err
}

// ask makes n requests of one feed at once. Some of them are sent twice, as by a caller in a hurry.
func (c *caller) ask(u *modelUser, n int) error {
	req := pipeline.Request{Feed: pick(c.dice, modelFeeds), User: u.id, Attributes: map[string]string{"lang": pick(c.dice, modelLanguages)}}
	var calls []*call
	for range n {
		req.ID, req.Limit = c.newID("request"), 1+c.dice.IntN(25)
		calls = append(calls, &call{Request: req})
		if n > 1 && c.dice.IntN(2) == 0 {
			calls = append(calls, &call{Request: req})
		}
	}
	if err := c.send(calls...); err != nil {
		return err
	}
	retries := slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return !c.page.Retried })
	fresh := slices.DeleteFunc(calls, func(c *call) bool { return c.page.Retried })
	if len(fresh) != n {
		return fmt.Errorf("%d request ids of %s got %d new pages", n, u.id, len(fresh))
	}
	for _, first := range fresh {
		u.calls, c.logged[first.ID] = append(u.calls, first), u.id
	}
	for _, again := range retries {
		c.count("concurrent retry")
		if err := c.checkRetry(fresh[slices.IndexFunc(fresh, func(c *call) bool { return c.ID == again.ID })], again); err != nil {
			return err
		}
	}
	return c.checkPages(u, fresh)
}

func (c *caller) send(calls ...*call) error {
	c.requests += len(calls)
	failures := make([]error, len(calls))
	var group sync.WaitGroup
	for i, one := range calls {
		group.Go(func() {
			one.life, one.began = c.life, c.tick()
			one.page, failures[i] = c.svc.Feeds().Run(c.Context(), one.Request)
			one.ended = c.tick()
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

func (c *caller) retry(u *modelUser) error {
	if len(u.calls) == 0 {
		return nil
	}
	first := pick(c.dice, u.calls)
	again := &call{Request: first.Request}
	if err := c.send(again); err != nil {
		return err
	}
	if c.count("retry"); again.life != first.life {
		c.count("retry after a restart")
	}
	return c.checkRetry(first, again)
}

// view reports views of any items, deleted ones too, and of one that is in no catalogue.
func (c *caller) view(u *modelUser) error {
	events := []ingest.Event{{User: u.id, Item: fmt.Sprint("unknown-", c.dice.IntN(10)), Action: "view"}}
	for range 3 {
		item := c.anyItem(c.dice)
		u.seen[item], events = "a view", append(events, ingest.Event{User: u.id, Item: item.ID, Action: "view"})
	}
	_, err := c.svc.Events().Write(c.Context(), events)
	return err
}

func (c *caller) editSet(u *modelUser, kind string, members map[string]bool, n int) error {
	edit := ingest.SetEdit{Name: kind + "/" + u.id}
	for _, i := range c.dice.Perm(modelAuthors)[:n] {
		if author := fmt.Sprint("author-", i); members[author] {
			edit.Remove = append(edit.Remove, author)
			delete(members, author)
		} else {
			edit.Add, members[author] = append(edit.Add, author), true
		}
	}
	return c.svc.Sets().EditSets(c.Context(), []ingest.SetEdit{edit})
}

func (c *caller) addItems(n int) error {
	items, puts := make([]*modelItem, n), make([]ingest.Item, n)
	for i := range items {
		items[i] = c.newItem(c.dice)
		puts[i] = items[i].Item
	}
	err := c.svc.Events().PutItems(c.Context(), puts)
	c.finishAdding(items)
	return err
}

// removeItem lets an item expire, or deletes it and then repeats its put, as a slow queue might.
func (c *caller) removeItem() (err error) {
	item := c.beginRemoving(c.dice)
	put := item.Item
	if c.dice.IntN(3) == 0 {
		c.count("item expired")
		put.Expires = time.Now().Add(-time.Minute)
	} else {
		c.count("item deleted")
		err = c.svc.Events().DeleteItems(c.Context(), []string{item.ID})
		c.finishRemoving(item)
	}
	err = errors.Join(err, c.svc.Events().PutItems(c.Context(), []ingest.Item{put}))
	c.finishRemoving(item)
	return err
}

// deleteUser deletes a user, whose id then starts afresh. Neither an old request id nor a late
// event may bring anything back.
func (c *caller) deleteUser(slot int) error {
	old := c.users[slot]
	late := ingest.Event{User: old.id, Item: c.anyItem(c.dice).ID, Action: "view", Time: time.Now().Add(-time.Second)}
	if err := c.svc.DeleteUsers(c.Context(), []string{old.id}); err != nil {
		return err
	}
	c.count("user deleted")
	maps.DeleteFunc(c.logged, func(_, user string) bool { return user == old.id || slices.Contains(old.visitors, user) })
	u := newModelUser(old.id)
	c.users[slot] = u
	if _, err := c.svc.Events().Write(c.Context(), []ingest.Event{late}); err != nil {
		return err
	}
	if len(old.calls) == 0 {
		return nil
	}
	again := &call{Request: pick(c.dice, old.calls).Request}
	if err := c.send(again); err != nil {
		return err
	}
	if again.page.Retried {
		return fmt.Errorf("%s outlived the deletion of %s", again.ID, u.id)
	}
	u.calls, c.logged[again.ID] = append(u.calls, again), u.id
	return c.checkPages(u, []*call{again})
}

// merge merges one user into the caller's next, and then sends a late view of the visitor's.
func (c *caller) merge(slot int) error {
	from, into, viewed := c.users[slot], c.users[(slot+1)%usersPerCaller], c.anyItem(c.dice)
	late := ingest.Event{User: from.id, Item: viewed.ID, Action: "view", Time: time.Now().Add(-time.Millisecond)}
	if err := c.svc.MergeUser(c.Context(), from.id, into.id); err != nil {
		return err
	}
	c.count("merge")
	from.seen[viewed] += "a late view"
	into.absorb(from)
	c.users[slot] = newModelUser(c.newID("user"))
	_, err := c.svc.Events().Write(c.Context(), []ingest.Event{late})
	return err
}
