// Package kserve scores candidates on a server that speaks the KServe v2 (Open
// Inference) gRPC protocol.
//
// [Scorer] makes the stage from a gRPC connection, best one of [Dial], and a [Config].
//
// A batch is scored wholly by the server or wholly by the fallback, never by a mix
// of the two. An answer of the wrong shape is a failure, never a score. Calls to a
// dead server fail at once. A scorer is safe for concurrent use, and no call
// outlives its request.
package kserve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	pb "github.com/winnowfeed/winnow/proto/winnow/inference/v2"
)

const modelInfer = "/inference.GRPCInferenceService/ModelInfer"

// A Config describes a model and how to call it. It needs Model, and Columns or Tensors.
type Config struct {
	// Name is the stage's, and begins its parameters. The default is "kserve".
	Name string
	// Model names the model. With no Version, the server chooses one.
	Model, Version string
	// Columns are floats or ints, in the model's order. They are sent as one tensor
	// of shape [candidates, columns], in which a missing value is NaN.
	Columns []pipeline.Key
	// Input names that tensor. The default is "input-0".
	Input string
	// Datatype is that tensor's: "FP32", the default, or "FP64".
	Datatype string
	// Tensors are further inputs, for vectors and labels. They are sent after that of Columns.
	Tensors []Tensor
	// Raw sends the inputs as bytes, not as typed contents. Answers are read in either form.
	Raw bool
	// Output names the tensor of scores. It may be empty if the server sends only one.
	Output string
	// Index picks the score, from 0, in an output with several values for each
	// candidate, such as the probabilities of classes.
	Index *int

	// Chunk (512) is the most candidates in a call, Concurrency (4) the most calls
	// at once for a request, and Timeout (100 ms) the time for all of them. They are
	// the defaults of the parameters <name>.chunk, .concurrency and .model_timeout.
	// A call has fewer candidates once the server has said that it takes fewer, as Triton does.
	Chunk, Concurrency int
	Timeout            time.Duration

	// Fallback scores the batch when the server does not, and the page is then marked
	// as degraded. It is left at least a quarter of the stage's time. Without one,
	// the stage fails.
	Fallback pipeline.Scorer
}

func (c *Config) check() error {
	switch {
	case c.Model == "":
		return errors.New("it names no model")
	case len(c.Columns) == 0 && len(c.Tensors) == 0:
		return errors.New("it has no columns and no tensors")
	case c.Datatype != fp32 && c.Datatype != fp64:
		return fmt.Errorf("the datatype is %q, not %s or %s", c.Datatype, fp32, fp64)
	case c.Index != nil && *c.Index < 0:
		return errors.New("the index is negative")
	}
	for _, column := range c.Columns {
		if t := column.Type(); t != pipeline.TypeFloat && t != pipeline.TypeInt {
			return fmt.Errorf("%q is of type %s, but columns takes floats and ints; give a vector or a label under tensors", column.Name(), t)
		}
	}
	return c.checkTensors()
}

type scorer struct {
	Config
	spec               pipeline.Spec
	conn               grpc.ClientConnInterface
	breaker            *breaker.Breaker
	chunk, concurrency experiment.Param[int]
	timeout            experiment.Param[time.Duration]
	maxBatch           atomic.Int64 // the most rows that the server takes in a call, or 0 until it has said
}

// Scorer scores candidates by the model that c describes. The caller owns conn.
func Scorer(conn grpc.ClientConnInterface, c Config) pipeline.Scorer {
	c.Name, c.Input, c.Datatype = cmp.Or(c.Name, "kserve"), cmp.Or(c.Input, "input-0"), cmp.Or(c.Datatype, fp32)
	c.Columns, c.Tensors = slices.Clone(c.Columns), slices.Clone(c.Tensors)
	reads := slices.Clone(c.Columns)
	for i, t := range c.Tensors {
		if t.From != nil {
			c.Tensors[i].Name, reads = cmp.Or(t.Name, t.From.Name()), append(reads, t.From)
		}
	}
	s := &scorer{
		Config: c, conn: conn, breaker: breaker.New("model " + c.Model),
		chunk:       experiment.Int(c.Name+".chunk", cmp.Or(c.Chunk, 512)).Between(1, 65_536).About("candidates in a call to the model"),
		concurrency: experiment.Int(c.Name+".concurrency", cmp.Or(c.Concurrency, 4)).Between(1, 256).About("calls to the model at once, for a request"),
		timeout: experiment.Duration(c.Name+".model_timeout", cmp.Or(c.Timeout, 100*time.Millisecond)).
			Between(time.Millisecond, time.Hour).About("time for the model to score a batch"),
	}
	var fallback pipeline.Spec
	if c.Fallback != nil {
		if fallback = c.Fallback.Spec(); fallback.Err != nil {
			fallback.Err = fmt.Errorf("its fallback %s: %w", fallback.Name, fallback.Err)
		}
	}
	s.spec = pipeline.Spec{
		Name: c.Name, Reads: slices.Concat(reads, fallback.Reads), Writes: fallback.Writes,
		Params: append([]pipeline.Param{s.chunk, s.concurrency, s.timeout}, fallback.Params...),
		Err:    cmp.Or(c.check(), fallback.Err),
	}
	return s
}

