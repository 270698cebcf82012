package factory

import (
	"cmp"
	"errors"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

// This file has the stages that limit what a user is sent across pages.

type capArgs struct {
	By, Source string
	Max        int
	Within     time.Duration
	Repeat     bool
}

func newCap(env Env, a capArgs) (pipeline.Stage, error) {
	if a.Max == 0 || a.Within == 0 {
		return nil, errors.New("cap needs max and within, as in {stage: cap, by: author, max: 3, within: 1d}")
	}
	return stages.Cap(env.History, env.Features, stages.CapConfig(a)), nil
}

func newDropRelated(env Env, a struct{ By string }) (pipeline.Stage, error) {
	if a.By == "" {
		return nil, errors.New("drop_related needs by, the attribute that holds the id of a repost's original")
	}
	return stages.DropRelated(env.History, env.Features, a.By), nil
}

type newItemsArgs struct {
	Counter string
	Views   *int
}

func newNewItems(env Env, a newItemsArgs) (pipeline.Stage, error) {
	return stages.NewItems(env.Features, cmp.Or(a.Counter, "events_all"), valueOr(a.Views, 100)), nil
}

type slotsArgs struct {
	Source string
	Slots  []int
}

func newSlots(_ Env, a slotsArgs) (stages.Rule, error) {
	return stages.Slots(a.Source, a.Slots...), nil
}
