package embedded_test

import (
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/store/embedded"
)

func TestAStoreWithNoWriterSweepsItsPages(t *testing.T) {
	store, err := embedded.Open("", embedded.InMemory(), embedded.SweepEvery(time.Millisecond))
	check(t, err)
	defer store.Close()
	now := time.Now()
	check(t, store.AppendHistory(t.Context(), []dedupclient.Row{
		dedupclient.NewLoggedRow("u", "old", now.Add(-2*time.Hour), []byte("old")), dedupclient.NewLoggedRow("u", "new", now, []byte("new")),
	}))
	var left string
	for giveUp := now.Add(time.Minute); left != "new" && time.Now().Before(giveUp); time.Sleep(time.Millisecond) {
		left = ""
		check(t, store.ScanHistory(t.Context(), "u", dedupclient.Logged, time.Unix(0, 0), 10, func(row dedupclient.Row) bool {
			left += string(row.Items)
			return true
		}))
	}
	if left != "new" {
		t.Errorf("the sweeps left %q", left)
	}
}
