package ledger

import (
	"runtime"
	"sync"
)

// inParallel cuts the range from 0 to n into a stretch for each processor, and passes each to do
// on a goroutine of its own. A short range is not worth that, and is passed whole.
func inParallel(n int, do func(from, to int)) {
	const shortest = 4096
	parts := min(runtime.GOMAXPROCS(0), n/shortest)
	if parts < 2 {
		do(0, n)
		return
	}
	var all sync.WaitGroup
	for part := range parts {
		all.Go(func() { do(part*n/parts, (part+1)*n/parts) })
	}
	all.Wait()
}
