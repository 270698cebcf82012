//go:build integration

package flink_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

// The scenario has the acts 0, 1 and 2, and both writers finish one before the next is published.
// Within an act only the records of one user, or of one item, have an order. So no part does two
// things in one act whose result would depend on which partition is read first.
const lastAct = 2

const scenarioAttributes = "{name: genres, type: list}, {name: author, type: label}, {name: language, type: label}"

// A part is one feature's share of the scenario, and a subtest.
type part struct {
	name      string
	essential bool // Other parts read what it plays.

	// What it adds to the config. What is "added" comes only with the last act.
	events, counters, lists, addedCounters, addedLists []string

	play func(*player)
	read func(*reader)
	// expect has patterns for some readings, worked out from the docs. They show that the part
	// does what it says, since two writers that both did nothing would also agree.
	expect map[string]string
}

// The crowd is generated users who act at random. It has too few items to fill a similar list,
// whose content would then depend on the order of different users' events.
var (
	crowdUsers   = numbered("u", 30)
	crowdItems   = slices.Concat(numbered("", 60), numbered("sku-", 60))
	crowdAuthors = numbered("author-", 7)
	crowdGenres  = numbered("genre-", 5)
)

func scenario() []part {
	return slices.Concat(counterParts(), listParts(), itemParts(), attributeParts(), userParts(), edgeParts())
}

// playCrowd brings in a third of the items in each act, and changes the attributes of some. Events are out of order, and some are repeated.
func playCrowd(p *player) {
	known := crowdItems[:len(crowdItems)*(p.act+1)/(lastAct+1)]
	for i, id := range known[len(crowdItems)*p.act/(lastAct+1):] {
		it := item(id, "author", p.pick(crowdAuthors...), "genres", p.pick(crowdGenres...)+"|"+p.pick(crowdGenres...),
			"language", p.pick("de", "en", "hi"), "year", fmt.Sprint(1990+i))
		if i%3 > 0 { // The rest are dated by their earliest event.
			it.Published = p.ago(time.Duration(p.rng.Int64N(int64(40 * day))))
		}
		p.put(it)
	}
	for range 10 {
		p.put(item(p.pick(known...), "author", p.pick(crowdAuthors...), "genres", p.pick(crowdGenres...)+"|"+p.pick(crowdGenres...)))
	}
	p.putUser(p.pick(crowdUsers...), "town", p.pick("Pune", "Kiel"))

	events := make([]ingest.Event, 1500)
	for i := range events {
		e := ingest.Event{
			User:   crowdUsers[p.rng.IntN(1+p.rng.IntN(len(crowdUsers)))],
			Item:   p.pick(known...),
			Action: p.pick("view", "view", "View", "like", "like", "unlike", "rate", "rate", "wave", "skip"),
			Time:   p.ago(time.Duration(math.Pow(p.rng.Float64(), 4) * float64(35*day))),
		}
		if e.Action == "rate" {
			e.Value, e.HasValue = float64(p.rng.IntN(50))/10, true
		}
		if i%2 == 0 {
			e.ID = fmt.Sprint(p.act, "-", i)
		}
		events[i] = e
	}
	p.write(events...)
	p.write(events[:100]...)
	p.write(ingest.Event{ID: "in every act", User: "u1", Item: "1", Action: "like", Time: p.ago(time.Minute)})
}

