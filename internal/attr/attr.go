// Package attr holds the rules for the names and values of attributes and features.
// Files, JSON, gRPC, Kafka, Go callers and models all go by them, so that a value
// means the same however it came. The Flink job's Attributes.java and Kind.java
// repeat them, and ingest/flink/testdata holds the cases on which both must agree.
//
// A value is stored as text, and gets its type when it is read.
package attr

import (
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/internal/wire"
)

// Encode returns the row that holds the values that are not empty.
func Encode(values map[string]string) []byte {
	row := []byte{wire.Version}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if text := values[name]; text != "" {
			row = wire.AppendString(wire.AppendString(row, name), text)
		}
	}
	return row
}

// Scan passes each attribute of a row to visit, as parts of the row.
func Scan(row []byte, visit func(name, text []byte)) error {
	r := wire.Open(row)
	for r.More() {
		if name, text := r.Bytes(), r.Bytes(); r.Err() == nil {
			visit(name, text)
		}
	}
	return r.Err()
}
