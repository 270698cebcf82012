// Package cli is the winnow command as a library. A main that adds its own
// stages gets every command, and can use those stages in its config:
//
//	func main() { cli.Main(cli.Stage("genre", newGenreFilter)) }
package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// An Option adds to what the commands can do.
type Option func(*app)

type app struct{ added []winnow.Option }

// options returns what every call to package winnow is given.
func (a *app) options(cmd *cobra.Command) []winnow.Option {
	return append([]winnow.Option{winnow.WithLogger(logger(cmd))}, a.added...)
}

// With gives the commands any option of package winnow, such as a feed written in Go.
func With(opts ...winnow.Option) Option {
	return func(a *app) { a.added = append(a.added, opts...) }
}

// WithParams has serve take its parameters from the source that open returns, such
// as one on an OpenFeature provider, in place of --experiments.
func WithParams(open func(feed *pipeline.Pipeline) (experiment.Source, error)) Option {
	return With(winnow.WithParams(open))
}

// Main runs the command line and exits. SIGINT and SIGTERM stop a command
// gracefully; a second signal stops it at once.
func Main(opts ...Option) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := Command(opts...).ExecuteContext(ctx); err != nil {
		// The prefix of ErrInvalid speaks of a request, which a command has not made.
		fmt.Fprintln(os.Stderr, "winnow:", strings.Replace(err.Error(), pipeline.ErrInvalid.Error()+": ", "", 1))
		os.Exit(1)
	}
	os.Exit(0)
}

// Command returns the root command, for a program that adds commands of its own
// or tests these.
func Command(opts ...Option) *cobra.Command {
	a := &app{}
	for _, opt := range opts {
		opt(a)
	}
	root := &cobra.Command{
		Use:           "winnow",
		Short:         "Winnow serves feeds that do not repeat themselves",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		a.demoCommand(),
		a.importCommand(),
		a.exportCommand(),
		a.serveCommand(),
		a.ingestCommand(),
		a.handoverCommand(),
		flinkPlanCommand(),
		a.checkCommand(),
		a.paramsCommand(),
		a.replayCommand(),
		a.tuneCommand(),
		rowsCommand(),
		reportCommand(),
		a.migrateCommand(),
		a.historyCommand(),
		backupCommand(),
		a.restoreCommand(),
		scoreCommand(),
	)
	return root
}

func logger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}
