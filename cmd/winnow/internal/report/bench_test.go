package report

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// BenchmarkBuild has 10,000 generated users, and a like on each page of 20 items.
// Its live-MB is the heap once the log has been read, which should not grow with the log.
func BenchmarkBuild(b *testing.B) {
	const users = 10_000
	for _, requests := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("requests=", requests), func(b *testing.B) {
			var heap runtime.MemStats
			records := func(yield func(*exposure.Record, error) bool) {
				items := make([]exposure.Item, 20)
				for i := range requests {
					for j := range items {
						items[j].ID = fmt.Sprint(i + j)
					}
					arms := []exposure.Arm{armOf([]string{"control", "week"}[i%2], 0.5)}
					if !yield(&exposure.Record{RequestID: fmt.Sprint(i), Time: minute(i / 100), User: fmt.Sprint(i % users), Arms: arms, Items: items}, nil) {
						return
					}
				}
			}
			events := func(yield func(ingest.Event, error) bool) {
				for i := range requests {
					if !yield(ingest.Event{Time: minute(i / 100), User: fmt.Sprint(i % users), Item: fmt.Sprint(i), Action: "like"}, nil) {
						return
					}
				}
				runtime.GC()
				runtime.ReadMemStats(&heap)
			}
			for b.Loop() {
				if _, err := Build(b.Context(), Input{Records: records, Events: events}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(heap.HeapAlloc)/1e6, "live-MB")
		})
	}
}
