package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline/server"
)

var errNoData = errors.New("--data is missing: name the folder of the store")

func (a *app) serveCommand() *cobra.Command {
	var (
		dir, file, experiments, exposures string
		listen                            listenFlags
	)
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Serve feeds over gRPC and JSON",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(file, dir)
			if err != nil {
				return err
			}
			cfg.Experiments, cfg.Exposures = cmp.Or(experiments, cfg.Experiments), cmp.Or(exposures, cfg.Exposures)
			listen.apply(cmd, &cfg.Server)
			svc, err := winnow.Open(cmd.Context(), cfg, a.options(cmd)...)
			if err != nil {
				return withFlagHint(err)
			}
			var names []string
			for _, feed := range svc.Feeds().All() {
				names = append(names, feed.Pipeline.Name())
			}
			return runService(cmd.Context(), svc, func() error {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "serving %s: http=%s grpc=%s admin=%s\n",
					strings.Join(names, ", "), svc.HTTPAddr(), svc.GRPCAddr(), cmp.Or(svc.AdminAddr(), winnow.Off))
				return err
			})
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store; a replica that only reads shared stores needs none")
	cmd.Flags().StringVar(&file, "config", "", "config file, whose feeds are reloaded when it changes; without one, a built-in feed serves any data")
	cmd.Flags().StringVar(&experiments, "experiments", "", "file of experiments, reloaded when it changes")
	cmd.Flags().StringVar(&exposures, "exposures", "", "folder for the exposure log; with experiments, the default is exposures in --data")
	listen.addTo(cmd)
	return cmd
}

// loadConfig reads --config, and lets --data replace its data folder.
func loadConfig(file, dir string) (winnow.Config, error) {
	cfg, err := winnow.LoadConfig(file)
	cfg.Data = cmp.Or(dir, cfg.Data)
	return cfg, err
}

type listenFlags struct {
	http, grpc, admin string
	open              bool
}

func (l *listenFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&l.http, "http", server.DefaultHTTPAddr, "address of the JSON API; empty turns it off")
	cmd.Flags().StringVar(&l.grpc, "grpc", server.DefaultGRPCAddr, "address of the gRPC API; empty turns it off")
	cmd.Flags().StringVar(&l.admin, "admin", l.admin, "address of the admin page, metrics and profiles; empty turns them off")
	addOpenFlag(cmd, &l.open)
}

func addOpenFlag(cmd *cobra.Command, open *bool) {
	cmd.Flags().BoolVar(open, "allow-unauthenticated", false, "listen beyond loopback with neither a token nor mutual TLS")
}

// apply lets each flag that was given replace the config's setting.
func (l *listenFlags) apply(cmd *cobra.Command, to *winnow.ServerConfig) {
	if cmd.Flags().Changed("http") {
		to.HTTP = cmp.Or(l.http, winnow.Off)
	}
	if cmd.Flags().Changed("grpc") {
		to.GRPC = cmp.Or(l.grpc, winnow.Off)
	}
	if cmd.Flags().Changed("admin") {
		to.Admin = l.admin
	}
	if cmd.Flags().Changed("allow-unauthenticated") {
		to.AllowUnauthenticated = l.open
	}
}

// runService is [winnow.Service.Run], with a call to started once the listeners are up.
func runService(ctx context.Context, svc *winnow.Service, started func() error) (err error) {
	defer func() { err = errors.Join(err, svc.Close()) }()
	switch err := svc.Start(ctx); {
	case errors.Is(err, server.ErrExposed):
		return fmt.Errorf("%w, or pass --allow-unauthenticated", err)
	case err != nil:
		return fmt.Errorf("%w (--help lists the flags that choose the addresses)", err)
	}
	if err := started(); err != nil {
		return err
	}
	return svc.Wait(ctx)
}

// withFlagHint rewords an error about a field of the config in terms of its flag.
func withFlagHint(err error) error {
	if errors.Is(err, winnow.ErrNoData) {
		return errNoData
	}
	return err
}
