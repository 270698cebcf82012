package files

import (
	"slices"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestNumbersThatStayTextAreNamed(t *testing.T) {
	const items = "item;price;Tags;views;year;title\na;2,5;1,2;7;1990;10,000\nb;3;3,4;1,234.5;1991;Up\n"
	schema := featureclient.Schema{Attributes: []featureclient.Attribute{{Name: "tags", Type: pipeline.TypeList}}}
	data := must(Load(t.Context(), Inputs{Items: File{Reader: strings.NewReader(items)}, Schema: schema}))
	defer data.Close()
	if got := data.Items.NumbersAsText; !slices.Equal(got, []string{"price", "views"}) {
		t.Errorf("got %q, want price and views", got)
	}
}

func TestAnIDWithThousandsPointsIsRefusedBesideSemicolons(t *testing.T) {
	_, err := collect(Items(strings.NewReader("item;price\n999;2,5\n1.001;2,5\n"), Config{}))
	wantError(t, "a grouped id", err, `line 3, column "item": the id "1.001" looks like a number`)
	for text, want := range map[string]string{
		"item;price\n\"1.001\";2,5\n": "1.001", "item,price\n1.001,2.5\n": "1.001", "item;price\n192.168.100.200;2,5\n": "192.168.100.200",
	} {
		if items, err := collect(Items(strings.NewReader(text), Config{})); err != nil || items[0].ID != want {
			t.Errorf("%q gave %v, %v", text, items, err)
		}
	}
}
