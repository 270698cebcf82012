package winnow

import (
	"errors"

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
