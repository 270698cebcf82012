package winnow

import (
	"fmt"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/yamlfile"
)

func TestFamilies(t *testing.T) {
	for given, want := range map[string]string{
		"{name: a, kind: context, layout: hash, ttl: 1d, features: [{name: l, type: list}]}": "[{a 2  1 24h0m0s [{l list 0}]}]",
		"{name: a, features: [{name: v, type: vector, dimension: 3}]}":                       "[{a 0  0 0s [{v vector 3}]}]",
		"{name: a, layout: row}": `the layout is "row"`,
		"{name: a, kind: user}":  `the kind is "user"`,
	} {
		var f featuresSection
		var s featureclient.Schema
		node, err := yamlfile.Parse("test", []byte("families: ["+given+"]"))
		if err == nil {
			err = node.DecodeKnown(&f)
		}
		if err == nil {
			err = f.addFamilies(&s, func(yamlfile.Node) error { return s.Validate() })
		}
		if got := fmt.Sprint(s.Families, err); !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", given, got, want)
		}
	}
}