func counterParts() []part {
	return []part{{
		name: "counters", essential: true,
		counters: []string{
			"{name: likes_1d, actions: [like], window: 1d, ranked: true}",
			"{name: rating_7d, aggregate: mean, window: 7d}",
			"{name: deeds, entity: user}",
			"{name: worst_30d, entity: user, aggregate: min, window: 30d}",
			"{name: by_author, entity: author}",
			"{name: stars_30d, entity: genres, aggregate: sum, window: 30d}",
			"{name: taste, entity: user+genres}",
			"{name: loyalty_7d, entity: user+author, window: 7d}",
			"{name: visits_7d, entity: user+item, window: 7d}",
		},
		play: playCrowd,
		read: func(r *reader) {
			r.values("item", crowdItems, "events_1h", "events_30d", "events_all", "likes_1d", "rating_7d", "year", "author")
			r.values("user", crowdUsers, "deeds", "worst_30d", "town")
			r.values("author", crowdAuthors, "by_author")
			r.values("genres", crowdGenres, "stars_30d")
			r.values("user+genres", pairs(crowdUsers, crowdGenres), "taste")
			r.values("user+author", pairs(crowdUsers, crowdAuthors), "loyalty_7d")
			r.values("user+item", pairs(crowdUsers[:3], crowdItems), "visits_7d")
		},
	}, {
		name: "histories", essential: true,
		events: []string{"intrigued: [wave]", "ignored: [skip]"},
		read:   func(r *reader) { r.histories(crowdUsers...) },
	}, {
		name: "top_lists",
		read: func(r *reader) { r.top("events_1d", "events_7d", "events_all", "likes_1d") },
	}, {
		name: "fading_counters",
		counters: []string{
			"{name: hot, half_life: 6h, ranked: true}",
			"{name: watched, aggregate: sum, half_life: 7d, ranked: true}",
			"{name: lately, entity: user+genres, half_life: 1d}",
		},
		read: func(r *reader) {
			r.tolerance = 1e-6
			r.values("item", crowdItems, "hot", "watched")
			r.values("user+genres", pairs(crowdUsers, crowdGenres), "lately")
			r.top("hot", "watched")
		},
	}, {
		name: "ranked_sums",
		counters: []string{
			"{name: stars, aggregate: sum, ranked: true}",
			"{name: stars_7d, aggregate: sum, min_value: 0, window: 7d, ranked: true}",
		},
		read: func(r *reader) { r.top("stars", "stars_7d") },
	}, {
		name: "votes",
		counters: []string{
			"{name: fans, actions: [like], undone_by: [unlike], ranked: true}",
			"{name: verdict_7d, aggregate: mean, once_per_user: true, window: 7d}",
		},
		play: func(p *player) {
			p.does("fickle", []string{"like", "unlike", "like"}[p.act], "liked-again")
			p.does("fickle", []string{"like", "like", "unlike"}[p.act], "unliked")
		},
		read: func(r *reader) {
			r.values("item", append([]string{"liked-again", "unliked"}, crowdItems...), "fans", "verdict_7d")
			r.top("fans")
		},
		expect: map[string]string{"fans of liked-again": "^1$", "fans of unliked": "^0$"},
	}, {
		name: "built-in_counters",
		read: func(r *reader) {
			r.top("users_all")
			r.tolerance = 1e-6
			r.values("item", crowdItems, "users_3m", "users_12h", "users_128d")
			r.top("users_45m", "users_8d")
		},
	}, {
		name: "added_counters",
		addedCounters: []string{
			"{name: waves_7d, actions: [wave], window: 7d, ranked: true}",
			"{name: skips, entity: user, actions: [skip]}",
			"{name: author_mean_7d, entity: author, aggregate: mean, window: 7d}",
			"{name: by_year, entity: year}",
		},
		play: func(p *player) { p.does("waver", "wave", "waved-at") },
		read: func(r *reader) {
			r.values("item", append([]string{"waved-at"}, crowdItems...), "waves_7d")
			r.values("user", crowdUsers, "skips")
			r.values("author", crowdAuthors, "author_mean_7d")
			r.values("year", numbered("199", 9), "by_year")
			r.top("waves_7d")
		},
		expect: map[string]string{"waves_7d of waved-at": "^3$"},
	}}
}

