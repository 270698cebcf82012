package featureclient_test

import (
	"errors"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestAStoreWithNoManifestReadsAsMissing(t *testing.T) {
	c := must(featureclient.New(newSpyStore(t), featureclient.DefaultSchema()))
	for _, name := range []string{"events_1d", "events_all"} {
		d := pipeline.Data{Name: name}
		check(c.Read(t.Context(), featureclient.Item, []pipeline.ID{7}, now, &d))
		prints(t, d.Floats, "[NaN]")

		_, topErr := c.Top(t.Context(), name, now)
		for _, err := range []error{topErr, c.CheckBuilt(t.Context(), featureclient.Item, name, now)} {
			if !errors.Is(err, featureclient.ErrNotBuilt) {
				t.Errorf("%s: got %v, want an ErrNotBuilt", name, err)
			}
		}
	}
}
