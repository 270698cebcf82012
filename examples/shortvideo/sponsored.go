package main

import (
	"time"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// sponsoredModule adds a feed that carries ads and gives new videos a start.
var sponsoredModule = fx.Module("sponsored", winnow.Supply(winnow.Feed("sponsored", sponsored)))

// sponsored shows popular videos, with an ad from the list "ads" in second place and a new
// video in fourth. No creator appears more than three times a day, and no ad more than twice.
func sponsored(env winnow.Env) []pipeline.Stage {
	const day = 24 * time.Hour
	return []pipeline.Stage{
		stages.Popular(env.Features, "events_all"),
		stages.List(env.Features, "ads").As("ads"),
		stages.NewItems(env.Features, "views_7d", 3),
		stages.DropSeen(env.History),
		stages.Fetch(env.Features, creator),
		stages.DropRelated(env.History, env.Features, "original"),
		stages.Cap(env.History, env.Features, stages.CapConfig{By: "creator", Max: 3, Within: day}),
		stages.Cap(env.History, env.Features, stages.CapConfig{Source: "ads", Max: 2, Within: day, Repeat: true}),
		stages.Arrange(stages.Slots("ads", 2), stages.Slots("new_items", 4)),
		stages.MarkSent(env.History),
	}
}
