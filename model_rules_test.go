package winnow_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

// modelCap is how many items of an author the feed "capped" allows.
const modelCap = 3

var modelLanguages = []string{"ta", "en", "en", "en", "en", "hi", "hi", "hi", "hi", "hi"}

// A model is what the catalogue should hold. Callers change it while others ask for pages, so
// each call is a period on a logical clock, and a change that overlaps a request may count or not.
type model struct {
	clock atomic.Int64

	mu    sync.Mutex
	items []*modelItem
	byID  map[string]*modelItem
	tally map[string]int // how often each case came up
}

// A period holds the ticks before and after a call.
type period struct{ began, ended int64 }

const never = math.MaxInt64

type modelItem struct {
	ingest.Item
	added, removed period
	unpublished    bool
}

func (i *modelItem) author() string { return i.Attributes["author"] }

// family is the same for an item and its reposts.
func (i *modelItem) family() string { return cmp.Or(i.Attributes["original"], i.ID) }

func (i *modelItem) maybeLive(during period) bool {
	return !i.unpublished && i.added.began < during.ended && i.removed.ended > during.began
}

func (i *modelItem) surelyLive(during period) bool {
	return !i.unpublished && i.added.ended < during.began && i.removed.began > during.ended
}

type modelUser struct {
	id              string
	seen            map[*modelItem]string // how, for the message of a failure
	sent            []*modelItem          // After a merge an item can be here twice.
	follows, blocks map[string]bool
	calls           []*call  // those that got a new page
	visitors        []string // the ids that were merged into this one
}

func newModelUser(id string) *modelUser {
	return &modelUser{id: id, seen: map[*modelItem]string{}, follows: map[string]bool{}, blocks: map[string]bool{}}
}

func (u *modelUser) absorb(visitor *modelUser) {
	u.visitors = append(append(u.visitors, visitor.id), visitor.visitors...)
	for item, how := range visitor.seen {
		u.seen[item] += how + " (as " + visitor.id + ") "
	}
	maps.Copy(u.follows, visitor.follows)
	maps.Copy(u.blocks, visitor.blocks)
	u.sent = append(u.sent, visitor.sent...)
}

// A call is a feed request and its answer.
type call struct {
	pipeline.Request
	period
	life int
	page *pipeline.Page
}

func (c *call) String() string {
	return fmt.Sprintf("%s to %s for %d gave %s %q, exhausted=%v, degraded=%q",
		c.ID, c.Feed, c.Limit, c.User, pipelinetest.IDs(c.page), c.page.Exhausted, c.page.Degraded)
}

func (m *model) tick() int64 { return m.clock.Add(1) }

func (m *model) count(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tally[name]++
}

// newItem makes up an item that is about to be put. Half have ids that are hashed.
func (m *model) newItem(dice *rand.Rand) *modelItem {
	m.mu.Lock()
	defer m.mu.Unlock()
	item := &modelItem{added: period{m.tick(), never}, removed: period{never, never}, unpublished: dice.IntN(20) == 0}
	item.ID = pick(dice, []string{"", "video-"}) + strconv.Itoa(len(m.items))
	item.Attributes = map[string]string{"lang": pick(dice, modelLanguages), "author": fmt.Sprint("author-", dice.IntN(modelAuthors))}
	if item.Published = time.Now().Add(-time.Hour); item.unpublished {
		item.Published = time.Now().Add(time.Hour)
	}
	if dice.IntN(4) == 0 && len(m.items) > 0 {
		item.Attributes["original"] = pick(dice, m.items).family()
	}
	m.items, m.byID[item.ID] = append(m.items, item), item
	return item
}

func (m *model) finishAdding(items []*modelItem) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, item := range items {
		item.added.ended = m.tick()
	}
}

func (m *model) anyItem(dice *rand.Rand) *modelItem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return pick(dice, m.items)
}

func (m *model) beginRemoving(dice *rand.Rand) *modelItem {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		if item := pick(dice, m.items); item.added.ended != never && item.removed.began == never {
			item.removed.began = m.tick()
			return item
		}
	}
}

func (m *model) finishRemoving(item *modelItem) {
	m.mu.Lock()
	defer m.mu.Unlock()
	item.removed.ended = min(item.removed.ended, m.tick())
}

// suits reports whether the feed's sources and filters allow the item.
func (c *call) suits(u *modelUser, item *modelItem) bool {
	switch {
	case u.blocks[item.author()]:
		return false
	case c.Feed == "filtered":
		return item.Attributes["lang"] == "ta"
	case c.Feed == "language":
		return item.Attributes["lang"] == c.Attributes["lang"]
	case c.Feed == "following":
		return u.follows[item.author()]
	}
	return true
}

