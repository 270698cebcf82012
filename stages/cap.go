package stages

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// A CapConfig says what a [Cap] limits.
type CapConfig struct {
	// By is the item attribute, such as an author, whose items count together. Items that lack
	// it are not limited. If By is empty, each item counts by itself.
	By string
	// Source, if it is set, applies the cap only to the candidates that this source offered.
	Source string
	// Max is how many a user may be sent in any period of the length Within.
	Max    int
	Within time.Duration
	// Repeat lets Source offer items that the user has seen, so that only the cap limits them.
	Repeat bool
}

// Cap limits how often a user is sent something across pages, such as an author three times a
// day. It counts the sent history, so the pages of every feed on that history count, concurrent
// ones too. An item counts by its present attribute, and so not at all once it is deleted.
//
// It needs a [DropSeen] and a [MarkSent] on the same history. It keeps the best candidates that
// there is room for, so it belongs after the scorers and before [Top] or [Arrange]. Max and
// Within are the defaults of the parameters cap.NAME.max and cap.NAME.within, where NAME is
// By, Source, SOURCE_BY or, with neither, item.
func Cap(history dedupclient.History, features Features, config CapConfig) pipeline.Selector {
	name := cmp.Or(strings.Trim(config.Source+"_"+config.By, "_"), "item")
	c := &frequencyCap{
		history: history, userHistory: userHistoryKey(history), source: config.Source,
		max: experiment.Int("cap."+name+".max", config.Max).Between(1, dedupclient.MaxItems).
			About("how often a user may be sent the same " + cmp.Or(config.By, "item")),
		within: experiment.Duration("cap."+name+".within", config.Within).Between(time.Second, retention(history, dedupclient.Sent)).
			About("the period of the cap"),
	}
	c.spec = pipeline.Spec{Name: "cap_" + name, Reads: keys(c.userHistory), Params: params(c.max, c.within), FollowsSharedSet: true}
	if config.By != "" {
		c.groups, c.spec.Err = newGrouping(features, config.By)
	}
	if config.Source != "" {
		c.spec.Reads = append(c.spec.Reads, pipeline.SourceScore(config.Source))
	}
	if config.Repeat {
		c.spec.LimitsRepeatsOf = config.Source
	}
	if config.Repeat && config.Source == "" {
		c.spec.Err = errors.New("a cap that allows repeats needs the source that may repeat")
	}
	return c
}

type frequencyCap struct {
	spec        pipeline.Spec
	history     dedupclient.History
	userHistory pipeline.Value[*userHistory]
	groups      grouping // zero if each item counts by itself
	source      string
	max         experiment.Param[int]
	within      experiment.Param[time.Duration]
}

func (c *frequencyCap) Spec() pipeline.Spec { return c.spec }

func (c *frequencyCap) Select(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int) ([]int, error) {
	sent, err := c.sentGroups(ctx, req)
	if err != nil {
		return nil, err
	}
	var (
		limitedRows []int
		limitedIDs  []pipeline.ID
	)
	for row, id := range b.IDs() {
		if c.source == "" || b.From(row, c.source) {
			limitedRows, limitedIDs = append(limitedRows, row), append(limitedIDs, id)
		}
	}
	groups, err := c.groupsOf(ctx, req, limitedIDs)
	if err != nil {
		return nil, err
	}

	// Each group gets a number, by which its counts are kept.
	var numbers idset.Index[pipeline.ID]
	numbers.Reset(len(sent) + len(groups))
	counts := make([]struct{ sent, kept int }, len(sent)+len(groups))
	for _, group := range sent {
		n, _ := numbers.Number(group)
		counts[n].sent++
	}
	const dropped = -1
	limit := c.max.Get(req)
	followed, _ := b.Followed()
	for i, row := range limitedRows {
		n, _ := numbers.Number(groups[i])
		switch count := &counts[n]; {
		case groups[i] == noGroup:
			// A repeat that no group limits would come back for ever.
			if c.isRepeat(req, limitedIDs[i]) {
				b.RuleOut(row)
				rows[row] = dropped
			}
		case count.sent >= limit:
			b.RuleOut(row)
			rows[row] = dropped
		case count.sent+count.kept >= limit:
			rows[row] = dropped
		default:
			count.kept++
		}
		if row == followed && rows[row] == dropped {
			c.explain(req, groups[i], counts[n].sent, counts[n].kept)
		}
	}
	return slices.DeleteFunc(rows, func(row int) bool { return row == dropped }), nil
}