func listParts() []part {
	return []part{{
		name: "newest",
		read: func(r *reader) { r.list("newest", featureclient.NewestList) },
	}, {
		name: "recent",
		read: func(r *reader) { r.recent(crowdUsers...) },
	}, {
		name: "similar",
		read: func(r *reader) { r.similar(crowdItems...) },
	}, {
		// Each writer has its own way to choose what a full list keeps, so only its length must agree.
		name: "full_similar_list",
		play: func(p *player) {
			var path []string
			for stretch := range slices.Chunk(numbered(fmt.Sprint("stop-", p.act, "-"), 180), 60) {
				path = append(append(path, stretch...), "hub")
			}
			p.does("wanderer", "view", path...)
		},
		read: func(r *reader) {
			lists, err := r.features.Lists(r.site.Context(), featureclient.SimilarList(idOf("hub")))
			r.note("neighbours of hub", len(slices.Concat(lists...)), err)
			r.recent("wanderer")
		},
		expect: map[string]string{"neighbours of hub": "^200$"},
	}, {
		name:   "negative_actions",
		events: []string{"negative: [hate]"},
		play: func(p *player) {
			p.does("critic", []string{"view", "hate", "view"}[p.act], "hated")
			p.does("critic", "view", fmt.Sprint("borne-", p.act))
		},
		read:   func(r *reader) { r.recent("critic"); r.similar("hated", "borne-0", "borne-2") },
		expect: map[string]string{"recent of critic": `^\[borne-2=\S+ borne-1=\S+ borne-0=\S+\]$`},
	}, {
		name:  "lists_by_attribute",
		lists: []string{"{by: language, of: [newest, events_1d, events_all]}", "{by: genres, of: [likes_1d]}"},
		play: func(p *player) {
			p.put(item("translated", "language", []string{"la", "eo", "cy"}[p.act]))
			if p.act == 0 {
				p.does("linguist", "view", "translated")
			}
		},
		read: func(r *reader) {
			for _, of := range []string{"newest", "events_1d", "events_all"} {
				r.listsBy(of, "language", "de", "en", "hi", "la", "eo", "cy")
			}
			r.listsBy("likes_1d", "genres", crowdGenres...)
		},
		expect: map[string]string{"events_all in la": `^\[\]$`, "events_all in cy": `^\[translated=1\]$`},
	}, {
		name:          "added_lists_by_attribute",
		addedCounters: []string{"{name: rated, actions: [rate], ranked: true}"},
		addedLists:    []string{"{by: author, of: [newest, events_7d, rated]}"},
		read: func(r *reader) {
			for _, of := range []string{"newest", "events_7d", "rated"} {
				r.listsBy(of, "author", crowdAuthors...)
			}
		},
	}, {
		name: "sets",
		play: func(p *player) {
			for range 40 {
				members := p.rng.Perm(50)
				p.editSet(p.pick("banned", "follows/u1", "follows/u2"),
					[]string{fmt.Sprint("a", members[0]), fmt.Sprint(" a", members[1])}, fmt.Sprint("a", members[2]))
			}
			p.editSet("mutes/u1", []string{fmt.Sprint(p.act + 1), fmt.Sprint(p.act + 11)}, fmt.Sprint(p.act))
		},
		read:   func(r *reader) { r.sets("banned", "follows/u1", "follows/u2", "mutes/u1") },
		expect: map[string]string{"set mutes/u1": `^\[3 11 12 13\]$`},
	}, {
		// All of this comes after the hand-over.
		name: "feeds",
		play: func(p *player) {
			if p.act == 0 {
				return
			}
			for _, user := range numbered(fmt.Sprint("diner-", p.act, "-"), 10) {
				p.does(user, "view", "bread", "butter")
			}
			p.does("hungry", "view", "bread")
			p.put(ingest.Item{ID: fmt.Sprint("fresh-", p.act), Published: p.ago(0)})
			p.write(ingest.Event{User: "early-bird", Item: fmt.Sprint("fresh-", p.act), Action: "view", Time: p.ago(0)})
		},
		read: func(r *reader) { r.feeds([]string{"hungry", "stranger", "u20"}, "butter", "fresh-1", "fresh-2") },
		expect: map[string]string{
			"feed of hungry":                  `^\[butter `,
			"sources of butter for hungry":    "similar",
			"sources of fresh-1 for stranger": "newest",
			"sources of fresh-2 for stranger": "newest",
			"degraded for hungry":             `^\[\]$`,
		},
	}}
}

