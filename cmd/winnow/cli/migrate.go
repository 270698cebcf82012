package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/store/scylla"
)

func (a *app) migrateCommand() *cobra.Command {
	var (
		file      string
		printOnly bool
	)
	cmd := &cobra.Command{
		Use:   "migrate --config FILE",
		Short: "Create or update the ScyllaDB tables and the Kafka topics; safe to repeat",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := winnow.LoadConfig(file)
			if err != nil {
				return err
			}
			var lines []string
			switch {
			case printOnly:
				lines, err = statements(cfg)
			case cfg.Scylla == nil && cfg.Kafka == nil:
				err = errors.New("there is nothing to migrate: give a --config with a scylla or a kafka section")
			default:
				if lines, err = winnow.Migrate(cmd.Context(), cfg, a.options(cmd)...); err == nil {
					lines = append(lines, "the schema is up to date")
				}
			}
			if len(lines) > 0 {
				fmt.Fprintln(cmd.OutOrStdout(), strings.Join(lines, "\n"))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "config file with a scylla or a kafka section")
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the CQL, and connect to nothing")
	return cmd
}

func statements(cfg winnow.Config) (_ []string, err error) {
	c := scylla.Config{Hosts: []string{"localhost"}, Datacenter: "datacenter1"} // enough to print
	if cfg.Scylla != nil {
		if c, err = cfg.ScyllaConfig(); err != nil {
			return nil, err
		}
	}
	return scylla.Statements(c)
}
