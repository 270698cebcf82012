package report

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/store/embedded"
)

// An Input is what a report is made from. Records and events may come in any order and hold repeats.
type Input struct {
	Records iter.Seq2[*exposure.Record, error]
	Events  iter.Seq2[ingest.Event, error]
	// RecordsFrom and EventsFrom say where they are read, for the report to show.
	RecordsFrom, EventsFrom string
	// WholeSince, unless it is zero, says that records from before then have expired.
	WholeSince time.Time
	// Uncut says that the events are all that a service has, and not a stretch that someone chose.
	// They then count only until a day after an experiment's last request.
	Uncut bool
	// Feed, unless it is empty, is the one feed whose requests count.
	Feed string
}

// Locate gives in the records that a service with cfg writes, and its events unless in has some.
// Events come from Kafka if the service has it, unless preferStore is set.
func (in *Input) Locate(ctx context.Context, cfg winnow.Config, preferStore bool, log *slog.Logger) (err error) {
	var topics kafka.Config
	if cfg.Kafka != nil {
		if topics, err = cfg.KafkaConfig(); err != nil {
			return err
		}
		topics.Logger = log
	}
	switch {
	case cfg.Exposures == "" && topics.ExposureTopic != "":
		in.Records, in.RecordsFrom = kafka.ReadExposures(ctx, topics), "the topic "+topics.ExposureTopic
		if in.WholeSince, err = kafka.ExposuresWholeSince(ctx, topics); err != nil {
			return err
		}
	case cfg.Exposures != "" || cfg.Data != "":
		in.RecordsFrom = cmp.Or(cfg.Exposures, filepath.Join(cfg.Data, "exposures"))
		in.Records, in.WholeSince = exposure.Read(in.RecordsFrom), exposure.WholeSince(in.RecordsFrom)
	default:
		return errors.New("say where the exposure log is: --data for the folder that serve has, --exposures, or a --config with kafka.exposure_topic")
	}
	switch {
	case in.Events != nil:
	case cfg.Kafka != nil && !preferStore:
		in.Events, in.EventsFrom, in.Uncut = kafka.ReadEvents(ctx, topics), "the topic "+topics.Topic, true
	case cfg.Data != "":
		in.Events, in.EventsFrom, in.Uncut = embedded.ReadEvents(ctx, cfg.Data), "the store in "+cfg.Data, true
	default:
		return errors.New("say where the events are: --data for a store, --events for a file, or a --config with kafka")
	}
	return nil
}
