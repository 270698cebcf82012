package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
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
				return printHistory(ctx, cmd.OutOrStdout(), stores, user)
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

// printHistory prints all that is stored, a row a line, newest first.
func printHistory(ctx context.Context, out io.Writer, stores *winnow.Stores, user string) error {
	all := func(kind dedupclient.Kind) dedupclient.Window {
		return dedupclient.Window{MaxItems: dedupclient.MaxItems, MaxAge: cmp.Or(stores.History().Retention(kind), time.Since(time.Unix(0, 0)))}
	}
	seen, err := stores.History().Read(ctx, dedupclient.Query{
		User: user, Now: time.Now(), Sent: all(dedupclient.Sent), Viewed: all(dedupclient.Viewed),
		Intrigued: all(dedupclient.Intrigued), Ignored: all(dedupclient.Ignored),
	})
	if err != nil {
		return err
	}
	for _, kind := range dedupclient.Kinds() {
		if kind >= dedupclient.Intrigued && len(seen.Rows(kind)) == 0 { // most feeds have no signals
			continue
		}
		fmt.Fprintf(out, "%s: %d rows\n", kind, len(seen.Rows(kind)))
		for _, row := range seen.Rows(kind) {
			ids, err := dedupclient.Decode(nil, row.Items)
			if err != nil {
				return err
			}
			names, err := stores.Features().Names(ctx, ids)
			if err != nil {
				return err
			}
			for i, id := range ids {
				names[i] = printable(id, names[i])
			}
			fmt.Fprintf(out, "  %s  %s\n", row.Time.UTC().Format("2006-01-02T15:04:05.000Z"), strings.Join(names, " "))
		}
	}
	return nil
}

// printable quotes text, which may hold anything that a terminal would act on.
func printable(id pipeline.ID, text string) string {
	switch {
	case !id.Hashed():
		return text
	case text == "":
		return fmt.Sprintf("#%x", uint64(id))
	}
	return strconv.Quote(text)
}
