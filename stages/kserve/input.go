package kserve

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
	pb "github.com/winnowfeed/winnow/proto/winnow/inference/v2"
)

// maxDimension bounds the memory that a mistyped dimension can ask for.
const maxDimension = 1 << 16

// A Tensor is an input of the model that holds a vector or a label for each candidate.
type Tensor struct {
	// Name is the model's name for the input. The default is that of From.
	Name string
	// From is one of these:
	//
	//   - A column of vectors, sent as FP32 of shape [candidates, Dimension]. A missing one is all NaN.
	//   - A vector of the request, which is a [pipeline.Value], sent likewise in every row.
	//   - A column of labels, sent as BYTES of shape [candidates, 1]. A missing one is empty.
	From pipeline.Key
	// Dimension is the length of a vector. One of another length fails the batch.
	Dimension int
}

func (c *Config) checkTensors() error {
	names := map[string]bool{c.Input: len(c.Columns) > 0}
	for _, t := range c.Tensors {
		if t.From == nil {
			return errors.New("a tensor has no From")
		}
		_, isVector := t.From.(pipeline.Value[[]float32])
		isVector = isVector || t.From.Type() == pipeline.TypeVector
		switch {
		case names[t.Name]:
			return fmt.Errorf("two inputs are named %q", t.Name)
		case !isVector && t.From.Type() != pipeline.TypeLabel:
			return fmt.Errorf("%q is of type %s, but a tensor takes a vector or a label", t.From.Name(), t.From.Type())
		case isVector && (t.Dimension < 1 || t.Dimension > maxDimension):
			return fmt.Errorf("the tensor of the vector %q needs a dimension, from 1 to %d", t.From.Name(), maxDimension)
		case !isVector && t.Dimension != 0:
			return fmt.Errorf("%q is a label, which has no dimension", t.From.Name())
		}
		names[t.Name] = true
	}
	return nil
}

// inputs is what a batch has for each of a config's Columns and Tensors.
type inputs struct{ columns, tensors []*pipeline.Data }

func (c *Config) gather(req *pipeline.Request, b *pipeline.Batch) (in inputs, _ error) {
	for _, column := range c.Columns {
		in.columns = append(in.columns, b.Data(column))
	}
	for _, t := range c.Tensors {
		var data *pipeline.Data
		if value, ofRequest := t.From.(pipeline.Value[[]float32]); ofRequest {
			vector, _ := value.Get(req)
			data = &pipeline.Data{Type: pipeline.TypeVector, Vectors: slices.Repeat([][]float32{vector}, b.Len())}
		} else {
			data = b.Data(t.From)
		}
		for _, vector := range data.Vectors {
			if len(vector) != 0 && len(vector) != t.Dimension {
				return in, fmt.Errorf("a vector in %q has %d dimensions, and its tensor has %d", t.From.Name(), len(vector), t.Dimension)
			}
		}
		in.tensors = append(in.tensors, data)
	}
	return in, nil
}

// request asks for the scores of n rows, starting at from.
func (c *Config) request(in inputs, from, n int) *pb.ModelInferRequest {
	req := &pb.ModelInferRequest{ModelName: c.Model, ModelVersion: c.Version}
	if c.Output != "" {
		req.Outputs = []*pb.Tensor{{Name: c.Output}}
	}
	add := func(name, datatype string, width int, contents *pb.TensorContents) {
		input := &pb.Tensor{Name: name, Datatype: datatype, Shape: []int64{int64(n), int64(width)}}
		req.Inputs = append(req.Inputs, input)
		if c.Raw {
			req.RawInputContents = append(req.RawInputContents, raw(contents))
		} else {
			input.Contents = contents
		}
	}
	switch {
	case len(in.columns) == 0:
	case c.Datatype == fp32:
		add(c.Input, fp32, len(in.columns), &pb.TensorContents{Fp32Contents: byRow[float32](in.columns, from, n)})
	default:
		add(c.Input, fp64, len(in.columns), &pb.TensorContents{Fp64Contents: byRow[float64](in.columns, from, n)})
	}
	for i, t := range c.Tensors {
		if data := in.tensors[i]; data.Type == pipeline.TypeLabel {
			add(t.Name, "BYTES", 1, labelContents(data.Labels[from:from+n]))
		} else {
			add(t.Name, fp32, t.Dimension, vectorContents(data.Vectors[from:from+n], t.Dimension))
		}
	}
	return req
}

func byRow[T float](columns []*pipeline.Data, from, n int) []T {
	elements := make([]T, n*len(columns))
	for i, column := range columns {
		for row := range n {
			x := math.NaN()
			if column.Type == pipeline.TypeFloat {
				x = column.Floats[from+row]
			} else if whole := column.Ints[from+row]; whole != pipeline.MissingInt {
				x = float64(whole)
			}
			elements[row*len(columns)+i] = T(x)
		}
	}
	return elements
}

func labelContents(labels []string) *pb.TensorContents {
	elements := make([][]byte, len(labels))
	for i, label := range labels {
		elements[i] = []byte(label)
	}
	return &pb.TensorContents{BytesContents: elements}
}

func vectorContents(vectors [][]float32, dimension int) *pb.TensorContents {
	elements := make([]float32, 0, len(vectors)*dimension)
	missing := slices.Repeat([]float32{float32(math.NaN())}, dimension)
	for _, vector := range vectors {
		if len(vector) == 0 {
			vector = missing
		}
		elements = append(elements, vector...)
	}
	return &pb.TensorContents{Fp32Contents: elements}
}

// raw returns contents, which are of one type, in the protocol's raw form. There each element
// of BYTES follows its length.
func raw(contents *pb.TensorContents) []byte {
	bytes, _ := binary.Append(nil, binary.LittleEndian, contents.GetFp32Contents()) // Floats always encode.
	bytes, _ = binary.Append(bytes, binary.LittleEndian, contents.GetFp64Contents())
	for _, element := range contents.GetBytesContents() {
		bytes = append(binary.LittleEndian.AppendUint32(bytes, uint32(len(element))), element...)
	}
	return bytes
}
