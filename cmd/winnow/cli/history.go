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

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/pipeline"
)

func historyCommand() *cobra.Command {
	var (
		dir, file, addr string
		tokenFile       string
		files           TLS
		erase, secure   bool
	)
	cmd := &cobra.Command{
		Use:   "history USER",
		Short: "Print, or erase, what a user was sent and has viewed",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, user := cmd.Context(), args[0]
			cfg, err := config.Load(file)
			if err != nil {
				return err
			}
			var section *TLS
			if secure || files != (TLS{}) {
				section = &files
			}
			if addr != "" {
				cfg, err = config.Remote(addr, tokenFile, section)
			} else if section != nil || tokenFile != "" {
				err = errors.New("the flags for a token and TLS go with --grpc; a config has keys for them")
			}
			if err != nil {
				return err
			}
			if dir == "" && !cfg.SharesHistory() {
				return errors.New("say where the history is: --data for a store, --grpc for a running server, or --config")
			}
			if err := mustExist(dir); err != nil {
				return err
			}
			b, err := openBackend(ctx, cfg, dir, logger(cmd))
			if err != nil {
				return err
			}
			defer b.close()
			if !erase {
				return b.printHistory(ctx, cmd.OutOrStdout(), user)
			}
			var writer eraser
			if dir != "" {
				writer, err = b.newStoreEraser(ctx)
			} else if cfg.Kafka != nil {
				writer, err = b.newPublisher(ctx)
			}
			if err != nil {
				return err
			}
			if err := (erasing{b.History, writer}).Erase(ctx, user); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "erased the history of %q\n", user)
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store")
	cmd.Flags().StringVar(&file, "config", "", "config file")
	cmd.Flags().StringVar(&addr, "grpc", "", "address of a running server")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "file with that server's token, if it is not in "+config.TokenVariable)
	cmd.Flags().BoolVar(&secure, "tls", false, "reach it over TLS, as --ca-file and --cert-file also do")
	cmd.Flags().StringVar(&files.CAFile, "ca-file", "", "authority of its certificate, in place of the system's")
	cmd.Flags().StringVar(&files.CertFile, "cert-file", "", "client certificate, for mutual TLS")
	cmd.Flags().StringVar(&files.KeyFile, "key-file", "", "key of the client certificate")
	cmd.Flags().BoolVar(&erase, "erase", false, "erase the history, for good")
	return cmd
}

// A storeEraser erases users from a store without opening a writer, which would
// rebuild the store to match the config in hand.
type storeEraser struct{ store ingest.Store }

func (e storeEraser) Erase(ctx context.Context, user string) error {
	return ingest.Erase(ctx, e.store, user)
}

func (b *backend) newStoreEraser(ctx context.Context) (eraser, error) {
	if err := b.whyReadOnly(); err != nil {
		return nil, err
	}
	if b.cfg.FeatureStore.OnScylla() {
		mirrored, err := b.mirror(ctx, "history")
		return storeEraser{mirrored}, err
	}
	link, err := b.local.ReadLink(ctx)
	if err != nil {
		return nil, err
	}
	if link.Ledger != "" && b.cfg.BuiltIn() {
		return nil, fmt.Errorf("the store in %s is copied to ScyllaDB, where the user must be erased too: give its --config", b.dir)
	}
	return storeEraser{b.local}, nil
}

// printHistory prints all that is stored, a row a line, newest first.
func (b *backend) printHistory(ctx context.Context, out io.Writer, user string) error {
	all := func(kind dedupclient.Kind) dedupclient.Window {
		return dedupclient.Window{MaxItems: dedupclient.MaxItems, MaxAge: cmp.Or(b.History.Retention(kind), time.Since(time.Unix(0, 0)))}
	}
	seen, err := b.History.Read(ctx, dedupclient.Query{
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
			names, err := b.Features.Names(ctx, ids)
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
