package winnow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"

	"go.uber.org/fx"
)

// optionGroup tags the value group from which [Module] takes its options.
const optionGroup = `group:"winnow"`

// Module runs a whole service in an fx application, and provides it as a [*Service]. It
// needs a [Config], and uses the application's [*slog.Logger] if there is one. Other
// modules add feeds, stages, sources, stores and routes with [Provide] and [Supply].
//
// The service listens once the application has started. It has drained and closed before
// anything that its options depend on is stopped. If it fails while it runs, the
// application shuts down with exit code 1.
var Module = fx.Module("winnow",
	fx.Provide(openInApplication),
	fx.Invoke(func(*Service) {}), // fx builds only what something asks for
)

// Provide adds options to the service of [Module]. Each constructor returns one [Option],
// and perhaps an error, and takes whatever it needs from the application. It cannot take
// the [*Service], which is made from the options: a feed finds the service's clients in
// its [Env].
//
// The options of an application apply in no fixed order, so two that give the same thing,
// such as a stage of one kind, are refused. Feeds are listed by name.
func Provide(constructors ...any) fx.Option {
	annotated := make([]any, len(constructors))
	for i, constructor := range constructors {
		// fx would put a value of any other type in a group that nothing reads.
		typ := reflect.TypeOf(constructor)
		if typ == nil || typ.Kind() != reflect.Func || typ.NumOut() == 0 || typ.Out(0) != reflect.TypeFor[Option]() {
			return fx.Error(fmt.Errorf("winnow.Provide takes a function that returns a winnow.Option, and got %T; give a ready option to winnow.Supply", constructor))
		}
		annotated[i] = fx.Annotate(constructor, fx.ResultTags(optionGroup))
	}
	return fx.Provide(annotated...)
}

// Supply is [Provide] for options that need nothing from the application.
func Supply(opts ...Option) fx.Option {
	constructors := make([]any, len(opts))
	for i, opt := range opts {
		constructors[i] = func() Option { return opt }
	}
	return Provide(constructors...)
}

// An application is what [Module] takes from the rest of an fx application.
type application struct {
	fx.In
	Lifecycle  fx.Lifecycle
	Shutdowner fx.Shutdowner
	Config     Config
	Logger     *slog.Logger `optional:"true"`
	Options    []Option     `group:"winnow"`
}

func openInApplication(app application) (*Service, error) {
	given := newOptions(app.Options).given
	for i, thing := range given {
		if slices.Contains(given[:i], thing) {
			return nil, fmt.Errorf("%s is given twice, and chance would decide which one serves", thing)
		}
	}
	var opts []Option
	if app.Logger != nil {
		opts = append(opts, WithLogger(app.Logger))
	}
	svc, err := Open(context.Background(), app.Config, append(opts, app.Options...)...)
	if err != nil {
		return nil, err
	}

	running, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	app.Lifecycle.Append(fx.Hook{
		OnStart: func(ctx context.Context) error {
			if err := svc.Start(ctx); err != nil {
				stop()
				return errors.Join(err, svc.Close()) // fx does not stop a hook that failed to start
			}
			go func() {
				err := svc.Wait(running)
				if running.Err() == nil {
					// This fails only if the application is already shutting down.
					_ = app.Shutdowner.Shutdown(fx.ExitCode(1))
				}
				ended <- errors.Join(err, svc.Close())
			}()
			return nil
		},
		OnStop: func(ctx context.Context) error {
			stop()
			select {
			case err := <-ended:
				return err
			case <-ctx.Done():
				return fmt.Errorf("the service is still draining: %w", ctx.Err())
			}
		},
	})
	return svc, nil
}
