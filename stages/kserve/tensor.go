package kserve

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	pb "github.com/winnowfeed/winnow/proto/winnow/inference/v2"
)

const fp32, fp64 = "FP32", "FP64"

type float interface{ float32 | float64 }

// read checks that an answer has a score for each row, and copies them out.
func (c *Config) read(answer *pb.ModelInferResponse, scores []float64) error {
	outputs, raws := answer.GetOutputs(), answer.GetRawOutputContents()
	i := slices.IndexFunc(outputs, func(t *pb.Tensor) bool {
		return t.GetName() == c.Output || c.Output == "" && len(outputs) == 1
	})
	if i < 0 {
		names := make([]string, len(outputs))
		for i, t := range outputs {
			names[i] = t.GetName()
		}
		return fmt.Errorf("the output is set to %q, and the server sent %q", c.Output, names)
	}
	var bytes []byte
	if len(raws) == len(outputs) {
		bytes = raws[i]
	} else if len(raws) > 0 {
		return fmt.Errorf("the server sent %d outputs and %d raw contents", len(outputs), len(raws))
	}
	t := outputs[i]
	width, index, err := c.layout(t.GetShape(), len(scores))
	switch {
	case err != nil:
	case t.GetDatatype() == fp32:
		err = pick(scores, t.GetContents().GetFp32Contents(), bytes, width, index)
	case t.GetDatatype() == fp64:
		err = pick(scores, t.GetContents().GetFp64Contents(), bytes, width, index)
	default:
		err = fmt.Errorf("its datatype is %q, not %s or %s", t.GetDatatype(), fp32, fp64)
	}
	if err != nil {
		return fmt.Errorf("output %q: %w", t.GetName(), err)
	}
	return nil
}

// layout returns how many values a row has, and which of them is its score.
func (c *Config) layout(shape []int64, rows int) (width, index int, err error) {
	if len(shape) == 0 || len(shape) > 2 || shape[0] != int64(rows) {
		return 0, 0, fmt.Errorf("its shape is %v, for %d candidates", shape, rows)
	}
	if width = 1; len(shape) == 2 {
		width = int(shape[1])
	}
	if c.Index != nil {
		index = *c.Index
	}
	if index >= width || c.Index == nil && width > 1 {
		return 0, 0, fmt.Errorf("its shape is %v, so the index of the score must be set, and below %d", shape, width)
	}
	return width, index, nil
}

func pick[T float](scores []float64, elements []T, bytes []byte, width, index int) error {
	if len(bytes) > 0 {
		elements = make([]T, len(bytes)/binary.Size(T(0)))
		if n, err := binary.Decode(bytes, binary.LittleEndian, elements); err != nil || n != len(bytes) {
			return fmt.Errorf("its %d bytes are not a whole number of elements", len(bytes))
		}
	}
	if len(elements)%width != 0 || len(elements)/width != len(scores) {
		return fmt.Errorf("it has %d elements, not %d rows of %d", len(elements), len(scores), width)
	}
	for row := range scores {
		if scores[row] = float64(elements[row*width+index]); math.IsInf(scores[row], 0) {
			return fmt.Errorf("it holds a score of %v", scores[row])
		}
	}
	return nil
}
