// Package demo has the generated data of `winnow demo`, and what that command prints.
package demo

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/duration"
)

// Generate makes a seeded catalogue and a week of events that end at now. Each
// user mostly reads one topic, so that co-visitation has something to find.
func Generate(now time.Time) (items []ingest.Item, events []ingest.Event) {
	const perTopic, users, week = 50, 300, 7 * duration.Day
	topics := []string{"sourdough", "tide pools", "chess endgames", "night trains", "bonsai", "synthesizers", "old maps", "trail running"}
	angles := []string{"A first look at", "Field notes on", "The case for", "A short history of", "Ten mistakes in"}
	rng := rand.New(rand.NewPCG(2, 42))
	ago := func(d time.Duration) time.Time { return now.Add(-time.Duration(rng.Int64N(int64(d)))) }

	for i := range perTopic * len(topics) {
		topic, nth := topics[i/perTopic], i%perTopic
		items = append(items, ingest.Item{
			ID:        strconv.Itoa(100 + i),
			Published: ago(week).Add(-week),
			Attributes: map[string]string{
				"title":  fmt.Sprintf("%s %s, part %d", angles[nth%len(angles)], topic, 1+nth/len(angles)),
				"topic":  topic,
				"author": fmt.Sprintf("author-%d", rng.IntN(60)),
			},
		})
	}
	popular := rand.NewZipf(rng, 1.1, 8, perTopic-1)
	for user := range users {
		for range 10 + rng.IntN(20) {
			topic := user % len(topics)
			if rng.IntN(5) == 0 {
				topic = rng.IntN(len(topics))
			}
			e := ingest.Event{User: fmt.Sprint("u", user), Item: items[topic*perTopic+int(popular.Uint64())].ID, Action: "view", Time: ago(week)}
			events = append(events, e)
			if e.Action = "like"; rng.IntN(4) == 0 {
				events = append(events, e)
			}
		}
	}
	return items, events
}
