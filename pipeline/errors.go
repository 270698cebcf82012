package pipeline

import "errors"

// Stages and clients wrap these so that a server can choose a status code.
var (
	// ErrInvalid marks input that the caller must change before trying again.
	ErrInvalid = errors.New("invalid argument")
	// ErrOverloaded marks work refused for lack of capacity.
	ErrOverloaded = errors.New("overloaded")
	// ErrUnavailable marks a backend that cannot be reached.
	ErrUnavailable = errors.New("unavailable")
)

// A StageError is the failure of a required stage.
type StageError struct {
	Stage string
	Err   error
	// Trace, at [DetailAll], has the calls of stages up to the failure, as [Page.Trace] would.
	Trace []Span
}

// Error implements error.
func (e *StageError) Error() string { return "stage " + e.Stage + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *StageError) Unwrap() error { return e.Err }

// A PanicError is a panic in a stage, contained to the request that met it.
type PanicError struct {
	Value string // what was passed to panic
	Stack []byte
}

// Error implements error. It leaves out the stack, which belongs in a log.
func (e *PanicError) Error() string { return "panic: " + e.Value }
