//go:build integration

package flink_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

const day = 24 * time.Hour

// A player publishes the records of one part of the scenario in one act.
type player struct {
	site  *site
	act   int
	rng   *rand.Rand
	began time.Time // when the first act did
}

func newPlayer(s *site, part string, act int, began time.Time) *player {
	rng := rand.New(rand.NewPCG(uint64(pipeline.IDOf(part)), uint64(act)))
	return &player{site: s, act: act, rng: rng, began: began.Truncate(time.Second)}
}

func (p *player) ago(d time.Duration) time.Time { return p.began.Add(-d).Truncate(time.Millisecond) }

func (p *player) pick(from ...string) string { return from[p.rng.IntN(len(from))] }

func (p *player) write(events ...ingest.Event) {
	must(p.site.publisher.Write(p.site.Context(), events))
}

// does has a user act on items in turn, a second apart. All of that is before the first act
// began, so it is also before any deletion or merge.
func (p *player) does(user, action string, items ...string) {
	start := p.ago(time.Duration(lastAct+1-p.act) * time.Hour)
	events := make([]ingest.Event, len(items))
	for i, item := range items {
		events[i] = ingest.Event{User: user, Item: item, Action: action, Time: start.Add(time.Duration(i) * time.Second)}
	}
	p.write(events...)
}

func (p *player) put(items ...ingest.Item) {
	must(0, p.site.publisher.PutItems(p.site.Context(), items))
}

func (p *player) deleteItems(ids ...string) {
	must(0, p.site.publisher.DeleteItems(p.site.Context(), ids))
}

func (p *player) putUser(id string, namesAndValues ...string) {
	must(0, p.site.publisher.PutUsers(p.site.Context(), []ingest.User{{ID: id, Attributes: attributes(namesAndValues...)}}))
}

func (p *player) editSet(name string, add []string, remove ...string) {
	must(0, p.site.publisher.EditSets(p.site.Context(), []ingest.SetEdit{{Name: name, Add: add, Remove: remove}}))
}

// remove merges a user into another, or deletes them if into is empty.
func (p *player) remove(user, into string) {
	must(0, p.site.publisher.RemoveUsers(p.site.Context(), ingest.Removal{Users: []string{user}, Into: into}))
}

func item(id string, namesAndValues ...string) ingest.Item {
	return ingest.Item{ID: id, Attributes: attributes(namesAndValues...)}
}

func attributes(namesAndValues ...string) map[string]string {
	values := map[string]string{}
	for i := 0; i < len(namesAndValues); i += 2 {
		values[namesAndValues[i]] = namesAndValues[i+1]
	}
	return values
}

// numbered returns n ids that begin with a prefix.
func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i+1)
	}
	return ids
}

// pairs returns the id of each user with each of the others, as a reader takes them.
func pairs(users, others []string) (ids []string) {
	for _, user := range users {
		for _, other := range others {
			ids = append(ids, user+"+"+other)
		}
	}
	return ids
}
