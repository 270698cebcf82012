package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
)

func (a *app) ingestCommand() *cobra.Command {
	var (
		dir, file, addr string
		open            bool
	)
	cmd := &cobra.Command{
		Use:   "ingest --data DIR --config FILE",
		Short: "Count the events of a Kafka topic, each exactly once",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(file, dir)
			if err != nil {
				return err
			}
			// The config's own admin address is that of the replicas that serve.
			cfg.Server.Admin = addr
			cfg.Server.AllowUnauthenticated = cfg.Server.AllowUnauthenticated || open
			svc, err := winnow.OpenIngester(cmd.Context(), cfg, a.options(cmd)...)
			if err != nil {
				return withFlagHint(err)
			}
			return runService(cmd.Context(), svc, func() error {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "ingesting: admin=%s\n", cmp.Or(svc.AdminAddr(), winnow.Off))
				return err
			})
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the ledger, which must outlive the process")
	cmd.Flags().StringVar(&file, "config", "", "config file with a kafka section")
	cmd.Flags().StringVar(&addr, "admin", "", "address of the admin port, which has the metrics")
	addOpenFlag(cmd, &open)
	return cmd
}

func (a *app) handoverCommand() *cobra.Command {
	var dir, file, successor string
	cmd := &cobra.Command{
		Use:   "handover --data DIR --config FILE --to NAME",
		Short: "Give the counters to the Flink job, for good",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(file, dir)
			if err = cmp.Or(err, mustExist(cfg.Data)); err != nil {
				return err
			}
			if successor == "" {
				return errors.New("--to is missing: name the job that takes over")
			}
			if err := winnow.HandOver(cmd.Context(), cfg, successor, a.options(cmd)...); err != nil {
				return withFlagHint(err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "handed the counters over to %q\n", successor)
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the ledger")
	cmd.Flags().StringVar(&file, "config", "", "config file with a scylla section")
	cmd.Flags().StringVar(&successor, "to", "", "what later refusals will call the new writer")
	return cmd
}
