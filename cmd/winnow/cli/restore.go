package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
)

func (a *app) restoreCommand() *cobra.Command {
	var backup, dir, file string
	cmd := &cobra.Command{
		Use:   "restore --from BACKUP --data DIR --config FILE",
		Short: "Replace a lost ledger from a backup and Kafka, while replicas go on serving",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(file, dir)
			if err != nil {
				return err
			}
			if err := winnow.Restore(cmd.Context(), cfg, backup, a.options(cmd)...); err != nil {
				return withFlagHint(err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "restored %s: start the writer on it\n", cfg.Data)
			return err
		},
	}
	cmd.Flags().StringVar(&backup, "from", "", "folder of the backup; leave it out to go on with the ledger that --data holds")
	cmd.Flags().StringVar(&dir, "data", "", "new or empty folder for the ledger")
	cmd.Flags().StringVar(&file, "config", "", "config file that the lost writer had")
	return cmd
}
