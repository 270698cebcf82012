package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/dedupclient/remotehistory"
	"github.com/winnowfeed/winnow/featureclient/remotefeatures"
	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/overload"
	"github.com/winnowfeed/winnow/pipeline/server"
)

type serveFlags struct {
	http, grpc, admin      string
	experiments, exposures string
	open                   bool
	// drafts is a file of experiments that cover nobody, and so need no exposure log.
	// The demo has them for its admin page to force.
	drafts []byte
}

func (l *serveFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&l.http, "http", server.DefaultHTTPAddr, "address of the JSON API; empty turns it off")
	cmd.Flags().StringVar(&l.grpc, "grpc", server.DefaultGRPCAddr, "address of the gRPC API; empty turns it off")
	cmd.Flags().StringVar(&l.admin, "admin", l.admin, "address of the admin page, metrics and profiles; empty turns them off")
	addOpenFlag(cmd, &l.open)
}

var errNoData = errors.New("--data is missing: name the folder of the store")

func (a *app) serveCommand() *cobra.Command {
	var (
		dir, file string
		flags     serveFlags
	)
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Serve a feed over gRPC and JSON",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(file)
			if err != nil {
				return err
			}
			if dir == "" && (!cfg.SharesHistory() || !cfg.SharesFeatures()) {
				return errNoData
			}
			b, err := openBackend(cmd.Context(), cfg, dir, logger(cmd))
			if err != nil {
				return err
			}
			defer b.close()
			return a.serve(cmd.Context(), b, flags, func(srv *server.Server) error {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "serving %s: http=%s grpc=%s admin=%s\n",
					cfg.Name, srv.HTTPAddr(), srv.GRPCAddr(), cmp.Or(srv.AdminAddr(), "off"))
				return err
			})
		},
	}
	cmd.Flags().StringVar(&dir, "data", "", "folder of the store; a replica that only reads shared stores needs none")
	cmd.Flags().StringVar(&file, "config", "", "config file; without one, a built-in pipeline serves any data")
	cmd.Flags().StringVar(&flags.experiments, "experiments", "", "file of experiments, reloaded when it changes")
	cmd.Flags().StringVar(&flags.exposures, "exposures", "", "folder for the exposure log; with experiments, the default is exposures in --data")
	flags.addTo(cmd)
	return cmd
}

// serve calls started once the listeners are up, and serves until ctx ends.
func (a *app) serve(ctx context.Context, b *backend, flags serveFlags, started func(*server.Server) error) error {
	// Stages keep working while requests drain, after ctx has ended.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	admin, err := b.openTelemetry(ctx)
	if err != nil {
		return err
	}
	built, err := a.buildPipeline(life, b)
	if err != nil {
		return err
	}
	in, err := b.openIntake(ctx)
	if err != nil {
		return err
	}
	experiments, err := a.openExperiments(life, b, built, flags)
	if err != nil {
		return err
	}
	feed, err := b.withExperiments(life, built, experiments, flags.exposures, in.exposures)
	if err != nil {
		return err
	}
	if experiments == nil && flags.drafts != nil {
		if experiments, err = experiment.Parse("drafts", flags.drafts, built); err != nil {
			return err
		}
	}
	guard := overload.New(b.cfg.Overload.Config())
	admin.Handle("/", b.adminPage(built, experiments, guard))
	b.feed = built
	warm := warmUp(built)
	srv, err := b.listen(ctx, feed, flags.open, server.WithGuard(guard), server.WithEvents(in.events), server.WithFeatures(b.ownFeatures),
		server.WithHTTP(flags.http), server.WithGRPC(flags.grpc), server.WithAdmin(flags.admin, admin),
		server.WithReadiness(warm),
		server.WithGRPCService(remotehistory.Service(erasing{b.ownHistory, in.eraser})),
		server.WithGRPCService(remotefeatures.Service(b.ownFeatures, b.featureStore)))
	if err != nil {
		return err
	}
	return runAll(b.telemetry.Context(ctx), append(in.jobs, srv.Wait, func(ctx context.Context) error {
		_ = warm(ctx) // each probe tries again, and says why it failed
		return started(srv)
	})...)
}

// runAll runs jobs until all have returned. The first error stops the others.
func runAll(ctx context.Context, jobs ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, job := range jobs {
		group.Go(func() error { return job(ctx) })
	}
	return group.Wait()
}
