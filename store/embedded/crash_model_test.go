package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// There are so few items that no list is cut short, and an item that is new to a user meets all
// the others that the user has viewed.
const modelItems, modelUsers, modelAuthors = 16, 24, 4

// A change is one call to a writer. Making it twice in a row is the same as making it once.
type change struct {
	events []ingest.Event
	moved  *ingest.Item // an item with a new author
	erased string       // a user
}

// A server is an open store with its writer.
type server struct {
	store    *embedded.Store
	features *featureclient.Client
	writer   *ingest.Writer
}

func (s *server) apply(ctx context.Context, c change) (err error) {
	switch {
	case c.moved != nil:
		return s.writer.PutItems(ctx, []ingest.Item{*c.moved})
	case c.erased != "":
		return s.writer.Erase(ctx, c.erased)
	}
	_, err = s.writer.Write(ctx, c.events)
	return err
}

type scores = map[pipeline.ID]float64

// A model is what a store must hold after some changes, worked out the slow way.
type model struct {
	events  []ingest.Event
	authors map[string]string
	viewed  map[string]map[pipeline.ID]int64 // by user, the time of each item's last view
	similar map[pipeline.ID]scores
}

func newModel(changes []change) *model {
	m := &model{authors: map[string]string{}, viewed: map[string]map[pipeline.ID]int64{}, similar: map[pipeline.ID]scores{}}
	for i := range modelItems {
		m.similar[pipeline.ID(i)] = scores{}
	}
	for _, c := range changes {
		if c.moved != nil {
			m.authors[c.moved.ID] = c.moved.Attributes["author"]
		}
		delete(m.viewed, c.erased)
		for _, e := range c.events {
			m.add(e)
		}
	}
	return m
}

func (m *model) add(e ingest.Event) {
	m.events = append(m.events, e)
	if e.Action != "view" {
		return
	}
	if m.viewed[e.User] == nil {
		m.viewed[e.User] = map[pipeline.ID]int64{}
	}
	viewed, item := m.viewed[e.User], pipeline.IDOf(e.Item)
	if _, again := viewed[item]; !again {
		for other := range viewed {
			m.similar[item][other]++
			m.similar[other][item]++
		}
	}
	viewed[item] = max(viewed[item], e.Time.UnixMilli())
}

func (m *model) count(c featureclient.Counter) scores {
	counts := scores{}
	for _, e := range m.events {
		owner := map[string]string{featureclient.Item: e.Item, featureclient.User: e.User, "author": m.authors[e.Item]}[c.Entity]
		inWindow := c.Window == 0 || !e.Time.Before(now.Truncate(time.Minute).Add(-c.Window))
		if owner != "" && inWindow && (len(c.Actions) == 0 || slices.Contains(c.Actions, e.Action)) {
			counts[pipeline.IDOf(owner)]++
		}
	}
	return counts
}

func compare[V comparable](what string, got, want map[pipeline.ID]V) error {
	if !maps.Equal(got, want) {
		return fmt.Errorf("%s\n got %v\nwant %v", what, got, want)
	}
	return nil
}

// scoresOf fails unless the entries are best first, each once.
func scoresOf(what string, entries []featureclient.Entry) (scores, error) {
	all := scores{}
	for i, e := range entries {
		if _, twice := all[e.ID]; twice || i > 0 && e.Score > entries[i-1].Score {
			return nil, fmt.Errorf("%s is out of order: %v", what, entries)
		}
		all[e.ID] = e.Score
	}
	return all, nil
}

// audit returns the first failed read, or the first difference between a server and the model.
func (m *model) audit(ctx context.Context, s *server) error {
	logged := 0
	for e, err := range s.store.Events(ctx) {
		if err != nil {
			return err
		}
		if logged >= len(m.events) || e.Item != m.events[logged].Item || !e.Time.Equal(m.events[logged].Time) {
			return fmt.Errorf("event %d of the log is %+v", logged, e)
		}
		logged++
	}
	if logged != len(m.events) {
		return fmt.Errorf("the log has %d of %d events", logged, len(m.events))
	}
	for _, c := range s.features.Schema().Counters {
		if err := m.auditCounter(ctx, s, c); err != nil {
			return err
		}
	}
	for user := range modelUsers {
		if err := m.auditUser(ctx, s, strconv.Itoa(user)); err != nil {
			return err
		}
	}
	for item, want := range m.similar {
		if err := auditList(ctx, s, featureclient.SimilarList(item), want); err != nil {
			return err
		}
	}
	return nil
}

func (m *model) auditCounter(ctx context.Context, s *server, c featureclient.Counter) error {
	var ids []pipeline.ID
	for i := range max(modelItems, modelUsers) {
		ids = append(ids, pipeline.ID(i))
	}
	for i := range modelAuthors {
		ids = append(ids, pipeline.IDOf(authorName(i)))
	}
	column, got, want := pipeline.Data{Name: c.Name}, scores{}, m.count(c)
	if err := s.features.Read(ctx, c.Entity, ids, now, &column); err != nil {
		return err
	}
	for i, n := range column.Floats {
		if n != 0 {
			got[ids[i]] = n
		}
	}
	if err := compare("counter "+c.Name, got, want); err != nil || !c.Ranked {
		return err
	}
	top, err := s.features.Top(ctx, c.Name, now)
	if err != nil {
		return err
	}
	got, err = scoresOf("top of "+c.Name, slices.Collect(top))
	return errors.Join(err, compare("top of "+c.Name, got, want))
}

func authorName(n int) string { return "author-" + strconv.Itoa(n) }

func (m *model) auditUser(ctx context.Context, s *server, user string) error {
	viewed, recent := map[pipeline.ID]int64{}, scores{}
	err := s.store.ScanHistory(ctx, user, dedupclient.Viewed, time.Time{}, 1, func(row dedupclient.Row) bool {
		for _, v := range row.Views {
			viewed[v.ID] = max(viewed[v.ID], v.Millis)
		}
		return true
	})
	if err != nil {
		return err
	}
	if err := compare("history of user "+user, viewed, m.viewed[user]); err != nil {
		return err
	}
	for item, millis := range m.viewed[user] {
		recent[item] = float64(millis) / 1000
	}
	return auditList(ctx, s, featureclient.RecentList(user), recent)
}

func auditList(ctx context.Context, s *server, name string, want scores) error {
	lists, err := s.features.Lists(ctx, name)
	if err != nil {
		return err
	}
	got, err := scoresOf(name, lists[0])
	return errors.Join(err, compare(name, got, want))
}
