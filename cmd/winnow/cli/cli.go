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
	"syscall"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow/internal/config"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages/factory"
)

// An Option adds to what the commands can do.
type Option func(*app)

type app struct {
	kinds  []factory.Kind
	params func(*pipeline.Pipeline) (experiment.Source, error)
}

// WithParams has serve take its parameters from the source that open returns, such
// as one on an OpenFeature provider, in place of --experiments.
func WithParams(open func(feed *pipeline.Pipeline) (experiment.Source, error)) Option {
	return func(a *app) { a.params = open }
}

// Main runs the command line and exits. SIGINT and SIGTERM stop a command
// gracefully; a second signal stops it at once.
func Main(opts ...Option) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := Command(opts...).ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "winnow:", config.Plain(err))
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
		a.serveCommand(),
		ingestCommand(),
		handoverCommand(),
		flinkPlanCommand(),
		a.checkCommand(),
		a.paramsCommand(),
		a.replayCommand(),
		rowsCommand(),
		reportCommand(),
		migrateCommand(),
		historyCommand(),
		scoreCommand(),
	)
	return root
}

func logger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}
