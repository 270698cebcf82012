package files

import (
	"reflect"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/ingest"
)

var positions = Columns{User: "1", Item: "2", Value: "3", Time: "4"}

func TestEventsWithNoHeader(t *testing.T) {
	want := []ingest.Event{
		{User: "11", Item: "501", Action: "rate", Time: moment, Value: 3, HasValue: true},
		{User: "12", Item: "502", Action: "rate", Time: moment, Value: 4.5, HasValue: true},
	}
	const rows = "11_501_3_1700527725\n12_502_4.5_1700527725\n"
	for sep, given := range map[string]string{"\t": "", "::": "", ",": "", ";": "", " ": "", "~~": "~~"} {
		text := strings.ReplaceAll(rows, "_", sep)
		for _, config := range []Config{{Columns: positions}, {Header: []string{"user", "item", "value", "time"}}} {
			config.Action, config.Separator = "rate", given
			if got, err := collect(Events(strings.NewReader(text), config)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q, %+v: got %+v, %v", text, config, got, err)
			}
		}
	}
	numbered := "0,1,2,3\n" + strings.ReplaceAll(rows, "_", ",")
	got, err := collect(Events(strings.NewReader(numbered), Config{Action: "rate", Columns: Columns{User: "0", Item: "1", Value: "2", Time: "3"}}))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("under the header of pandas: got %+v, %v", got, err)
	}
}

func TestMissingHeaderIsNamed(t *testing.T) {
	for _, c := range []struct {
		text    string
		columns Columns
		want    string
	}{
		{"11\t501\t3\t881250000\n", Columns{}, "the file has no header"},
		{"11::501::3::881250000\n", Columns{}, "--columns user=1,item=2"},
		{"11\t501\t3\t881250000\n", Columns{User: "11", Item: "501", Time: "881250000"}, "the file has no header"},
		{"ann,x,2023-11-21\nbob,y,2023-11-22\n", Columns{User: "ann", Item: "x", Time: "2023-11-21"}, "the file has no header"},
		{"who,what,stars,when\n11,501,3,881250000\n", positions, "looks like a header"},
		{"who,what,stars,when\nann,501,3,881250000\n", positions, "If this row is a header"},
		{"11,501,3\n", positions, `no column "4"`},
	} {
		got, err := collect(Events(strings.NewReader(c.text), Config{Action: "rate", Columns: c.columns}))
		if wantError(t, c.text, err, c.want); len(got) > 0 {
			t.Errorf("%q: got %+v", c.text, got)
		}
	}
}

func TestItemsWithNoHeader(t *testing.T) {
	const text = "1::\"Heat\", again::x::Crime|Drama|Noir|War\n"
	got, err := collect(Items(strings.NewReader(text), Config{Columns: positions, Header: []string{"item", "title", "", "genres"}}))
	want := []ingest.Item{{ID: "1", Attributes: map[string]string{"title": `"Heat", again`, "genres": "Crime|Drama|Noir|War"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err = collect(Items(strings.NewReader("1::Heat\n2::Up\n"), Config{}))
	wantError(t, "no names", err, "--items-header")
	_, err = collect(Items(strings.NewReader("1,a|b\n"), Config{Header: []string{"item", "genres"}}))
	wantError(t, "two separators", err, "--separator")
}
