package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
)

func addOpenFlag(cmd *cobra.Command, open *bool) {
	cmd.Flags().BoolVar(open, "allow-unauthenticated", false, "listen beyond loopback with neither a token nor mutual TLS")
}

// listen starts a server with the config's credentials. open is --allow-unauthenticated.
func (b *backend) listen(ctx context.Context, feed pipeline.Runner, open bool, opts ...server.Option) (*server.Server, error) {
	configured, err := b.cfg.ServerOptions()
	if err != nil {
		return nil, err
	}
	if open {
		configured = append(configured, server.AllowUnauthenticated())
	}
	configured = append(configured, server.WithLogger(b.log), server.WithTelemetry(b.telemetry), server.WithReadiness(b.ready))
	srv := server.New(feed, append(configured, opts...)...)
	switch err := srv.Start(ctx); {
	case errors.Is(err, server.ErrExposed):
		return nil, fmt.Errorf("%w: set %s, give the config's server section a token or tls.client_ca_file, or pass --allow-unauthenticated", err, config.TokenVariable)
	case err != nil:
		return nil, fmt.Errorf("%w (--help lists the flags that choose the addresses)", err)
	}
	return srv, nil
}
