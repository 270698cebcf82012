package files

import (
	"cmp"
	"context"
	"io"
	"iter"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/pipeline"
)

// A File is one input of [Load], and how to read it. One with no Reader has no rows.
type File struct {
	Reader io.Reader
	Config
}

// Inputs are the files of a [Dataset].
type Inputs struct {
	Events, Items, Users File
	// Sets has the columns set and member. Lists has list, item and score, with the rows of a
	// list together. Both need a header.
	Sets, Lists File
	// Schema declares the types of attributes, and the columns that belong to families.
	Schema featureclient.Schema
	// Attributes names columns of the events that a replay gives its requests as attributes.
	// Each is NAME or NAME=COLUMN. They are held in memory.
	Attributes []string
}

// Rows counts some of the rows of a file, and says where the first of them is.
type Rows struct {
	Count int
	// File is the file's name, and First a place in it such as "line 7".
	File, First string
}

func (r *Rows) add(file string, t *table.Reader) {
	if r.Count++; r.Count == 1 {
		r.File, r.First = file, t.Place()
	}
}

// A Dataset is files that have been read to the end and found good, so that a bad
// row stops an import before it has stored anything.
type Dataset struct {
	Events *Sorted
	// Future is the events that were dated after the time of reading.
	Future Rows
	// Items and Users say what their files held.
	Items, Users Catalogue
	// Members counts the rows of the file of sets, and Lists the lists in theirs.
	Members, Lists int

	sets, lists fileCopy
	latestPast  time.Time // of the events that are not in the future
	requests    *requestAttributes
}

// A Catalogue is a file of items or of users.
type Catalogue struct {
	// IDs is how many different ids it has.
	IDs int
	// Repeats is the rows whose id is also on an earlier row.
	Repeats Rows
	// NumbersAsText names the undeclared attributes whose values look like numbers, and are stored as
	// text because of their decimal commas or thousands separators.
	NumbersAsText []string

	entity      string
	schema      featureclient.Schema
	copied      fileCopy
	hasFeatures bool // some row has a value for a family
}

// Load reads and checks all of in. The caller must close the result.
func Load(ctx context.Context, in Inputs) (*Dataset, error) {
	requests, err := newRequestAttributes(in.Attributes)
	if err != nil {
		return nil, err
	}
	d := &Dataset{
		requests: requests,
		Items:    Catalogue{entity: featureclient.Item, schema: in.Schema},
		Users:    Catalogue{entity: featureclient.User, schema: in.Schema},
	}
	err = d.Items.load(ctx, in.Items)
	if err == nil {
		err = d.Users.load(ctx, in.Users)
	}
	if err == nil {
		err = d.loadSets(ctx, in.Sets)
	}
	if err == nil {
		err = d.loadLists(ctx, in.Lists)
	}
	if err == nil {
		err = d.loadEvents(ctx, in.Events)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Dataset) loadEvents(ctx context.Context, file File) (err error) {
	all := func(func(ingest.Event, error) bool) {}
	if now := time.Now(); file.Reader != nil {
		all = events(file.Reader, file.Config, d.requests.fields, func(t *table.Reader, e ingest.Event) error {
			if e.Time.After(now) {
				d.Future.add(file.Name, t)
			} else if e.Time.After(d.latestPast) {
				d.latestPast = e.Time
			}
			return d.requests.read(e)
		})
	}
	d.Events, err = Sort(ctx, all, "")
	return err
}

func (c *Catalogue) load(ctx context.Context, file File) error {
	seen := map[pipeline.ID]struct{}{}
	count := func(t *table.Reader, id string) {
		if seen[pipeline.IDOf(id)] = struct{}{}; len(seen) == c.IDs {
			c.Repeats.add(file.Name, t)
		}
		c.IDs = len(seen)
	}
	return c.copied.fill(file, func(file File) error {
		marked := newMarkedColumns(declare(c.entity, file.Config, c.schema))
		for e, err := range entries(file.Reader, c.entity, file.Config, c.schema, count) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			c.hasFeatures = c.hasFeatures || e.families != nil
			marked.note(e.Attributes)
		}
		c.NumbersAsText = marked.names()
		return nil
	})
}

// entries reads the file again, from its copy.
func (c *Catalogue) entries() iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		if file := c.copied.open(); file.Reader != nil {
			entries(file.Reader, c.entity, file.Config, c.schema, nil)(yield)
		}
	}
}

// AllItems yields the rows of the items file, less the columns of families. It
// may be ranged over any number of times.
func (d *Dataset) AllItems() iter.Seq2[ingest.Item, error] {
	return convert(d.Items.entries(), entry.item)
}

// allUsers is [Dataset.AllItems] for the users file.
func (d *Dataset) allUsers() iter.Seq2[ingest.User, error] {
	return convert(d.Users.entries(), entry.user)
}

// ShiftTo returns how far times must move for the last event to happen at now. It
// is never negative, and [Dataset.Future] events play no part in it.
func (d *Dataset) ShiftTo(now time.Time) time.Duration {
	if d.latestPast.IsZero() {
		return 0
	}
	return max(0, now.Sub(d.latestPast).Truncate(time.Millisecond))
}

// Close removes the temporary files.
func (d *Dataset) Close() {
	if d.Events != nil {
		_ = d.Events.Close() // Nothing but its file is at stake, so a failure has no one to tell.
	}
	for _, copied := range []*fileCopy{&d.Items.copied, &d.Users.copied, &d.sets, &d.lists} {
		copied.remove()
	}
}
