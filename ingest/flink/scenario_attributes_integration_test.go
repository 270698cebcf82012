//go:build integration

package flink_test

import (
	"fmt"

	"github.com/winnowfeed/winnow/ingest"
)

// attributeParts change the attributes that counters are keyed by. So does the crowd, at random.
func attributeParts() []part {
	return []part{{
		name: "moved_events",
		play: func(p *player) {
			p.put(item("ghostwritten", "author", fmt.Sprint("ghost-", p.act)))
			p.does("follower", "view", "ghostwritten", "disowned", "pulped")
			switch p.act {
			case 0:
				p.put(item("disowned", "author", "regretful"), item("pulped", "author", "unlucky"))
			case 1:
				p.put(item("disowned", "author", ""))
				p.deleteItems("pulped")
			}
		},
		read: func(r *reader) {
			authors := []string{"ghost-0", "ghost-1", "ghost-2", "regretful", "unlucky"}
			r.values("author", authors, "by_author")
			r.values("user+author", pairs([]string{"follower"}, authors), "loyalty_7d")
		},
		expect: map[string]string{
			"by_author of ghost-0": `^0$`, "by_author of ghost-2": `^3$`, "by_author of regretful": `^0$`, "by_author of unlucky": `^0$`,
			"loyalty_7d of follower+ghost-1": `^0$`, "loyalty_7d of follower+ghost-2": `^3$`,
		},
	}, {
		// The item has so many users that a hand-over leaves its shares in several parts.
		name: "events_before_their_item",
		play: func(p *player) {
			switch p.act {
			case 0:
				var events []ingest.Event
				for _, user := range numbered("fan-", 2000) {
					events = append(events, ingest.Event{User: user, Item: "leaked", Action: "peek", Time: p.ago(6 * day)})
				}
				p.write(events...)
			case lastAct:
				p.put(item("leaked", "author", "recluse"))
			}
		},
		read: func(r *reader) {
			r.values("author", []string{"recluse"}, "by_author")
			r.values("user+author", pairs(numbered("fan-", 100), []string{"recluse"}), "loyalty_7d")
		},
		expect: map[string]string{"by_author of recluse": `^2000$`, "loyalty_7d of fan-77+recluse": `^1$`},
	}, {
		name: "spellings_of_booleans",
		play: func(p *player) {
			id, word := fmt.Sprint("flagged-", p.act), []string{"true", "True", "FALSE"}[p.act]
			p.put(item(id, "adult", word, "album", []string{"Gold", "True", "FALSE"}[p.act]))
			p.putUser(id, "verified", word)
		},
		read: func(r *reader) {
			ids := []string{"flagged-0", "flagged-1", "flagged-2"}
			r.values("item", ids, "adult", "album")
			r.values("user", ids, "verified")
		},
		expect: map[string]string{"adult of flagged-1": `^true$`, "album of flagged-1": `^True$`, "verified of flagged-2": `^false$`},
	}}
}
