package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	maxRunnersUp = 5
	maxLabels    = 8
	labelTimeout = 2 * time.Second
	sourcePrefix = "source." // of a [pipeline.SourceScore]
)

type item struct {
	id pipeline.ID
	ID string `json:"id"`
	// Rank is its place on the page, and OtherRank that on the page compared. 0 is none.
	Rank      int    `json:"rank,omitempty"`
	OtherRank int    `json:"other_rank,omitempty"`
	Score     number `json:"score"`
	// Sources has the score that each gave, Features every other column, and Labels
	// the attributes in the feature store that are text.
	Sources  map[string]number `json:"sources,omitempty"`
	Features map[string]any    `json:"features,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// SourceTimes has the scores of those sources that score by time, as times.
	SourceTimes map[string]time.Time `json:"source_times,omitempty"`
}

// A number is null in JSON unless it is finite.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if f := float64(n); !math.IsNaN(f) && !math.IsInf(f, 0) {
		return json.Marshal(f)
	}
	return []byte("null"), nil
}

func items(page *pipeline.Page) []*item {
	all := make([]*item, len(page.Items))
	for i, it := range page.Items {
		all[i] = &item{id: pipeline.IDOf(it.ID), ID: it.ID, Rank: i + 1, Score: number(it.Score)}
		all[i].fill(it.Sources, page.Columns, i)
	}
	return all
}

// fill takes the item's sources and features from a row of columns.
func (it *item) fill(sources []string, columns []pipeline.Data, row int) {
	it.Sources, it.Features = map[string]number{}, map[string]any{}
	for _, source := range sources {
		it.Sources[source] = number(math.NaN())
	}
	for _, d := range columns {
		source, scores := strings.CutPrefix(d.Name, sourcePrefix)
		if !scores || d.Type != pipeline.TypeFloat {
			it.Features[d.Name] = cell(d, row)
		} else if _, offered := it.Sources[source]; offered {
			it.Sources[source] = number(d.Floats[row])
		}
	}
}

// cell returns nil for a missing value. Ids in a list are text, which JSON keeps exact.
func cell(d pipeline.Data, row int) any {
	switch {
	case d.Type == pipeline.TypeFloat && !math.IsNaN(d.Floats[row]):
		return number(d.Floats[row])
	case d.Type == pipeline.TypeInt && d.Ints[row] != pipeline.MissingInt:
		return d.Ints[row]
	case d.Type == pipeline.TypeLabel && d.Labels[row] != "":
		return d.Labels[row]
	case d.Type == pipeline.TypeList && d.Lists[row] != nil:
		return d.ListText(row)
	case d.Type == pipeline.TypeVector && d.Vectors[row] != nil:
		vector := make([]number, len(d.Vectors[row]))
		for i, x := range d.Vectors[row] {
			vector[i] = number(x)
		}
		return vector
	}
	return nil
}

// runnersUp returns the candidates with the best scores that are not on the page.
// Those with hashed ids have no ID yet.
func runnersUp(page *pipeline.Page) []*item {
	onPage := map[pipeline.ID]bool{}
	for _, it := range page.Items {
		onPage[pipeline.IDOf(it.ID)] = true
	}
	t := page.Candidates
	var rows []int
	for row, id := range t.IDs {
		if !onPage[id] && !math.IsNaN(t.Scores[row]) {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b int) int {
		return cmp.Or(cmp.Compare(t.Scores[b], t.Scores[a]), cmp.Compare(t.IDs[a], t.IDs[b]))
	})
	best := []*item{}
	for _, row := range rows[:min(len(rows), maxRunnersUp)] {
		it := &item{id: t.IDs[row], Score: number(t.Scores[row])}
		if !it.id.Hashed() {
			it.ID = strconv.FormatUint(uint64(it.id), 10)
		}
		best = append(best, it)
	}
	return best
}

// label gives items what the feature store knows them by.
func (h *handler) label(ctx context.Context, now time.Time, items []*item) error {
	if h.Features == nil || len(items) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, labelTimeout)
	defer cancel()
	ids := make([]pipeline.ID, len(items))
	for i, it := range items {
		ids[i] = it.id
	}
	texts, err := h.Features.Names(ctx, ids)
	if err != nil {
		return err
	}
	for i, it := range items {
		it.ID, it.Labels = cmp.Or(it.ID, texts[i]), map[string]string{}
	}
	names, err := h.Features.Labels(ctx, featureclient.Item)
	if err != nil || len(names) == 0 {
		return err
	}
	if i := slices.IndexFunc(names, isTitle); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	columns := make([]*pipeline.Data, min(len(names), maxLabels))
	for i := range columns {
		columns[i] = &pipeline.Data{Name: names[i], Type: pipeline.TypeLabel}
	}
	err = h.Features.Read(ctx, featureclient.Item, ids, now, columns...)
	for _, d := range columns {
		for i, text := range d.Labels {
			if text != "" {
				items[i].Labels[d.Name] = text
			}
		}
	}
	return err
}

func isTitle(label string) bool {
	return strings.EqualFold(label, "title") || strings.EqualFold(label, "name")
}
