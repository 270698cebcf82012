package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/stages/trees"
)

// scoreBatchCells is how many cells are held at once, unless the rows are timed.
const scoreBatchCells = 1 << 18

func scoreCommand() *cobra.Command {
	var modelPath, rowsPath, header, separator string
	var repeat int
	cmd := &cobra.Command{
		Use:   "score --model FILE --rows FILE.csv",
		Short: "Print a LightGBM or XGBoost model's score for each row of a file",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if modelPath == "" || rowsPath == "" {
				return errors.New("score needs --model and --rows")
			}
			if cmd.Flags().Changed("repeat") && repeat < 1 {
				return errors.New("--repeat must be 1 or more")
			}
			model, err := trees.Load(modelPath)
			if err != nil {
				return err
			}
			in, err := openInput(cmd, rowsPath)
			if err != nil {
				return err
			}
			defer in.Close()
			opts := table.Options{Name: in.name, Header: splitHeader(header), Separator: parseSeparator(separator)}
			rows, err := newFeatureRows(in.Reader, opts, model.Features())
			if err != nil {
				return err
			}
			defer rows.table.Close()
			return score(cmd, model, rows, repeat)
		},
	}
	cmd.Flags().StringVar(&modelPath, "model", "", "LightGBM text or XGBoost JSON model")
	cmd.Flags().StringVar(&rowsPath, "rows", "", "CSV, JSON Lines or Parquet with a column for each feature; - is standard input")
	cmd.Flags().StringVar(&header, "header", "", "the names of the columns, in order, if the file has no header")
	addSeparatorFlag(cmd, &separator)
	cmd.Flags().IntVar(&repeat, "repeat", 0, "evaluate this many times on one thread, and print median_ms to standard error")
	return cmd
}

func score(cmd *cobra.Command, model *trees.Model, rows *featureRows, repeat int) error {
	size := max(64, scoreBatchCells/len(rows.batch))
	if repeat > 0 {
		size = math.MaxInt
	}
	var took time.Duration
	for more := true; more; {
		n, err := rows.read(cmd.Context(), size)
		if err != nil {
			return err
		}
		scores := make([]float64, n)
		if took, err = timePredict(cmd.Context(), model, rows.batch, scores, max(1, repeat)); err != nil {
			return err
		}
		if err := printScores(cmd.OutOrStdout(), scores); err != nil {
			return err
		}
		more = n == size
	}
	if rows.empty > 0 {
		cmd.PrintErrf("%d empty rows, the first on %s, were scored with every feature missing\n", rows.empty, rows.firstEmpty)
	}
	if repeat > 0 {
		cmd.PrintErrf("median_ms=%.6f\n", took.Seconds()*1000)
	}
	return nil
}

// timePredict fills scores repeat times, and returns the median time of that.
func timePredict(ctx context.Context, model *trees.Model, columns []trees.Column, scores []float64, repeat int) (time.Duration, error) {
	var times []time.Duration
	for range repeat {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := model.Predict(columns, scores); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return (times[(repeat-1)/2] + times[repeat/2]) / 2, nil
}

func printScores(w io.Writer, scores []float64) error {
	var text []byte
	for _, s := range scores {
		text = append(strconv.AppendFloat(text, s, 'g', -1, 64), '\n')
	}
	if _, err := w.Write(text); err != nil {
		return fmt.Errorf("write scores: %w", err)
	}
	return nil
}
