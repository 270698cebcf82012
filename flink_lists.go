package winnow

import (
	"errors"
	"fmt"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/stages/factory"
)

// checkFlinkKeepsLists refuses a config that needs lists by attribute or sets.
func checkFlinkKeepsLists(cfg Config) error {
	if len(cfg.Features.Lists) > 0 {
		return errors.New("the Flink job keeps no lists by attribute: remove features.lists, or count with winnow ingest")
	}
	const why = "the Flink job keeps no sets: count with winnow ingest"
	for _, feed := range cfg.Feeds {
		if err := factory.CheckNoSets(feed.stages, why); err != nil {
			return err
		}
	}
	return factory.CheckNoSets(cfg.stages, why)
}

// checkFlinkCounts refuses the kinds of counter that the job does not know.
func checkFlinkCounts(cfg Config) error {
	for _, c := range cfg.Features.Counters {
		var kind string
		switch {
		case c.HalfLife != 0:
			kind = "has a half-life"
		case c.OncePerUser || len(c.UndoneBy) > 0:
			kind = "counts once a user"
		case c.Ranked && c.Aggregate != featureclient.Count:
			kind = "is a ranked sum"
		default:
			continue
		}
		return fmt.Errorf("the Flink job cannot keep the counter %q, which %s: remove it, or count with winnow ingest", c.Name, kind)
	}
	return nil
}
