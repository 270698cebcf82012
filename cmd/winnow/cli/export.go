package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest/files"
)

func (a *app) exportCommand() *cobra.Command {
	var (
		dir, file string
		to        files.Outputs
	)
	cmd := &cobra.Command{
		Use:   "export --data DIR [--events FILE] [--items FILE] [--users FILE] [--sets FILE] [--lists FILE]",
		Short: "Write events, items, users, sets and lists as CSV or Parquet that import reads back",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(file, dir)
			switch {
			case err != nil:
				return err
			case cfg.Data == "":
				return errNoData
			case to == files.Outputs{}:
				return errors.New("there is nothing to export: give --events, --items, --users, --sets or --lists")
			}
			done, err := winnow.Export(cmd.Context(), cfg, to, a.options(cmd)...)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			fmt.Fprintf(out, "exported %d events, %d items and %d users\n", done.Events, done.Items, done.Users)
			if to.Sets != "" || to.Lists != "" {
				fmt.Fprintf(out, "exported %d members of sets and %d lists\n", done.Members, done.Lists)
			}
			if done.Unnamed > 0 {
				fmt.Fprintf(out, "%d users are left out, since an earlier release kept only a hash of their ids\n", done.Unnamed)
			}
			if done.Columns != "" {
				fmt.Fprintf(out, "an attribute has the name of a field, so import these files with --columns %s\n", done.Columns)
			}
			if done.EarlyTimes {
				fmt.Fprintln(out, "some events are dated up to 1970-01-01, so import them with --early-times")
			}
			if to.Sets == "" || to.Lists == "" {
				fmt.Fprintln(out, "sets and your own lists are exported only with --sets and --lists")
			}
			fmt.Fprintln(out, "sent history is not exported; families are, for these items and users, if --config declares them")
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store")
	cmd.Flags().StringVar(&file, "config", "", "the config that serves the data, for its families")
	cmd.Flags().StringVar(&to.Events, "events", "", "new .csv or .parquet file for the events")
	cmd.Flags().StringVar(&to.Items, "items", "", "new .csv or .parquet file for the items")
	cmd.Flags().StringVar(&to.Users, "users", "", "new .csv or .parquet file for the users")
	cmd.Flags().StringVar(&to.Sets, "sets", "", "new .csv or .parquet file for the sets, such as follows and blocks")
	cmd.Flags().StringVar(&to.Lists, "lists", "", "new .csv or .parquet file for the lists that you stored yourself")
	return cmd
}