// explain says why the cap dropped the followed item, given the counts of its group.
func (c *frequencyCap) explain(req *pipeline.Request, group pipeline.ID, sent, kept int) {
	same := cmp.Or(c.groups.attribute, "item")
	if group == noGroup {
		req.Note("It was seen before, and has no %s by which to limit its repeats.", same)
		return
	}
	req.Note("The same %s has %d sent in the last %s, and %d among better candidates; %s is %d.",
		same, sent, experiment.Format(c.within.Get(req)), kept, c.max.Name(), c.max.Get(req))
}

// isRepeat reports whether a candidate was seen, and is offered only because this cap allows it.
func (c *frequencyCap) isRepeat(req *pipeline.Request, id pipeline.ID) bool {
	h, ok := c.userHistory.Get(req)
	return ok && c.spec.LimitsRepeatsOf != "" && h.seen.Contains(id)
}

func (c *frequencyCap) groupsOf(ctx context.Context, req *pipeline.Request, ids []pipeline.ID) ([]pipeline.ID, error) {
	if c.groups.attribute == "" || len(ids) == 0 {
		return ids, nil
	}
	return c.groups.of(ctx, ids, req.Now)
}

// A pageKey identifies one of a user's sent rows.
type pageKey struct {
	millis int64
	items  uint64
}

func pageKeyOf(row dedupclient.Row) pageKey {
	return pageKey{row.Time.UnixMilli(), xxhash.Sum64(row.Items)}
}

// sentInPeriod is what the store says of a cap's period.
type sentInPeriod struct {
	groups []pipeline.ID
	pages  map[pageKey]bool
}

// sentGroups returns the group of each item that was sent within the period, once for each time.
func (c *frequencyCap) sentGroups(ctx context.Context, req *pipeline.Request) ([]pipeline.ID, error) {
	h, ok := c.userHistory.Get(req)
	if !ok { // DropSeen is off, so concurrent requests are not known.
		stored, err := c.readPeriod(ctx, req)
		return stored.groups, err
	}
	recent := slices.Concat(h.seen.Rows(dedupclient.Sent), h.sentMeanwhile())
	stored, err := oncePerRequest(h, c, func() (sentInPeriod, error) { return c.readPeriod(ctx, req) })
	if err != nil {
		return nil, err
	}
	// The pages of concurrent requests may or may not have reached the store before it was read.
	start, counted := req.Now.Add(-c.within.Get(req)), map[pageKey]bool{}
	unstored, err := itemsIn(slices.DeleteFunc(recent, func(row dedupclient.Row) bool {
		key := pageKeyOf(row)
		if row.Time.Before(start) || stored.pages[key] || counted[key] {
			return true
		}
		counted[key] = true
		return false
	}))
	if err != nil {
		return nil, err
	}
	groups, err := c.groupsOf(ctx, req, unstored)
	return append(slices.Clip(stored.groups), groups...), err
}

func (c *frequencyCap) readPeriod(ctx context.Context, req *pipeline.Request) (period sentInPeriod, err error) {
	window := dedupclient.Window{MaxItems: dedupclient.MaxItems, MaxAge: c.within.Get(req)}
	seen, err := c.history.Read(ctx, dedupclient.Query{User: req.User, Now: req.Now, Sent: window})
	if err != nil {
		return period, err
	}
	defer seen.Release()
	pipeline.CountRows(ctx, seen.RowsRead())

	// A read that was shared with other requests can reach further back than this one asked.
	start := req.Now.Add(-window.MaxAge)
	var ids []pipeline.ID
	period.pages = map[pageKey]bool{}
	for _, row := range seen.Rows(dedupclient.Sent) {
		if row.Time.Before(start) {
			break
		}
		if ids, err = dedupclient.Decode(ids, row.Items); err != nil {
			return period, err
		}
		period.pages[pageKeyOf(row)] = true
	}
	period.groups, err = c.groupsOf(ctx, req, ids)
	return period, err
}
