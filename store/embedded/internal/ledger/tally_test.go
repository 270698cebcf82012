package ledger

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

// When meetings are folded depends on checkpoints and crashes, so it must make no difference.
func TestATallyDoesNotDependOnWhenItIsFolded(t *testing.T) {
	t.Run("counting", func(t *testing.T) { testFolding(t, false) })
	t.Run("fading", func(t *testing.T) { testFolding(t, true) })
}

func testFolding(t *testing.T, fades bool) {
	const items = 100_000
	rng, w := rand.New(rand.NewPCG(1, 2)), borrowTallier(&sync.Pool{}, items)
	meetings := make([]uint32, 20_000)
	for i := range meetings {
		meetings[i] = uint32(rng.IntN(1+rng.IntN(1000)) * 99)
		if fades && i%10 == 0 { // The ticks pass through several eras, and often go back.
			meetings[i] = tickBit | uint32(1+i/10+rng.IntN(100))
		}
	}
	var atOnce, inSteps tally
	w.count(&atOnce, meetings)

	var stored []byte
	for len(meetings) > 0 {
		n := min(2+rng.IntN(300), len(meetings))
		stored, meetings = appendMeetings(stored, meetings[:n]), meetings[n:]
		if err := w.decode(&inSteps, stored); err != nil {
			t.Fatal(err)
		}
		if rng.IntN(2) == 0 {
			stored = inSteps.encode(nil)
		}
	}
	if !slices.Equal(inSteps.encode(nil), atOnce.encode(nil)) || len(atOnce.slots) != similarLength || !slices.IsSorted(atOnce.slots) {
		t.Errorf("in steps the tally is\n%x\nand at once\n%x", inSteps.slots, atOnce.slots)
	}
}
