package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

func (a *app) checkCommand() *cobra.Command {
	var dir, file, experiments string
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Check a config as serve would, but reach no server and change nothing",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if file != "" && len(args) > 0 || file+experiments == "" && len(args) == 0 {
				return errors.New("name one config to check with --config, or experiments with --experiments")
			}
			if len(args) > 0 {
				file = args[0]
			}
			if _, err := a.check(cmd, file, dir, experiments); err != nil {
				return err
			}
			for _, checked := range []string{file, experiments} {
				if checked != "" {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: ok\n", checked)
				}
			}
			return nil
		},
	}
	addOfflineFlags(cmd, &file, &dir)
	cmd.Flags().StringVar(&experiments, "experiments", "", "file of experiments to check against the config")
	return cmd
}

func (a *app) paramsCommand() *cobra.Command {
	var dir, file string
	cmd := &cobra.Command{
		Use:   "params",
		Short: "List the parameters that a config or an experiment can set",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			feeds, err := a.check(cmd, file, dir, "")
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for i, feed := range feeds {
				if i > 0 {
					fmt.Fprintln(table)
				}
				if len(feeds) > 1 {
					fmt.Fprintf(table, "feed %s\n", feed.Name())
				}
				fmt.Fprintln(table, "NAME\tVALUE\tTAKES\tMEANING")
				for _, p := range feed.Params() {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.Name(), experiment.Format(feed.Setting(p.Name())), p.Range(), p.Description())
				}
			}
			return table.Flush()
		},
	}
	addOfflineFlags(cmd, &file, &dir)
	return cmd
}

func addOfflineFlags(cmd *cobra.Command, file, dir *string) {
	cmd.Flags().StringVar(file, "config", "", "config file")
	cmd.Flags().StringVar(dir, "data", "", "folder of a store, for attributes that the config does not declare")
}

// check returns a config's feeds, to look at but not to run.
func (a *app) check(cmd *cobra.Command, file, dir, experiments string) ([]*pipeline.Pipeline, error) {
	cfg, err := winnow.LoadConfig(file)
	if err = cmp.Or(err, mustExist(dir)); err != nil {
		return nil, err
	}
	// The config's own data folder is left alone, since a running service has it locked.
	cfg.Data, cfg.Experiments = dir, cmp.Or(experiments, cfg.Experiments)
	return winnow.Check(cmd.Context(), cfg, a.options(cmd)...)
}

// mustExist keeps a command that only reads from creating a store under a
// misspelt name.
func mustExist(dir string) error {
	if dir == "" {
		return nil
	}
	_, err := os.Stat(dir)
	return err
}
