package featureclient_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestBadCountersAndRatesAreRefused(t *testing.T) {
	type (
		schema   = featureclient.Schema
		counters = []featureclient.Counter
		rates    = []featureclient.Rate
	)
	known := counters{{Name: "n"}, {Name: "top", Aggregate: featureclient.Max}}
	for want, s := range map[string]schema{
		"the aggregate must be":              {Counters: counters{{Name: "n", Aggregate: 9}}},
		"only counts and sums can be ranked": {Counters: counters{{Name: "n", Aggregate: featureclient.Mean, Ranked: true}}},
		"cannot take negative values":        {Counters: counters{{Name: "n", Aggregate: featureclient.Sum, Window: time.Hour, Ranked: true}}},
		"under the limit of 10s":             {Counters: counters{{Name: "n", HalfLife: -time.Hour}}},
		"both a window and a half-life":      {Counters: counters{{Name: "n", Window: time.Hour, HalfLife: time.Hour}}},
		"can have a half-life, not a max":    {Counters: counters{{Name: "n", Aggregate: featureclient.Max, HalfLife: time.Hour}}},
		"a min cannot be counted once":       {Counters: counters{{Name: "n", Aggregate: featureclient.Min, UndoneBy: []string{"unrate"}}}},
		"both counts and undoes":             {Counters: counters{{Name: "n", Actions: []string{"like"}, UndoneBy: []string{"Like"}}}},
		`unknown entity "item+user"`:         {Counters: counters{{Name: "n", Entity: "item+user"}}},
		`unknown entity "User"`:              {Counters: counters{{Name: "n", Entity: "User"}}},
		`"n" is not an attribute`:            {Counters: counters{{Name: "n"}, {Name: "m", Entity: "n"}}},
		"the attribute is a float": {
			Counters:   counters{{Name: "n", Entity: "user+price"}},
			Attributes: []featureclient.Attribute{{Name: "price", Type: pipeline.TypeFloat}},
		},
		`none called "m"`:          {Counters: known, Rates: rates{{Name: "r", Numerator: "n", Denominator: "m"}}},
		"must be a count or a sum": {Counters: known, Rates: rates{{Name: "r", Numerator: "top", Denominator: "n"}}},
		"the prior needs a weight": {Counters: known, Rates: rates{{Name: "r", Numerator: "n", Denominator: "n", Prior: 0.1}}},
		"declared twice":           {Counters: known, Rates: rates{{Name: "n", Numerator: "n", Denominator: "n"}}},
		"over the limit of 366d":   {Tiles: []time.Duration{time.Minute, 367 * 24 * time.Hour}},
	} {
		if err := s.Validate(); !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
