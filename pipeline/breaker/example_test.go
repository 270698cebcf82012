package breaker_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/winnowfeed/winnow/pipeline/breaker"
)

func Example() {
	circuit := breaker.New("ads") // One breaker serves every request to the backend.

	err := circuit.Do(context.Background(), func(context.Context) error {
		return errors.New("connection refused")
	})
	fmt.Println(err)
	fmt.Println("after one failure the breaker is", circuit.State())
	// Output:
	// connection refused
	// after one failure the breaker is closed
}
