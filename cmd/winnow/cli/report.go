package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow/cmd/winnow/internal/report"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

func reportCommand() *cobra.Command {
	var (
		dir, log, page, feed string
		from                 inputFlags
		asJSON               bool
	)
	cmd := &cobra.Command{
		Use:   "report --exposures DIR --events FILE",
		Short: "Compare the arms of experiments, from the exposure log and later events",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case log == "" && dir == "":
				return errors.New("give the exposure log with --exposures, or the folder that serve had with --data")
			case from.events == "":
				return errors.New("give what users did with --events")
			case overwrites(page, from.events), overwrites(page, log):
				return fmt.Errorf("--html %s would overwrite an input", page)
			case log == "":
				log = filepath.Join(dir, "exposures")
			}
			events, err := from.streamEvents(cmd)
			if err != nil {
				return err
			}
			records := exposure.Read(log)
			if feed != "" {
				records = report.OnlyFeed(feed, records)
			}
			result, err := report.Build(cmd.Context(), records, events)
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
	cmd.Flags().StringVar(&log, "exposures", "", "folder or file of the exposure log; the default is exposures in --data")
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store, which is not opened, so serve may be running")
	cmd.Flags().StringVar(&feed, "feed", "", "read only the requests to this feed")
	cmd.Flags().StringVar(&page, "html", "", "also write a page with plots to this file")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON in place of tables")
	from.addEventsTo(cmd)
	return cmd
}
