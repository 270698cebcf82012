package pipeline

import (
	"fmt"
	"maps"
	"math"
	"testing"
)

func TestPageSurvivesEncoding(t *testing.T) {
	page := &Page{
		RequestID: "r1", Feed: "home", Exhausted: true, Degraded: []string{"similar"},
		Arms:  []Arm{{"ranker", "trees", 0.25, false, true}},
		Items: []Item{{ID: "7", Score: 0.5, Sources: []string{"a", "b"}}, {ID: "ü", Score: math.NaN(), Sources: []string{"b"}}},
		fields: []Data{
			{Name: "views", Type: TypeFloat, Floats: []float64{1.5, math.NaN()}},
			{Name: "year", Type: TypeInt, Ints: []int64{-3, MissingInt}},
			{Name: "title", Type: TypeLabel, Labels: []string{"Up", ""}},
			{Name: "tags", Type: TypeList, Lists: [][]ID{{4, IDOf("cats")}, nil}, Texts: map[ID]string{IDOf("cats"): "cats"}},
			{Name: "taste", Type: TypeVector, Vectors: [][]float32{{-1, 0.1}, {}}},
		},
	}
	for row := range page.Items {
		page.Items[row].Fields = Fields{&page.fields, row}
	}
	describe := func(p *Page) string {
		text := fmt.Appendln(nil, p.RequestID, p.Feed, p.Exhausted, p.Degraded, p.Arms)
		for _, item := range p.Items {
			text = fmt.Appendf(text, "%s %v %q %#v\n", item.ID, item.Score, item.Sources, maps.Collect(item.Fields.All()))
		}
		return string(text)
	}
	encoded, err := page.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var decoded Page
	if err := decoded.UnmarshalBinary(encoded); err != nil || describe(&decoded) != describe(page) {
		t.Errorf("got %v and\n%swant\n%s", err, describe(&decoded), describe(page))
	}
	for n := range encoded {
		if decoded.UnmarshalBinary(encoded[:n]) == nil {
			t.Errorf("the first %d of %d bytes were taken for a page", n, len(encoded))
		}
	}
}
