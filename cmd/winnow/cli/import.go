package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
)

func (a *app) importCommand() *cobra.Command {
	var (
		dir, file string
		from      inputFlags
		toNow     bool
	)
	cmd := &cobra.Command{
		Use:   "import --data DIR --events FILE",
		Short: "Load events, items, users, sets and lists from CSV, JSON Lines or Parquet",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(file, dir)
			if err != nil {
				return err
			}
			if cfg.Data == "" {
				return errNoData
			}
			if cmp.Or(from.paths()...) == "" {
				return errors.New("there is nothing to import: give --events, --items, --users, --sets or --lists")
			}
			in, err := from.read(cmd, cfg.Schema())
			if err != nil {
				return err
			}
			defer in.Close()
			bar := newProgress(cmd.ErrOrStderr(), "storing events", int64(in.Events.Len()))
			// A terminal that has gone must not stop the import.
			opts := files.ImportOptions{Progress: func(events int) { _ = bar.Add(events) }}
			if toNow {
				opts.Shift = in.ShiftTo(time.Now())
			}
			result, err := winnow.Import(cmd.Context(), cfg, in, opts, a.options(cmd)...)
			_ = bar.Close()
			if err != nil {
				return err
			}
			printImport(cmd.OutOrStdout(), in, result, toNow)
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store")
	cmd.Flags().StringVar(&file, "config", "", "the config that will serve the data")
	cmd.Flags().BoolVar(&toNow, "shift-to-now", false, "move all times forward alike, so that the last event happens now")
	cmd.Flags().StringVar(&from.wholeLists, "lists", "", "file of lists of your own, with the columns list, item and score")
	from.addTo(cmd)
	return cmd
}

func printImport(out io.Writer, in *files.Dataset, total ingest.Result, shifted bool) {
	fmt.Fprintf(out, "imported %d events (%d more were repeats), %d items and %d users\n", total.Accepted, total.Duplicates, in.Items.IDs, in.Users.IDs)
	if in.Members+in.Lists > 0 {
		fmt.Fprintf(out, "imported %d members of sets and %d lists\n", in.Members, in.Lists)
	}
	for _, repeats := range []files.Rows{in.Items.Repeats, in.Users.Repeats} {
		if repeats.Count > 0 {
			fmt.Fprintf(out, "%d rows of %s repeat an id, the first on %s; later values replaced earlier ones\n", repeats.Count, repeats.File, repeats.First)
		}
	}
	if future := in.Future; future.Count > 0 {
		fmt.Fprintf(out, "%d events of %s are dated in the future, the first on %s; they count as happening now\n", future.Count, future.File, future.First)
	}
	if total.TooOld > 0 {
		fmt.Fprintf(out, "%d events are too old for any window, and count only toward all-time counters and similar items\n", total.TooOld)
		if !shifted {
			fmt.Fprintln(out, "to treat old data as recent, import it into a new folder with --shift-to-now")
		}
	}
}
