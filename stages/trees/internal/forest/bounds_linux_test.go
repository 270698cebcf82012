package forest

import (
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"unsafe"
)

// fenced returns a page of memory between two that fault when touched.
func fenced(t *testing.T) []float64 {
	t.Helper()
	size := os.Getpagesize()
	pages, err := syscall.Mmap(-1, 0, 3*size, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(pages) })
	if err := syscall.Mprotect(pages[size:2*size], syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*float64)(unsafe.Pointer(&pages[size])), size/8)
}

func TestSumStaysInsideItsSlices(t *testing.T) {
	const rows = 300
	trees, columns := awkwardModel(rand.New(rand.NewPCG(3, 4)), []int{31, 64, 5}, rows)
	f, want := compile(t, len(columns), trees), referenceSum(trees, columns, rows)
	outPage, pages := fenced(t), make([][]float64, len(columns))
	for i := range pages {
		pages[i] = fenced(t)
	}
	for n := range rows {
		for _, at := range []int{0, len(outPage) - n} {
			placed, out := make([][]float64, len(columns)), outPage[at:at+n]
			for i := range placed {
				placed[i] = pages[i][at : at+n]
				copy(placed[i], columns[i])
			}
			if f.Sum(placed, out); !slices.Equal(out, want[:n]) {
				t.Fatalf("wrong sums for %d rows", n)
			}
		}
	}
}
