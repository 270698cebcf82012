package server

import (
	"fmt"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// The limits that docs/reference/api.md states.
const (
	maxBodyBytes   = 8 << 20
	maxHeaderBytes = 64 << 10
	maxBatch       = 10_000  // events, items, users or ids in a call
	maxListItems   = 100_000 // higher, because a list cannot be sent in parts
	maxFeatures    = 256
	maxCells       = 500_000          // ids times features; as floats they fit a gRPC client's default 4 MiB
	maxAnswerBytes = 2 * maxBodyBytes // of features, whose labels, lists and vectors can be long

	maxCalls        = 4096             // under way at once
	smallBytes      = 16 << 10         // a body up to this is bounded by maxCalls alone
	maxHeldBytes    = 4 * maxBodyBytes // the larger bodies under way, together
	valueBytes      = 16               // the least that a value counts for, since decoded it takes far more than its text
	maxReads        = 32               // gRPC messages being read at once
	maxBatchReads   = 16               // and as many more in the lane for batches
	maxReadsPerConn = 4

	laneTimeout   = time.Second
	callTimeout   = 30 * time.Second // for a call that brings no deadline
	probeTimeout  = 2 * time.Second
	headerTimeout = 5 * time.Second
	readTimeout   = 30 * time.Second
	writeTimeout  = readTimeout + callTimeout + 30*time.Second
	idleTimeout   = 2 * time.Minute
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", pipeline.ErrInvalid, fmt.Sprintf(format, args...))
}

func checkCount(field string, n, limit int) error {
	if n > limit {
		return invalid("%s is over the limit of %d entries", field, limit)
	}
	return nil
}
