package replay

import (
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Source says what one source of the feed brought to the requests. The items that an excluder
// named do not count.
type Source struct {
	// Name is the name of the stage.
	Name string `json:"name"`
	// Candidates is the mean number of items that it offered.
	Candidates float64 `json:"candidates"`
	// Recall is the mean share of the relevant items that it offered.
	Recall float64 `json:"recall"`
	// Alone is the mean share of the relevant items that it offered and no other source did.
	Alone float64 `json:"recall_alone"`
}

// An inspection looks at how the feed's pages were made.
type inspection struct {
	requests int
	sources  map[string]*Source // with sums in place of means
	offered  float64            // the sum of the recall of all sources together
	filled   map[string]bool    // by column, whether any candidate has had a value
}

func newInspection() *inspection {
	return &inspection{sources: map[string]*Source{}, filled: map[string]bool{}}
}

// add takes a page that was made at [pipeline.DetailAll].
func (n *inspection) add(v *visit, page *pipeline.Page) {
	n.requests++
	n.addSources(v, page.Trace)
	// A column that is fetched after the last scorer has values only for the page.
	for _, column := range slices.Concat(page.Candidates.Columns, page.Columns) {
		filled := n.filled[column.Name]
		for row := 0; !filled && row < column.Len(); row++ {
			filled = !column.IsMissing(row)
		}
		n.filled[column.Name] = filled
	}
}

func (n *inspection) addSources(v *visit, trace []pipeline.Span) {
	lastRound, excluded := map[string]pipeline.Span{}, idSet{}
	for _, span := range trace {
		if span.Kind == pipeline.KindSource {
			lastRound[span.Stage] = span
		}
		if span.Kind == pipeline.KindExcluder {
			for _, id := range span.IDs {
				if v.grades[id] > 0 {
					excluded[id] = true
				}
			}
		}
	}
	offeredBy := map[pipeline.ID][]string{} // for the relevant items
	for name, span := range lastRound {
		for _, id := range span.IDs {
			if v.grades[id] > 0 && !excluded[id] && !slices.Contains(offeredBy[id], name) {
				offeredBy[id] = append(offeredBy[id], name)
			}
		}
		if n.sources[name] == nil {
			n.sources[name] = &Source{Name: name}
		}
		n.sources[name].Candidates += float64(span.Out)
	}
	share := 1 / float64(len(v.grades))
	for _, names := range offeredBy {
		n.offered += share
		for _, name := range names {
			n.sources[name].Recall += share
		}
		if len(names) == 1 {
			n.sources[names[0]].Alone += share
		}
	}
}

func (n *inspection) report(r *Result) {
	requests := float64(n.requests)
	r.SourcesRecall = n.offered / requests
	for _, name := range slices.Sorted(maps.Keys(n.sources)) {
		sum := n.sources[name]
		r.Sources = append(r.Sources, Source{name, sum.Candidates / requests, sum.Recall / requests, sum.Alone / requests})
	}
	for _, name := range slices.Sorted(maps.Keys(n.filled)) {
		if !n.filled[name] {
			r.MissingColumns = append(r.MissingColumns, name)
		}
	}
}
