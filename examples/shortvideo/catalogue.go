package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
)

// generatedCatalogue fills the service at its start, so that there is something to ask for.
// Its events have ids, so a second start does not count them again.
var generatedCatalogue = fx.Invoke(func(lifecycle fx.Lifecycle, svc *winnow.Service) {
	lifecycle.Append(fx.StartHook(func(ctx context.Context) error { return generate(ctx, svc, time.Now()) }))
})

// Video v7 is about topics[7%4], and is by creator c7. User u42 watches topics[42%4].
var topics = []string{"Street food", "Skate tricks", "Tiny houses", "Card magic"}

var languages = []string{"en", "hi", "ta", "es", "pt"}

const (
	videoCount   = 240
	creatorCount = 12
	userCount    = 100
)

func generate(ctx context.Context, svc *winnow.Service, now time.Time) error {
	var videos []ingest.Item
	for i := range videoCount {
		id, by := fmt.Sprint("v", i), fmt.Sprint("c", i%creatorCount)
		published := now.Add(-time.Duration(videoCount-i) * time.Hour)
		videos = append(videos, ingest.Item{ID: id, Published: published, Attributes: map[string]string{
			"title":    fmt.Sprintf("%s, part %d", topics[i%len(topics)], 1+i/len(topics)),
			"creator":  by,
			"language": languages[i%len(languages)],
		}})
	}

	var events []ingest.Event
	var follows []ingest.SetEdit
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range userCount {
		user := fmt.Sprint("u", i)
		follows = append(follows, ingest.SetEdit{Name: followsPrefix + user, Add: []string{
			fmt.Sprint("c", i%creatorCount), fmt.Sprint("c", (i+1)%creatorCount),
		}})
		for n := range 12 {
			video := videos[rng.IntN(videoCount/len(topics))*len(topics)+i%len(topics)]
			actions := []string{"view"}
			if rng.IntN(4) == 0 {
				actions = append(actions, "like")
			}
			for _, action := range actions {
				events = append(events, ingest.Event{
					ID: fmt.Sprint("generated-", len(events)), User: user, Item: video.ID, Action: action,
					Time: now.Add(time.Duration(n-30) * time.Minute),
				})
			}
		}
	}

	if err := svc.Events().PutItems(ctx, videos); err != nil {
		return err
	}
	if err := svc.Sets().EditSets(ctx, follows); err != nil {
		return err
	}
	_, err := svc.Events().Write(ctx, events)
	return err
}
