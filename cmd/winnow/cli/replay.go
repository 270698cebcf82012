package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/cmd/winnow/internal/printout"
	"github.com/winnowfeed/winnow/ingest/replay"
)

type replayFlags struct {
	pastFlags
	config, feed, experiments, rows string
	span                            replay.Span
	requests                        int
	json                            bool
}

func (a *app) replayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay --events FILE",
		Short: "Judge a feed, and each arm of its experiments, on past events",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.replay(cmd, &f)
			if err != nil {
				return err
			}
			printout.ReplayWarnings(cmd.ErrOrStderr(), result)
			if f.json {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
			}
			return printout.Replay(cmd.OutOrStdout(), result)
		},
	}
	f.addTo(cmd)
	cmd.Flags().StringVar(&f.config, "config", "", "config file; without one, the built-in pipeline")
	cmd.Flags().StringVar(&f.feed, "feed", "", "the feed to judge, if the config has several")
	cmd.Flags().StringVar(&f.experiments, "experiments", "", "file of experiments; every arm is tried on every request")
	cmd.Flags().Float64Var(&f.span.From, "from", 0.8, "the share of the events after which requests begin")
	cmd.Flags().Float64Var(&f.span.To, "to", 1, "the share of the events at which the replay ends")
	cmd.Flags().IntVar(&f.requests, "requests", 0, "the most requests to make, spread evenly over the span; without it, one for every visit")
	cmd.Flags().StringVar(&f.rows, "rows", "", "write training rows to this Parquet file")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as JSON")
	return cmd
}

var errNoEvents = errors.New("--events is missing: name the file of events")

// createRows refuses a path that is one of the command's inputs.
func createRows(path string, inputs ...string) (*replay.RowFile, error) {
	for _, input := range inputs {
		if overwrites(path, input) {
			return nil, fmt.Errorf("the rows would replace %s, which is an input", input)
		}
	}
	return replay.CreateRows(path)
}

func (a *app) replay(cmd *cobra.Command, f *replayFlags) (*replay.Result, error) {
	if f.events == "" {
		return nil, errNoEvents
	}
	goal, err := goalOf(cmd)
	if err := errors.Join(err, f.span.Validate()); err != nil {
		return nil, err
	}
	cfg, err := winnow.LoadConfig(f.config)
	if err != nil {
		return nil, err
	}
	cfg.Experiments = cmp.Or(f.experiments, cfg.Experiments)
	in := winnow.ReplayInput{Feed: f.feed, Span: f.span, MaxRequests: f.requests, Goal: goal}
	if f.rows != "" {
		if in.Rows, err = createRows(f.rows, append(f.paths(), f.config, cfg.Experiments)...); err != nil {
			return nil, err
		}
		defer in.Rows.Close()
	}
	if err := f.readInto(cmd, cfg.Schema(), &in); err != nil {
		return nil, err
	}
	defer in.Data.Close()

	bar := newProgress(cmd.ErrOrStderr(), "replaying events", int64(in.Data.Events.Len()))
	in.Progress = func(done, total int) {
		if bar.GetMax() != total {
			bar.ChangeMax(total)
		}
		_ = bar.Set(done) // a terminal that has gone must not stop the replay
	}
	result, err := winnow.Replay(cmd.Context(), cfg, in, a.options(cmd)...)
	_ = bar.Close()
	if err != nil || in.Rows == nil {
		return result, err
	}
	return result, commitRows(cmd, in.Rows, f.rows)
}

func commitRows(cmd *cobra.Command, rows *replay.RowFile, path string) error {
	if err := rows.Commit(); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "wrote %d rows to %s, %d of them with a label above 0\n", rows.Rows, path, rows.Positive)
	return nil
}
