package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/store/embedded"
)

func backupCommand() *cobra.Command {
	var (
		from    winnow.BackupSource
		dir, to string
		files   TLS
		secure  bool
	)
	cmd := &cobra.Command{
		Use:   "backup (--admin ADDR | --data DIR) --to DIR",
		Short: "Copy a data folder, even while it is being served",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if secure || files != (TLS{}) {
				from.TLS = &files
			}
			switch {
			case (from.Addr == "") == (dir == ""):
				return errors.New("give either --admin, for a running server, or --data, for a folder that is not in use")
			case to == "":
				return errors.New("give --to a folder for the copy")
			case dir == "":
				err = winnow.FetchBackup(cmd.Context(), from, to)
			case from.TLS != nil || from.TokenFile != "":
				return errors.New("the flags for a token and TLS go with --admin")
			default:
				err = winnow.Backup(cmd.Context(), dir, to)
			}
			if errors.Is(err, embedded.ErrLocked) {
				return fmt.Errorf("%s is in use: to back up a running server, give --admin the address of its admin port", dir)
			} else if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "backed up to %s\n", to)
			return err
		},
	}
	cmd.Flags().StringVar(&from.Addr, "admin", "", "address of a running server's admin port")
	cmd.Flags().StringVar(&dir, "data", "", "folder of a store that is not in use")
	cmd.Flags().StringVar(&to, "to", "", "new or empty folder for the copy, on this machine")
	cmd.Flags().StringVar(&from.TokenFile, "token-file", "", "file with the admin port's token, if it is not in "+winnow.TokenVariable)
	cmd.Flags().BoolVar(&secure, "tls", false, "reach it over TLS, as --ca-file and --cert-file also do")
	cmd.Flags().StringVar(&files.CAFile, "ca-file", "", "authority of its certificate, in place of the system's")
	cmd.Flags().StringVar(&files.CertFile, "cert-file", "", "client certificate, for mutual TLS")
	cmd.Flags().StringVar(&files.KeyFile, "key-file", "", "key of the client certificate")
	return cmd
}
