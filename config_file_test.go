package winnow_test

import (
	"strings"
	"testing"

	"github.com/winnowfeed/winnow"
)

func TestASyntaxErrorNamesWhiteSpaceThatCannotBeSeen(t *testing.T) {
	for text, want := range map[string]string{
		"events:\n\tviewed: [view]\n":                        "line 2 is indented with a tab",
		"events:\n  retention:\u00a090d\n  viewed: [view]\n": "line 2 has a no-break space",
	} {
		if _, err := winnow.ParseConfig("feed.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