func itemParts() []part {
	deleted := strings.Fields("gone-early gone back never-put put-too-late kept")
	timed := strings.Fields("expired expiring reprieved embargoed")
	return []part{{
		name: "deleted_items",
		play: func(p *player) {
			switch p.act {
			case 0:
				p.put(item("gone-early", "title", "A"), item("gone", "title", "B"), item("back", "title", "C", "colour", "red"),
					item("put-too-late", "title", "D"), item("kept", "title", "E"))
				p.deleteItems("gone-early")
			case 1:
				p.deleteItems("gone", "back", "never-put", "put-too-late")
				p.put(item("put-too-late", "title", "F"), item("gone-early", "title", "G"))
			case 2:
				p.put(item("never-put", "title", "H"), ingest.Item{ID: "back", Published: time.Now(), Attributes: attributes("title", "I")})
			}
			p.does("mourner", "view", "gone")
		},
		read: func(r *reader) {
			r.withheld(0, deleted...)
			r.values("item", deleted, "title", "colour", "events_all", featureclient.Catalogued)
		},
		expect: map[string]string{
			"withheld in 0s": `^\[gone-early gone never-put put-too-late\]$`, "title of back": "^I$", "events_all of gone": "^3$",
		},
	}, {
		name: "expiry_and_embargo",
		play: func(p *player) {
			switch p.act {
			case 0:
				p.put(ingest.Item{ID: "reprieved", Expires: p.ago(time.Hour)})
			case 1:
				p.put(ingest.Item{ID: "expired", Expires: p.ago(time.Hour)}, ingest.Item{ID: "expiring", Expires: p.ago(-day)},
					ingest.Item{ID: "embargoed", Published: p.ago(-day)})
			case 2:
				p.put(ingest.Item{ID: "reprieved", Expires: p.ago(-30 * day)}, item("expiring", "title", "J"))
			}
		},
		read:   func(r *reader) { r.withheld(0, timed...); r.withheld(2*day, timed...) },
		expect: map[string]string{"withheld in 0s": `^\[expired embargoed\]$`, "withheld in 48h0m0s": `^\[expired expiring\]$`},
	}}
}

func userParts() []part {
	return []part{
		removalPart("deleted_user", 1, "leaver", "", map[string]string{
			"deeds of leaver": "^0$", "recent of leaver": `^\[\]$`, "events_all of leaver-item1": "^3$", "users_all of leaver-item1": "^0$",
		}),
		removalPart("user_deleted_in_the_first_act", 0, "quitter", "", map[string]string{
			"deeds of quitter": "^0$", "events_all of quitter-item1": "^3$",
		}),
		removalPart("merged_user", 1, "visitor", "member", map[string]string{
			"deeds of visitor": "^0$", "deeds of member": "^14$", "town of member": "^Home$", "age of member": "^30$",
			"set follows/member": `^\[1 2\]$`, "users_all of visitor-item2": "^1$",
		}),
		removalPart("user_merged_in_the_first_act", 0, "guest", "host", map[string]string{
			"deeds of guest": "^0$", "deeds of host": "^12$",
		}),
		{
			name: "user_who_returns",
			play: func(p *player) {
				if p.act == 1 {
					p.remove("returner", "")
					return
				}
				p.write(ingest.Event{ID: fmt.Sprint("return-", p.act), User: "returner", Item: fmt.Sprint("door-", p.act), Action: "view"})
			},
			read: func(r *reader) {
				r.values("user", []string{"returner"}, "deeds")
				r.recent("returner")
				r.histories("returner")
			},
			expect: map[string]string{"deeds of returner": "^1$", "recent of returner": `^\[door-2=\S+\]$`},
		},
	}
}

// removalPart deletes a user at the end of an act, or merges them into another. They have four
// events in every act, so those of the later acts arrive late.
func removalPart(name string, act int, user, into string, expect map[string]string) part {
	items, genre, users := numbered(user+"-item", 4), user+"-genre", []string{user}
	if into != "" {
		users = append(users, into)
	}
	return part{
		name: name, expect: expect,
		play: func(p *player) {
			if p.act == 0 {
				for _, id := range items {
					p.put(item(id, "genres", genre))
				}
				p.putUser(user, "town", "Away", "age", "30")
				p.editSet("follows/"+user, []string{"1"})
			}
			if into != "" && p.act < act {
				p.putUser(into, "town", "Home")
				p.editSet("follows/"+into, []string{"2"})
				p.does(into, "like", items[1], items[3])
			}
			p.does(user, "like", items[:3]...)
			p.does(user, "wave", items[2])
			if p.act == act {
				p.remove(user, into)
			}
		},
		read: func(r *reader) {
			r.values("user", users, "deeds", "town", "age")
			r.values("user+genres", pairs(users, []string{genre}), "taste")
			r.values("user+item", pairs(users, items), "visits_7d")
			r.values("item", items, "events_all", "users_all")
			r.recent(users...)
			r.similar(items...)
			r.histories(users...)
			for _, user := range users {
				r.sets("follows/" + user)
			}
		},
	}
}
