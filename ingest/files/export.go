package files

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/table"
)

// A Store is what [Export] reads. The embedded store is one.
type Store interface {
	Events(ctx context.Context) iter.Seq2[ingest.Event, error]
	Items(ctx context.Context) iter.Seq2[ingest.Item, error]
	Users(ctx context.Context) iter.Seq2[ingest.User, error]
	Sets(ctx context.Context) iter.Seq2[ingest.SetEdit, error]
	OwnLists(ctx context.Context) iter.Seq2[string, error]
}

// Outputs are the paths that [Export] writes to. Each ends in .csv or .parquet, and must not
// exist yet. What has an empty path is not exported.
type Outputs struct{ Events, Items, Users, Sets, Lists string }

// Exported says what [Export] wrote.
type Exported struct {
	// Events, Items and Users count the rows of each file, and Members those of the file of sets.
	Events, Items, Users, Members int
	// Lists counts the lists in theirs.
	Lists int
	// Unnamed counts the users who were left out because the store has only a hash of their id.
	Unnamed int
	// Columns is the mapping that an import of the files needs, for [ParseColumns]. It is
	// empty unless an attribute has the name of a field, such as "user".
	Columns string
	// EarlyTimes says that an import of the events needs [Config.EarlyTimes].
	EarlyTimes bool
}

// Export writes the events, items, users, sets and lists of a store, which nothing may change
// meanwhile, to files that [Load] reads back. The families in the schema of features
// become columns of the items and the users. No file gets its name until all are whole.
func Export(ctx context.Context, store Store, features *featureclient.Client, to Outputs) (Exported, error) {
	var files outputs
	defer files.discard()
	eventsFile, eventsErr := files.create(to.Events)
	itemsFile, itemsErr := files.create(to.Items)
	usersFile, usersErr := files.create(to.Users)
	setsFile, setsErr := files.create(to.Sets)
	listsFile, listsErr := files.create(to.Lists)
	if err := cmp.Or(eventsErr, itemsErr, usersErr, setsErr, listsErr); err != nil {
		return Exported{}, err
	}

	// Both are surveyed whatever is asked for, so that files exported one at a time agree
	// on the names of their columns.
	now := time.Now()
	items, err := survey(featureclient.Item, features, now, store.Items(ctx))
	if err != nil {
		return Exported{}, err
	}
	users, err := survey(featureclient.User, features, now, usersOf(ctx, store, features.Schema()))
	if err != nil {
		return Exported{}, err
	}
	var mapping []string
	columnFor := func(field string, beside *catalogueExport) string {
		name := field
		for beside.has(name) {
			name += "_"
		}
		if name != field {
			mapping = append(mapping, field+"="+name)
		}
		return name
	}
	user, item, published := columnFor("user", users), columnFor("item", items), columnFor("published", items)
	var expires string
	if items.expiring || items.has("expires") { // An import would take such an attribute for the time.
		expires = columnFor("expires", items)
	}
	done := Exported{Columns: strings.Join(mapping, ",")}

	if eventsFile != nil {
		if done.EarlyTimes, err = writeEvents(eventsFile, store.Events(ctx), user, item); err != nil {
			return Exported{}, fmt.Errorf("export events to %s: %w", to.Events, err)
		}
		done.Events = eventsFile.rows
	}
	if itemsFile != nil {
		if err := items.write(ctx, itemsFile, item, published, expires); err != nil {
			return Exported{}, fmt.Errorf("export items to %s: %w", to.Items, err)
		}
		done.Items = itemsFile.rows
	}
	if usersFile != nil {
		if err := users.write(ctx, usersFile, user, "", ""); err != nil {
			return Exported{}, fmt.Errorf("export users to %s: %w", to.Users, err)
		}
		done.Users, done.Unnamed = usersFile.rows, users.unnamed
	}
	if setsFile != nil {
		if err := writeSets(setsFile, store.Sets(ctx)); err != nil {
			return Exported{}, fmt.Errorf("export sets to %s: %w", to.Sets, err)
		}
		done.Members = setsFile.rows
	}
	if listsFile != nil {
		if done.Lists, err = writeLists(ctx, listsFile, store.OwnLists(ctx), features); err != nil {
			return Exported{}, fmt.Errorf("export lists to %s: %w", to.Lists, err)
		}
	}
	return done, files.commit()
}

// writeEvents also reports whether any event has an early time.
func writeEvents(file *output, events iter.Seq2[ingest.Event, error], userColumn, itemColumn string) (early bool, err error) {
	err = file.start([]table.Heading{
		{Name: userColumn},
		{Name: itemColumn},
		{Name: "action"},
		{Name: "time", Type: table.Time},
		{Name: "value", Type: table.Number},
		{Name: "id"},
	})
	if err != nil {
		return false, err
	}
	for e, err := range events {
		if err != nil {
			return false, err
		}
		early = early || isEarly(e.Time)
		var value any
		if e.HasValue {
			value = e.Value
		}
		if err := file.write([]any{e.User, e.Item, e.Action, e.Time, value, textCell(e.ID)}); err != nil {
			return false, fmt.Errorf("an event of user %s: %w", table.Quote(e.User), err)
		}
	}
	return early, nil
}

// textCell returns nil for empty text, which is missing.
func textCell(text string) any {
	if text == "" {
		return nil
	}
	return text
}
