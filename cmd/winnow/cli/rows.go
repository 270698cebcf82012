package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

type rowsFlags struct {
	inputFlags
	exposures, out, window string
}

func rowsCommand() *cobra.Command {
	var f rowsFlags
	cmd := &cobra.Command{
		Use:   "rows --exposures DIR --events FILE --out FILE.parquet",
		Short: "Write training rows from the exposure log and the events that followed",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	addGoalFlags(cmd)
	cmd.Flags().StringVar(&f.exposures, "exposures", "", "folder of the exposure log, or one of its files")
	f.addEventsTo(cmd)
	cmd.Flags().StringVar(&f.window, "window", duration.Format(time.Hour), "how long after a page an event still counts for it")
	cmd.Flags().StringVar(&f.out, "out", "", "the Parquet file to write")
	return cmd
}

func (f *rowsFlags) run(cmd *cobra.Command) error {
	switch {
	case f.exposures == "":
		return errors.New("--exposures is missing: name the folder of the exposure log")
	case f.events == "":
		return errNoEvents
	case f.out == "":
		return errors.New("--out is missing: name the Parquet file to write")
	}
	window, err := duration.Parse(f.window)
	if err != nil {
		return fmt.Errorf("--window: %w", err)
	}
	goal, err := goalOf(cmd)
	if err != nil {
		return err
	}
	events, err := f.streamEvents(cmd)
	if err != nil {
		return err
	}
	rows, err := createRows(f.out, f.events, f.exposures)
	if err != nil {
		return err
	}
	defer rows.Close()
	join := replay.Join{Log: exposure.Read(f.exposures), Goal: goal, Window: window, Events: events}
	pages, open, err := join.Write(cmd.Context(), rows)
	if err != nil {
		return err
	}
	if open > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "the events end before the window of %d of the %d pages does, so some of their labels may yet become 1\n", open, pages)
	}
	return commitRows(cmd, rows, f.out)
}
