package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow/cmd/winnow/internal/report"
)

func reportCommand() *cobra.Command {
	var (
		dir, file, log, page string
		in                   report.Input
		from                 inputFlags
		asJSON               bool
	)
	cmd := &cobra.Command{
		Use:   "report (--data DIR | --config FILE | --exposures DIR --events FILE)",
		Short: "Compare the arms of experiments, from the exposure log and later events",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(file, dir)
			if err != nil {
				return err
			}
			cfg.Exposures = cmp.Or(log, cfg.Exposures)
			if overwrites(page, from.events) || overwrites(page, cfg.Exposures) || overwrites(page, file) {
				return fmt.Errorf("--html %s would overwrite an input", page)
			}
			if in.EventsFrom = from.events; from.events != "" {
				if in.Events, err = from.streamEvents(cmd); err != nil {
					return err
				}
			}
			if err := in.Locate(cmd.Context(), cfg, dir != "", logger(cmd)); err != nil {
				return err
			}
			result, err := report.Build(cmd.Context(), in)
			if err != nil {
				return err
			}
			write := result.WriteText
			if asJSON {
				write = result.WriteJSON
			}
			if err := write(cmd.OutOrStdout()); err != nil || page == "" {
				return err
			}
			var html bytes.Buffer
			if err := result.WriteHTML(&html); err != nil {
				return err
			}
			return os.WriteFile(page, html.Bytes(), 0o644)
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store and the exposure log; it is only read, so serve may be running")
	cmd.Flags().StringVar(&file, "config", "", "the config of the service, for its Kafka topics or its folders")
	cmd.Flags().StringVar(&log, "exposures", "", "folder or file of the exposure log, if it is elsewhere")
	cmd.Flags().StringVar(&in.Feed, "feed", "", "count only the requests to this feed")
	cmd.Flags().StringVar(&page, "html", "", "also write a page with plots to this file")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON in place of tables")
	from.addEventsTo(cmd)
	return cmd
}