func (s *scorer) Spec() pipeline.Spec { return s.spec }

func (s *scorer) Score(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
	if b.Len() == 0 {
		return nil // which must not pass for the server's success
	}
	timeout := s.timeout.Get(req)
	if deadline, ok := ctx.Deadline(); ok && s.Fallback != nil {
		timeout = min(timeout, time.Until(deadline)*3/4)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// Apart from scores, which a fallback may want as the last scorer left them.
	remote := make([]float64, len(scores))
	// One item's bad vector says nothing of the server, so it is found outside the breaker.
	in, err := s.gather(req, b)
	if err == nil {
		err = s.breaker.Do(limited, func(ctx context.Context) error { return s.scoreAll(ctx, req, in, remote) })
	}
	if err == nil {
		copy(scores, remote)
		return nil
	}
	err = fmt.Errorf("model %s: %w", s.Model, err)
	if _, bug := errors.AsType[*pipeline.PanicError](err); bug || s.Fallback == nil || ctx.Err() != nil {
		return err
	}
	req.Degrade(err)
	if failure := s.Fallback.Score(ctx, req, b, scores); failure != nil {
		return fmt.Errorf("%w; then its fallback: %w", err, failure)
	}
	return nil
}

// batchRefusal matches Triton's answer to more rows than a model's max_batch_size. The protocol
// itself has no way to ask for that limit.
var batchRefusal = regexp.MustCompile(`batch-size must be <= (\d+)`)

// scoreAll scores in chunks, and again in smaller ones if the server refuses their size.
func (s *scorer) scoreAll(ctx context.Context, req *pipeline.Request, in inputs, scores []float64) error {
	size := s.chunk.Get(req)
	size = min(size, cmp.Or(int(s.maxBatch.Load()), size))
	err := s.scoreChunks(ctx, req, in, scores, size)
	if status.Code(err) != codes.InvalidArgument {
		return err
	}
	if match := batchRefusal.FindStringSubmatch(err.Error()); match != nil {
		if limit, _ := strconv.Atoi(match[1]); 0 < limit && limit < size {
			s.maxBatch.Store(int64(limit))
			return s.scoreChunks(ctx, req, in, scores, limit)
		}
	}
	return err
}

func (s *scorer) scoreChunks(ctx context.Context, req *pipeline.Request, in inputs, scores []float64, size int) error {
	// A group keeps only its first error, which must not hide a panic.
	var panicked atomic.Pointer[pipeline.PanicError]
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(s.concurrency.Get(req))
	for from := 0; from < len(scores); from += size {
		calls.Go(func() error {
			err := s.call(ctx, in, from, scores[from:min(from+size, len(scores))])
			if bug, ok := errors.AsType[*pipeline.PanicError](err); ok {
				panicked.Store(bug)
			}
			return err
		})
	}
	err := calls.Wait()
	if bug := panicked.Load(); bug != nil {
		return bug
	}
	return err
}

// call scores len(scores) rows, starting at from.
func (s *scorer) call(ctx context.Context, in inputs, from int, scores []float64) (err error) {
	defer pipeline.Recover(&err)
	if err := ctx.Err(); err != nil {
		return err
	}
	var answer pb.ModelInferResponse
	err = s.conn.Invoke(ctx, modelInfer, s.request(in, from, len(scores)), &answer)
	switch status.Code(err) {
	case codes.OK:
		return s.read(&answer, scores)
	case codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted:
		return fmt.Errorf("%w: %w", pipeline.ErrUnavailable, err)
	}
	return err // never ErrInvalid: the feed's caller did not choose the tensor
}
