//go:build integration

package flink_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/ranking"
)

const (
	forgotten  = "forgotten-" // begins the ids of some users who are removed
	livingHeir = "living-heir"
)

// edgeParts take the job past the limits of its lists and of what it keeps in one place.
func edgeParts() []part {
	return []part{{
		name: "long_catalogue",
		play: playArchive,
		read: func(r *reader) {
			r.list("the whole newest list", featureclient.NewestList)
			r.note("items that the catalogue lacks or repeats", r.catalogueFaults(), nil)
		},
		expect: map[string]string{"items that the catalogue lacks or repeats": `^0$`},
	}, {
		name: "long_set",
		play: func(p *player) {
			switch p.act {
			case 0:
				for members := range slices.Chunk(numbered("m", 99_000), 33_000) {
					p.editSet("follows/collector", members)
				}
			case 1:
				p.editSet("follows/collector", nil, "m7")
			case 2:
				p.remove("collector", "museum")
			}
		},
		read: func(r *reader) {
			for _, owner := range []string{"collector", "museum"} {
				set, err := r.features.Set(r.site.Context(), "follows/"+owner)
				r.note("followed by "+owner, set.Len(), err)
			}
		},
		expect: map[string]string{"followed by collector": `^0$`, "followed by museum": `^98999$`},
	}, {
		name: "longer_windows",
		addedCounters: []string{
			"{name: events_60d, window: 60d, ranked: true}",
			"{name: users_60d, once_per_user: true, window: 60d}",
		},
		play: func(p *player) {
			at := p.ago(time.Duration(50-p.act) * day)
			p.write(
				ingest.Event{User: "regular", Item: "classic", Action: "view", Time: at},
				ingest.Event{User: fmt.Sprint("passer-", p.act), Item: "classic", Action: "view", Time: at},
			)
		},
		read: func(r *reader) {
			r.values("item", append([]string{"classic"}, crowdItems...), "events_60d", "users_60d", "users_all")
			r.top("events_60d")
		},
		expect: map[string]string{"events_60d of classic": `^6$`, "users_60d of classic": `^4$`, "users_all of classic": `^4$`},
	}, {
		name: "chains_of_removals",
		play: func(p *player) {
			p.put(item("chained", "author", fmt.Sprint("smith-", p.act)))
			for _, user := range []string{"phone", "laptop", "account", "tourist", "dropout"} {
				p.does(user, "view", "chained", fmt.Sprint("chained-", user)) // From act 2 on, these are late.
			}
			if p.act == 1 {
				p.remove("phone", "laptop")
				p.remove("tourist", "dropout")
				time.Sleep(5 * time.Millisecond) // Removals of different users are ordered by their times.
				p.remove("laptop", "account")
				p.remove("dropout", "")
			}
		},
		read: func(r *reader) {
			users := []string{"phone", "laptop", "account", "tourist", "dropout"}
			r.values("user", users, "deeds")
			r.values("user+item", pairs(users, []string{"chained", "chained-phone", "chained-tourist"}), "visits_7d")
			r.values("item", []string{"chained", "chained-phone", "chained-tourist"}, "events_all", "users_all")
			r.values("user+author", pairs(users, []string{"smith-0", "smith-1", "smith-2"}), "loyalty_7d")
			r.recent(users...)
		},
		expect: map[string]string{
			"deeds of account": `^18$`, "deeds of laptop": `^0$`, "deeds of dropout": `^0$`,
			"events_all of chained": `^15$`, "users_all of chained": `^1$`,
			"loyalty_7d of account+smith-2": `^9$`, "loyalty_7d of account+smith-1": `^0$`,
		},
	}, {
		name: "pairs_that_are_hard_to_find",
		play: func(p *player) {
			switch p.act {
			case 0:
				p.put(item("relabelled", "genres", "before"))
				p.does("listener", "view", "relabelled")
			case 1:
				p.put(item("relabelled", "genres", "after"))
				p.does("scout", "view", "unannounced")
				p.does("pioneer", "view", "unannounced")
				p.remove("scout", "")
				p.remove("pioneer", "settler")
			case 2:
				p.remove("listener", "")
				p.put(item("unannounced", "genres", "belated"))
			}
		},
		read: func(r *reader) {
			users := []string{"listener", "scout", "pioneer", "settler"}
			r.values("user+genres", pairs(users, []string{"before", "after", "belated"}), "taste")
		},
		expect: map[string]string{"taste of listener+before": `^0$`, "taste of scout+belated": `^0$`, "taste of settler+belated": `^1$`},
	}, {
		// The savepoint that ends the scenario must have none of these ids.
		name: "forgotten_users", essential: true,
		play: func(p *player) {
			switch p.act {
			case 0:
				p.does(forgotten+"early", "view", "memento")
				p.remove(forgotten+"early", forgotten+"heir")
			case 1:
				p.does(forgotten+"late", "view", "memento")
				p.remove(forgotten+"late", forgotten+"heir")
				p.does("donor", "view", "memento")
				p.remove("donor", livingHeir)
			case 2:
				p.remove(forgotten+"heir", "")
			}
		},
		read: func(r *reader) {
			r.values("user", []string{forgotten + "early", forgotten + "late", forgotten + "heir", livingHeir}, "deeds")
		},
		expect: map[string]string{"deeds of " + forgotten + "heir": `^0$`, "deeds of " + livingHeir: `^1$`},
	}}
}

// playArchive puts more items than the newest list holds, all older than those of other parts. It
// then dates so many of them back that the list has to be filled from the rest.
func playArchive(p *player) {
	ids, age := numbered("archive-", 2800), 100*day
	if p.act > 0 {
		ids, age = ids[(p.act-1)*350:p.act*350], 200*day
	}
	items := make([]ingest.Item, len(ids))
	for i, id := range ids {
		items[i] = ingest.Item{ID: id, Published: p.ago(age + time.Duration(i)*time.Minute)}
	}
	p.put(append(items, ingest.Item{ID: fmt.Sprint("undated-", p.act)})...)
}

// catalogueFaults counts the items that are not in the job's list of all items exactly once. A
// writer in Go sends no such list of a catalogue this small.
func (r *reader) catalogueFaults() (faults int) {
	if r.site.owner().Ledger != "flink" {
		return 0
	}
	times := map[featureclient.Entry]int{}
	for e := range must(r.features.Top(r.site.Context(), "events_all", r.now)) {
		times[featureclient.Entry{ID: e.ID}]--
	}
	for part, full := 0, true; full; part++ {
		entries := must(r.features.Lists(r.site.Context(), ranking.CatalogueName(part)))[0]
		for _, e := range entries {
			times[e]++
		}
		full = len(entries) == ranking.CataloguePart
	}
	for _, n := range times {
		if n != 0 {
			faults++
		}
	}
	return faults
}
