//go:build linux

// Command measure times package ann on the files that compare.py wrote in a folder.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/internal/ann"
)

const dimension, k = 64, 200

func main() {
	var items []ann.Item
	for i, vector := range read[float32]("items", dimension) {
		items = append(items, ann.Item{ID: pipeline.ID(i), Vector: vector})
	}
	began := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)
	index, err := ann.Build(context.Background(), items, nil)
	if err != nil {
		log.Fatal(err)
	}
	took := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID) - began
	runtime.GC()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	fmt.Printf("winnow: built in %.1f s, %d MiB\n", took.Seconds(), memory.HeapAlloc>>20)

	runtime.LockOSThread()
	queries := read[float32]("queries", dimension)
	truth, filteredTruth := read[pipeline.ID]("truth", k), read[pipeline.ID]("filtered-truth", k)
	var passing []pipeline.ID
	for id := 0; id < index.Len(); id += 100 {
		passing = append(passing, pipeline.ID(id))
	}
	all := func(pipeline.ID) bool { return true }
	fmt.Println("  all:", measure(index, queries, truth, nil, all))
	fmt.Println("  1%, as a subset:", measure(index, queries, filteredTruth, new(index.Subset(passing)), all))
	fmt.Println("  1%, filtered afterward:", measure(index, queries, filteredTruth, nil, func(id pipeline.ID) bool { return id%100 == 0 }))
}

// measure takes the first k items that pass, for each query that has a truth.
func measure(index *ann.Index, queries [][]float32, truth [][]pipeline.ID, among *ann.Subset, passes func(pipeline.ID) bool) string {
	found := make([][]pipeline.ID, len(truth))
	fastest := time.Duration(math.MaxInt64)
	for range 5 {
		began := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
		for i := range found {
			found[i] = found[i][:0]
			for id := range index.Nearest(context.Background(), ann.Query{Vector: queries[i], Expected: k, Among: among}) {
				if !passes(id) {
					continue
				}
				if found[i] = append(found[i], id); len(found[i]) == k {
					break
				}
			}
		}
		fastest = min(fastest, cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)-began)
	}
	right := 0
	for i, ids := range found {
		for _, id := range ids {
			if slices.Contains(truth[i], id) {
				right++
			}
		}
	}
	return fmt.Sprintf("%d us at a recall of %.3f", fastest.Microseconds()/int64(len(truth)), float64(right)/float64(k*len(truth)))
}

func cpuTime(clock int32) time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(clock, &now); err != nil {
		log.Fatal(err)
	}
	return time.Duration(now.Nano())
}

// read returns the rows of a file of numbers.
func read[T float32 | pipeline.ID](name string, width int) [][]T {
	bytes, err := os.ReadFile(filepath.Join(os.Args[1], name))
	if err != nil {
		log.Fatal(err)
	}
	numbers := make([]T, len(bytes)/binary.Size(T(0)))
	if _, err := binary.Decode(bytes, binary.NativeEndian, numbers); err != nil {
		log.Fatal(err)
	}
	return slices.Collect(slices.Chunk(numbers, width))
}
