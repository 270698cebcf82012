package winnow

import (
	"context"

	"github.com/winnowfeed/winnow/dedupclient/pagelog"
)

// openPageLog starts the log of served pages, unless the config turns it off. A replica with no
// admin port keeps it too, since the admin page of any other can show its pages.
func (s *Service) openPageLog(ctx context.Context) {
	settings := pagelog.Config{Logger: s.log}
	if mib := s.stores.cfg.History.PageLogMiB; mib != nil {
		if *mib == 0 {
			return
		}
		settings.BytesPerHour = int64(*mib) << 20
	}
	log := pagelog.New(s.stores.directHistory, settings)
	s.stores.pageLog = log
	s.stores.onClose(func() error { return log.Close(context.WithoutCancel(ctx)) })
	s.telemetry.Counter("winnow.page_log.dropped", "Served pages that were not kept for the admin page.", func() float64 {
		return float64(log.Dropped())
	})
}
