package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
)

func flinkPlanCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "flink-plan --config FILE",
		Short: "Print the config as the Flink job reads it; connects to nothing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := winnow.LoadConfig(file)
			if err != nil {
				return err
			}
			plan, err := winnow.FlinkPlan(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", plan)
			return err
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "config file with kafka and scylla sections")
	return cmd
}