// checkPages checks the new pages that one feed gave a user at the same time, and records them.
func (m *model) checkPages(u *modelUser, calls []*call) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range calls {
		for _, id := range pipelinetest.IDs(c.page) {
			item := m.byID[id]
			switch {
			case item == nil || !item.maybeLive(c.period):
				return fmt.Errorf("%s is unknown, unpublished, expired or deleted: %v", id, c)
			case u.seen[item] != "":
				return fmt.Errorf("%s is a repeat, after %s: %v", id, u.seen[item], c)
			case !c.suits(u, item):
				return fmt.Errorf("%s, whose removal took %v, is blocked or not for this feed during %v: %v", id, item.removed, c.period, c)
			}
			u.seen[item], u.sent = c.ID, append(u.sent, item)
		}
	}
	for _, c := range calls {
		if err := cmp.Or(m.checkCaps(u, c), m.checkLength(u, c)); err != nil {
			return fmt.Errorf("%w: %v", err, c)
		}
	}
	return nil
}

// checkCaps leaves out the items that have been removed, since those may have no attributes.
func (m *model) checkCaps(u *modelUser, c *call) error {
	if c.Feed != "capped" {
		return nil
	}
	byAuthor, byFamily := map[string]map[*modelItem]bool{}, map[string]int{}
	counts := func(item *modelItem) bool { return item.added.ended < c.began && item.removed.began == never }
	for _, item := range u.sent {
		if byAuthor[item.author()] == nil {
			byAuthor[item.author()] = map[*modelItem]bool{}
		}
		if counts(item) {
			byAuthor[item.author()][item] = true
		}
	}
	for item := range u.seen {
		if counts(item) {
			byFamily[item.family()]++
		}
	}
	for _, id := range pipelinetest.IDs(c.page) {
		switch item := m.byID[id]; {
		case !counts(item):
		case len(byAuthor[item.author()]) > modelCap:
			return fmt.Errorf("%s takes %s past the cap", id, item.author())
		case byFamily[item.family()] > 1:
			return fmt.Errorf("a relative of %s was seen", id)
		}
	}
	return nil
}

// checkLength wants a page to be full or exhausted, since nothing fails here. Only the selectors
// of the capped feed can pass items over, and the page must then say so.
func (m *model) checkLength(u *modelUser, c *call) error {
	page := c.page
	switch short := len(page.Items) < c.Limit; {
	case len(page.Items) == c.Limit && !page.Exhausted && page.Degraded == nil:
		m.tally[c.Feed+" full"]++
		return nil
	case short && c.Feed == "capped" && len(page.Items) > 0 && !page.Exhausted && slices.Equal(page.Degraded, []string{pipeline.ShortPage}):
		m.tally[c.Feed+" short"]++
	case short && page.Exhausted && page.Degraded == nil:
		m.tally[c.Feed+" exhausted"]++
	default:
		return fmt.Errorf("the page of %d is not marked as it should be", len(page.Items))
	}

	// Either way, no item may be left that the page could have had.
	byAuthor, families := map[string]int{}, map[string]bool{}
	if c.Feed == "capped" {
		for _, item := range u.sent {
			byAuthor[item.author()]++
		}
		for item := range u.seen {
			families[item.family()], families[item.ID] = true, true
		}
	}
	if !page.Exhausted {
		// An item can lose its place to a relative, for which the cap then has no room.
		for _, item := range m.items {
			families[item.Attributes["original"]] = true
		}
	}
	for _, item := range m.items {
		if item.surelyLive(c.period) && u.seen[item] == "" && c.suits(u, item) && byAuthor[item.author()] < modelCap && !families[item.family()] {
			return fmt.Errorf("the page is short, but %s is left", item.ID)
		}
	}
	return nil
}

// checkRetry wants the first page again, without the items that have been removed since.
func (m *model) checkRetry(first, again *call) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	got := pipelinetest.IDs(again.page)
	want := slices.DeleteFunc(pipelinetest.IDs(first.page), func(id string) bool {
		item := m.byID[id]
		return !item.maybeLive(again.period) || item.removed.began < again.ended && !slices.Contains(got, id)
	})
	page, lost := again.page, len(got) < len(first.page.Items)
	if lost {
		m.tally["retry that lost an item"]++
	}
	switch {
	case !page.Retried || !slices.Equal(got, want):
		return fmt.Errorf("the retry differs:\n%v\n%v", first, again)
	case page.Exhausted != first.page.Exhausted,
		!lost && !slices.Equal(page.Degraded, first.page.Degraded),
		lost && !page.Exhausted && len(page.Degraded) == 0:
		return fmt.Errorf("the retry is not marked as it should be:\n%v\n%v", first, again)
	}
	return nil
}
