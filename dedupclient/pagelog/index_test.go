package pagelog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestIndexForgetsTheOldestRequests(t *testing.T) {
	var x requestIndex
	const requests = 20_000 // of 1 KB each, which is more than fits
	user := func(i int) string { return fmt.Sprint(strings.Repeat("u", 1000), i) }
	for i := range requests {
		x.add(fmt.Sprint(i), user(i))
	}
	for i, remembered := range map[int]bool{0: false, 3000: false, 5000: true, requests - 1: true} {
		if got := x.users(fmt.Sprint(i), 5); slices.Equal(got, []string{user(i)}) != remembered {
			t.Errorf("request %d has %d users; remembered should be %v", i, len(got), remembered)
		}
	}
}
