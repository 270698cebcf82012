package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
)

func (a *app) historyCommand() *cobra.Command {
	var (
		dir, file, addr string
		tokenFile       string
		files           TLS
		erase, secure   bool
	)
	cmd := &cobra.Command{
		Use:   "history USER",
		Short: "Print what a user was sent and has viewed, or delete the user",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, user := cmd.Context(), args[0]
			cfg, err := loadConfig(file, dir)
			if err != nil {
				return err
			}
			var section *TLS
			if secure || files != (TLS{}) {
				section = &files
			}
			if addr != "" {
				cfg = winnow.Config{
					Data:         dir,
					History:      winnow.HistoryConfig{Remote: []string{addr}, TokenFile: tokenFile, TLS: section},
					FeatureStore: winnow.FeatureStoreConfig{Remote: []string{addr}, TokenFile: tokenFile, TLS: section},
				}
			} else if section != nil || tokenFile != "" {
				return errors.New("the flags for a token and TLS go with --grpc; a config has keys for them")
			}
			if err := mustExist(cfg.Data); err != nil {
				return err
			}
			stores, err := winnow.OpenStores(ctx, cfg, a.options(cmd)...)
			if errors.Is(err, winnow.ErrNoData) {
				return errors.New("say where the history is: --data for a store, --grpc for a running server, or --config")
			} else if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, stores.Close()) }()
			if !erase {
				return stores.PrintHistory(ctx, cmd.OutOrStdout(), user)
			}
			if err := stores.EraseUser(ctx, user); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "erased %q\n", user)
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store")
	cmd.Flags().StringVar(&file, "config", "", "config file")
	cmd.Flags().StringVar(&addr, "grpc", "", "address of a running server")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "file with that server's token, if it is not in "+winnow.TokenVariable)
	cmd.Flags().BoolVar(&secure, "tls", false, "reach it over TLS, as --ca-file and --cert-file also do")
	cmd.Flags().StringVar(&files.CAFile, "ca-file", "", "authority of its certificate, in place of the system's")
	cmd.Flags().StringVar(&files.CertFile, "cert-file", "", "client certificate, for mutual TLS")
	cmd.Flags().StringVar(&files.KeyFile, "key-file", "", "key of the client certificate")
	cmd.Flags().BoolVar(&erase, "erase", false, "delete the user and all that is kept of them, for good")
	return cmd
}
