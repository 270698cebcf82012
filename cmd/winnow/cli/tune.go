package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/cmd/winnow/internal/printout"
	"github.com/winnowfeed/winnow/cmd/winnow/internal/tune"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/internal/yamlfile"
)

type tuneFlags struct {
	pastFlags
	data, config, feed, out string
}

func (a *app) tuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune (--events FILE | --data DIR) --out FILE",
		Short: "Search past events for a good config, and report its gain on the latest of them",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.tune(cmd, &f) },
	}
	f.addTo(cmd)
	cmd.Flags().StringVar(&f.data, "data", "", "folder of a store to take the events, items, users and sets from, in place of files")
	cmd.Flags().StringVar(&f.config, "config", "", "the config to tune; without one, a pipeline is drafted")
	cmd.Flags().StringVar(&f.feed, "feed", "", "the feed to tune, if the config has several")
	cmd.Flags().StringVar(&f.out, "out", "", "the config file to write")
	for _, flag := range []string{"events", "items", "users", "sets", "columns", "attributes", "separator", "action", "events-header", "items-header", "users-header"} {
		cmd.MarkFlagsMutuallyExclusive("data", flag)
	}
	return cmd
}

func (a *app) tune(cmd *cobra.Command, f *tuneFlags) (err error) {
	if f.events+f.data == "" {
		return errors.New("there is nothing to tune on: give --events or --data")
	}
	if f.out == "" {
		return errors.New("--out is missing: name the config file to write")
	}
	for _, input := range append(f.paths(), f.config) {
		if overwrites(f.out, input) {
			return fmt.Errorf("the tuned config would replace %s, which is an input", input)
		}
	}
	in := tune.Input{Path: f.config, Options: a.options(cmd), Past: winnow.ReplayInput{Feed: f.feed}}
	if in.Past.Goal, err = goalOf(cmd); err != nil {
		return err
	}
	cfg, err := loadConfig(f.config, f.data)
	if err == nil && f.config != "" {
		in.Config, err = yamlfile.ReadText(f.config)
	}
	if err != nil {
		return err
	}
	if err := in.CheckOutput(cmd.Context(), f.out); err != nil {
		return err
	}
	if f.data != "" {
		dir, err := os.MkdirTemp("", "winnow-tune-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		f.events, f.items, f.users = filepath.Join(dir, "events.parquet"), filepath.Join(dir, "items.parquet"), filepath.Join(dir, "users.parquet")
		f.sets = filepath.Join(dir, "sets.parquet")
		exported, err := winnow.Export(cmd.Context(), cfg, files.Outputs{Events: f.events, Items: f.items, Users: f.users, Sets: f.sets}, in.Options...)
		if err != nil {
			return err
		}
		f.columns, f.earlyTimes = exported.Columns, exported.EarlyTimes
	}
	if err := f.readInto(cmd, cfg.Schema(), &in.Past); err != nil {
		return err
	}
	defer in.Past.Data.Close()

	// A terminal that has gone must not stop the search, so the bar's errors are dropped.
	bar := newProgress(cmd.ErrOrStderr(), "replaying events", int64(in.Past.Data.Events.Len()))
	in.Past.Progress = func(done, _ int) { _ = bar.Set(min(done, bar.GetMax()-1)) } // A full bar would end.
	in.Step = func(what string) {
		_ = bar.Clear()
		fmt.Fprintln(cmd.ErrOrStderr(), what)
		bar.Reset()
	}
	result, err := tune.Run(cmd.Context(), in)
	_ = bar.Close()
	if err == nil {
		err = result.Save(f.out)
	}
	if err != nil {
		return err
	}
	printout.ReplayWarnings(cmd.ErrOrStderr(), result.Tuned)
	return printout.Tuning(cmd.OutOrStdout(), result, f.out)
}
