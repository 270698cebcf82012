package winnow

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

func (s *Service) openExposures(ctx context.Context) error {
	sink, err := s.exposureSink()
	if err != nil || sink == nil {
		return err
	}
	log := exposure.New(sink, exposure.Config{Logger: s.log})
	s.exposures = log
	s.stores.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := log.Close(ctx); err != nil {
			s.log.Error("flushing the exposure log", "error", err)
		}
		written, dropped := log.Counts()
		s.log.Info("closed the exposure log", "written", written, "dropped", dropped)
		return nil
	})
	s.telemetry.Counter("winnow.exposures.written", "Exposures that were stored.", func() float64 {
		written, _ := log.Counts()
		return float64(written)
	})
	s.telemetry.Counter("winnow.exposures.dropped", "Exposures that found the buffer full.", func() float64 {
		_, dropped := log.Counts()
		return float64(dropped)
	})
	return nil
}

// exposureSink returns nil if there is to be no log. Experiments always have one, since
// their results could not be read without it, unless the service is to keep nothing at all.
func (s *Service) exposureSink() (exposure.Sink, error) {
	cfg := s.stores.cfg
	experimenting := cfg.Experiments != "" || s.stores.opts.openParams != nil
	switch {
	case cfg.Exposures != "":
		return exposure.Files(cfg.Exposures)
	case s.exposureTopic != nil:
		return s.exposureTopic, nil
	case !experimenting || cfg.InMemory:
		return nil, nil
	case cfg.Data == "":
		return nil, errors.New("experiments need an exposure log: give exposures (--exposures) a folder, or set kafka.exposure_topic")
	}
	return exposure.Files(cfg.exposureFolder())
}

// exposureFolder returns where the files of exposures are if there are any, or else "".
func (c Config) exposureFolder() string {
	if c.Exposures != "" || c.Data == "" {
		return c.Exposures
	}
	return filepath.Join(c.Data, "exposures")
}

// expireExposures deletes old files of exposures, at once and then every hour, until ctx ends. It
// runs even if no log is kept now, since the files of earlier experiments may be there.
func (s *Service) expireExposures(ctx context.Context) error {
	cfg := s.stores.cfg
	dir, retention := cfg.exposureFolder(), cmp.Or(cfg.ExposureRetention, cfg.Events.Retention)
	for {
		if dir != "" && retention > 0 {
			if err := exposure.Expire(dir, time.Now().Add(-retention)); err != nil {
				s.log.Error("cannot delete old exposures", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Hour):
		}
	}
}

// deleteExposures deletes the lines of the users, and those of anyone who was merged into them
// up to that merge. Later lines under such an id are another person's.
func (r remover) deleteExposures(ctx context.Context, users []string) error {
	dir := r.stores.cfg.exposureFolder()
	if dir == "" {
		return nil
	}
	if r.exposures != nil {
		flushing, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		if err := r.exposures.Flush(flushing); err != nil {
			return err
		}
	}
	merged, readErr := r.stores.mergedInto(ctx, users...) // Even without it, the users' own lines can go.
	endOfTime := time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
	return errors.Join(readErr, exposure.Delete(ctx, dir, func(user string) time.Time {
		if slices.Contains(users, user) {
			return endOfTime
		}
		if millis, ok := merged[ranking.UserHash(user)]; ok {
			return time.UnixMilli(millis)
		}
		return time.Time{}
	}))
}
