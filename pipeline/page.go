package pipeline

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"time"
)

// A Page is the answer to a request.
type Page struct {
	RequestID string
	// Feed is the name of the pipeline that made the page.
	Feed  string
	Items []Item
	// Exhausted says that the page is short because nothing else is eligible for this
	// request. A page that is short for any other reason is degraded.
	Exhausted bool
	// Degraded names the stages that were skipped or did only part of their job,
	// and has [ReducedBudget] if the sources were cut. A short page that is not
	// exhausted, and has no such cause, has [ShortPage].
	Degraded []string
	// Retried says that the page was made for an earlier attempt at the request. No stage ran
	// this time, so it has no trace and no detail.
	Retried bool
	// Trace has a span for each call of a stage, in the order that they began.
	Trace []Span
	// Arms are those of the request.
	Arms []Arm
	// RowsRead is the request's cost to the stores; see [CountRows].
	RowsRead int
	// Columns holds every column, a row for each item, from [DetailColumns] on.
	Columns []Data
	// Candidates is the batch as the last scorer left it, at [DetailAll].
	Candidates *Table
	// Trail is the way of the item in [Request.Follow]: the sources that offered it, the
	// excluders that name it, and then each stage that it reached, in the last round.
	Trail []Sighting
	// Misses has a sighting for each source that did not offer that item, with its evidence.
	Misses []Sighting

	fields []Data // what the items' Fields point at
}

// ReducedBudget is in [Page.Degraded] when [Request.Budget] was under 1.
const ReducedBudget = "overload"

// ShortPage is in [Page.Degraded] when a page is short though eligible items may be left:
// there was no time to read further, a stored list ended, or a selector passed items over.
const ShortPage = "short_page"

// An Item is an entry of a page.
type Item struct {
	// ID is the item's id as it was sent.
	ID string
	// Score is NaN if no scorer gave one.
	Score float64
	// Sources names the sources that offered the item.
	Sources []string
	// Fields holds the columns that [Config.Fields] names. It is set after the effects,
	// which read columns from their batch.
	Fields Fields
}

// A Span records one call of a stage.
type Span struct {
	Stage string
	Kind  Kind
	// Start is the time from the start of the request.
	Start, Duration time.Duration
	// In and Out count candidates. For a source they are those that it
	// offered, and those that were not excluded.
	In, Out int
	// Err is why the stage was skipped or degraded.
	Err error
	// Off says that the stage's switch was off, or that it called [Candidates.SwitchedOff].
	Off bool
	// Unfinished, in [StageError.Trace], says that the request failed before it had the stage's result.
	Unfinished bool
	// IDs, at [DetailAll], is what a source offered, or what another stage dropped.
	IDs []ID
}

// items renders the table, with a fixed number of allocations.
func (r *run) items() ([]Item, error) {
	t := &r.table
	items := make([]Item, len(t.ids))
	credits := 0
	for _, mask := range t.sources {
		credits += bits.OnesCount64(mask)
	}
	sources := make([]string, 0, credits)
	r.digits = r.digits[:0]
	ends := r.ints.slice(len(items))
	for i, id := range t.ids {
		first := len(sources)
		for mask := t.sources[i]; mask != 0; mask &= mask - 1 {
			sources = append(sources, r.sources[bits.TrailingZeros64(mask)].name)
		}
		items[i] = Item{Score: t.scores[i], Sources: slices.Clip(sources[first:])}
		if !id.Hashed() {
			r.digits = strconv.AppendUint(r.digits, uint64(id), 10)
		}
		ends[i] = len(r.digits)
	}
	digits, start := string(r.digits), 0
	for i, end := range ends {
		items[i].ID, start = digits[start:end], end
	}
	if !slices.ContainsFunc(t.ids, ID.Hashed) {
		return items, nil
	}
	r.page = items
	return items, r.runWave([]*step{r.naming})
}

// nameItems is the engine's own effect: it finds the text of hashed ids. It
// runs as a stage because a Namer may block, fail or panic like one.
func nameItems(ctx context.Context, req *Request, b *Batch, items []Item) error {
	for _, source := range req.task.run.sources {
		offered := req.task.run.offers[source.index]
		var (
			rows []int
			ids  []ID
		)
		for i, id := range b.ids {
			if items[i].ID != "" || b.sources[i]&source.bit == 0 {
				continue
			}
			if items[i].ID = offered.texts[id]; items[i].ID == "" {
				rows, ids = append(rows, i), append(ids, id)
			}
		}
		if len(ids) == 0 || offered.namer == nil {
			continue
		}
		texts, err := offered.namer.Names(ctx, ids)
		if err != nil {
			return err
		}
		for j, i := range rows {
			items[i].ID = texts[j]
		}
	}
	for i, item := range items {
		if item.ID == "" {
			return fmt.Errorf("source %s offered the hashed id %#x without its text; use AddText or NameWith", item.Sources[0], uint64(b.ids[i]))
		}
	}
	return nil
}

// report fills in what the page says of the stages.
func (r *run) report(page *Page) {
	page.Trace = make([]Span, r.tasks.used)
	for i, t := range r.tasks.taken() {
		page.Trace[i] = t.span
		if t.span.Err != nil && !slices.Contains(page.Degraded, t.span.Stage) {
			page.Degraded = append(page.Degraded, t.span.Stage)
		}
	}
	if r.req.staleCatalogue {
		page.Degraded = append(page.Degraded, CatalogueStage)
	}
	if r.req.Budget < 1 {
		page.Degraded = append(page.Degraded, ReducedBudget)
	}
	r.explainShortPage(page)
	page.Arms, page.RowsRead = r.req.Arms, int(r.rows.Load())
	r.addFields(page)
}
