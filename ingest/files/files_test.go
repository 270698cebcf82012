package files

import (
	"fmt"
	"iter"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest"
)

func collect[T any](seq iter.Seq2[T, error]) (all []T, err error) {
	for v, err := range seq {
		if err != nil {
			return all, err
		}
		all = append(all, v)
	}
	return all, nil
}

func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q: got %v, want %q", input, err, want)
	}
}

var moment = time.Date(2023, 11, 21, 0, 48, 45, 0, time.UTC)

func TestEvents(t *testing.T) {
	want := []ingest.Event{
		{User: "1", Item: "0042", Action: "Like", Time: moment, Value: 4.5, HasValue: true},
		{User: "2", Item: "123456789012345678", Action: "view", Time: moment},
	}
	for _, text := range []string{
		"user,id,action,time,stars\n1,0042,Like,1700527725,4.5\n2,123456789012345678,,1700527725000,NA\n",
		"Exported;today\n\nTime;User;ID;Action;Stars;\n21.11.2023 00:48:45;1;0042; Like ;4,5;\n2023-11-21T00:48:45Z;2;123456789012345678;view;;\n",
		`{"user":1,"id":"0042","action":"Like","time":1700527725,"stars":4.5}` + "\n" + `{"user":2,"id":123456789012345678,"time":"2023-11-21 00:48:45"}`,
	} {
		got, err := collect(Events(strings.NewReader(text), Config{Action: "view", Columns: Columns{Item: "id", Value: "stars"}}))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestBadEvents(t *testing.T) {
	const header = "user,item,action,time,v\n"
	for text, want := range map[string]string{
		"userId,item,action,time,v\n":                        `e.csv, line 1: no column "user"; the columns are "userId", "item", "action", "time", "v"; name the right one with --columns user=COLUMN`,
		"user,item,time,v\n":                                 "--action NAME",
		"user,item,action,time\n":                            `no column "v"`,
		header + "NA,2,a,1700527725,":                        `line 2, column "user": user is missing`,
		header + "1,1.23E+17,a,1700527725,":                  `line 2, column "item": the id "1.23E+17"`,
		header + "1,2,,1700527725,":                          "action is missing",
		header + "1,2,a,,":                                   `column "time": time is missing`,
		header + "1,2,a,0001-01-01 00:00:00,":                "stand-in",
		header + "1,2,a,1700527725,NaN":                      "not a finite number",
		header + "1,2,a,1700527725,1e19":                     "line 2: value 1e+19 is beyond the limit",
		header + "1,2,a,1700527725,-Inf":                     "not a finite number",
		`{"user":1,"item":2,"action":"a","time":1700527725}`: `no column "v" in any row`,
	} {
		_, err := collect(Events(strings.NewReader(text), Config{Name: "e.csv", Columns: Columns{Value: "v"}}))
		wantError(t, text, err, want)
	}
}

func TestItems(t *testing.T) {
	config := Config{Columns: Columns{Item: "sku"}, Numbers: []string{"unitPrice"}, Integers: []string{"year"}}
	want := []ingest.Item{
		{ID: "07", Published: moment, Attributes: map[string]string{"title": "Café", "unitPrice": "1234.5", "year": "1995"}},
		{ID: "8", Attributes: map[string]string{}},
	}
	for _, text := range []string{
		";SKU;Title;UnitPrice;Year;Published\n1;07;Cafe\u0301;1.234,5;1995.0;1700527725\n2;8;NA;;NaN;\n",
		`{"id":"07","title":"Café","unitprice":1.2345e3,"year":1995,"published":1700527725}` + "\n" + `{"id":8,"year":null}`,
	} {
		if got, err := collect(Items(strings.NewReader(text), config)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"sku,year\n1,1995.5":       `line 2, column "year": "1995.5" is not a whole number`,
		"sku,unitPrice\n1,$3":      `"$3" is not a number`,
		"sku,tag,Tag\n1,a,b":       "more than one column",
		"code,kind\nx,item\ny,box": `no column "sku"; the columns are "code", "kind"`,
	} {
		_, err := collect(Items(strings.NewReader(text), config))
		wantError(t, text, err, want)
	}
}

func TestUsers(t *testing.T) {
	got, err := collect(Users(strings.NewReader("id,homeCountry,role\nu1,\"NA\",user\n"), Config{Labels: []string{"homeCountry"}}))
	want := []ingest.User{{ID: "u1", Attributes: map[string]string{"homeCountry": "NA", "role": "user"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadColumns(t *testing.T) {
	for text, want := range map[string]string{"user": "FIELD=COLUMN", "usr=a": `unknown field "usr"`, "user=a,User=b": "twice"} {
		_, err := ParseColumns(text)
		wantError(t, text, err, want)
	}
}

func TestTimes(t *testing.T) {
	for want, texts := range map[time.Time][]string{
		moment: {
			"1700527725", "1700527725000", "1700527725000000", "1700527725000000000", "1700527725.0", "1.700527725e9",
			"2023-11-21T06:18:45+05:30", "2023-11-21T01:48:45+0100", "2023-11-21t00:48:45", "2023-11-21 00:48:45+00",
			"2023-11-21 00:48:45 UTC", "2023-11-20 19:48:45 -0500 EST", "2023/11/21 0:48:45", "21/11/2023 00:48:45",
			"11/21/2023 12:48:45 AM", "Tue, 21 Nov 2023 00:48:45 GMT", "November 21, 2023 00:48:45", "20231121T004845Z",
			"2023-11-20 21:48:45 -0300 -03", "2023-11-21 06:33:45 +0545 +0545", "2023-11-21 01:48:45 +0100 (CET)",
			"Tue Nov 21 2023 01:48:45 GMT+0100 (Central European Standard Time)", "2023-11-21T01:48:45+01:00[Europe/Paris]",
			"2023-11-20 19:48:45-05:00 America/New_York", "2023-11-20 19:48:45 -05:00 ET", "2023-11-21T00:48:45Z[UTC]",
			"2023-11-21 00:48:45 +0000 UTC m=+0.001", "2023-11-21 6:18:45 AM GMT+5:30", "2023-11-21 00:48:45+00:00",
			"Tue Nov 21 00:48:45 +0000 2023", "Tue Nov 21 00:48:45 UTC 2023", "2023-11-20 16:48:45 -0800 Pacific Standard Time",
		},
		moment.Add(250 * time.Millisecond): {"1700527725.25", "1700527725,25", "1700527725250", "2023-11-21 00:48:45.250"},
		moment.Truncate(24 * time.Hour):    {"2023-11-21", "21-Nov-2023", "21.11.2023", "2023-11-21 00:00"},
	} {
		for _, text := range texts {
			if got, err := parseTime(text); err != nil || !got.Equal(want) {
				t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
			}
		}
	}
	for want, texts := range map[string][]string{
		"is ambiguous":  {"01/02/2024", "20231121", "202311210048", "20231121004845", "45251.03", "0"},
		"rounded":       {"1.70053E+12"},
		"is not a time": {"2023-02-30", "21/11/23", "2023-11-21 00:48:45 CST", "-5", "soon", "2023-11-21 00:48:45 +0100 +02", "2023-11-21 1:48:45 +0100 PM", "2023-11-21 00:48:45 ZULU+1"},
	} {
		for _, text := range texts {
			_, err := parseTime(text)
			wantError(t, text, err, want)
		}
	}
}

func ExampleEvents() {
	columns, err := ParseColumns("user=userId, item=movieId, value=rating")
	if err != nil {
		panic(err)
	}
	file := strings.NewReader("userId,movieId,rating,time\n7,318,4.5,1700527725\n7,50,good,1700527726\n")
	for e, err := range Events(file, Config{Name: "ratings.csv", Columns: columns, Action: "rate"}) {
		if err != nil {
			fmt.Println(err)
			break
		}
		fmt.Println(e.User, e.Action, e.Item, e.Value, e.Time)
	}
	// Output:
	// 7 rate 318 4.5 2023-11-21 00:48:45 +0000 UTC
	// ratings.csv, line 3, column "rating": "good" is not a number
}
