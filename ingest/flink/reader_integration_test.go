//go:build integration

package flink_test

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// A reader notes, as text, what the Go clients read from a site at one time.
type reader struct {
	site     *site
	features *featureclient.Client
	now      time.Time
	readings map[string]string
	// Values that fade are rounded along the way, so they may differ by a tolerance.
	tolerance  float64 // of the readings to come
	tolerances map[string]float64
	foundAny   bool // Some reading is not empty, zero or missing.
}

func newReader(s *site, now time.Time) *reader {
	return &reader{site: s, features: s.features(), now: now, readings: map[string]string{}, tolerances: map[string]float64{}}
}

func (r *reader) note(name string, value any, err error) {
	text := fmt.Sprint(value)
	if err != nil {
		text = "error: " + err.Error()
	} else if !slices.Contains([]string{"", "[]", "0", "NaN", "<nil>", "false"}, text) {
		r.foundAny = true
	}
	r.readings[name], r.tolerances[name] = text, r.tolerance
}

// agree compares two readings. With a tolerance they are numbers, or lists in which an item that is
// absent counts as 0.
func agree(a, b string, tolerance float64) bool {
	if a == b || tolerance == 0 {
		return a == b
	}
	differences := map[string]float64{}
	for sign, text := range map[float64]string{1: a, -1: b} {
		for entry := range strings.FieldsSeq(strings.Trim(text, "[]")) {
			cut := strings.LastIndex(entry, "=") + 1
			value, err := strconv.ParseFloat(entry[cut:], 64)
			if err != nil {
				return false
			}
			differences[entry[:cut]] += sign * value
		}
	}
	for _, difference := range differences {
		if math.IsNaN(difference) || math.Abs(difference) > tolerance {
			return false
		}
	}
	return true
}

// idOf returns the id of an entity. A pair is written as "user+other".
func idOf(text string) pipeline.ID {
	if user, other, paired := strings.Cut(text, "+"); paired {
		return featureclient.PairID(pipeline.IDOf(user), pipeline.IDOf(other))
	}
	return pipeline.IDOf(text)
}

func idsOf(texts []string) []pipeline.ID {
	ids := make([]pipeline.ID, len(texts))
	for i, text := range texts {
		ids[i] = idOf(text)
	}
	return ids
}

// values notes counters or attributes, each as "NAME of ID".
func (r *reader) values(entity string, texts []string, names ...string) {
	for _, name := range names {
		column := pipeline.Data{Name: name}
		if err := r.features.Read(r.site.Context(), entity, idsOf(texts), r.now, &column); err != nil {
			r.note(name, nil, err)
			continue
		}
		for i, text := range texts {
			r.note(name+" of "+text, column.Value(i), nil)
		}
	}
}

// entries notes a list as "[ITEM=SCORE ...]".
func (r *reader) entries(name string, list []featureclient.Entry, err error) {
	ids := make([]pipeline.ID, len(list))
	for i, e := range list {
		ids[i] = e.ID
	}
	texts := must(r.features.Names(r.site.Context(), ids))
	for i, e := range list {
		texts[i] += "=" + strconv.FormatFloat(e.Score, 'f', -1, 64)
	}
	r.note(name, texts, err)
}

func (r *reader) list(name, stored string) {
	lists, err := r.features.Lists(r.site.Context(), stored)
	r.entries(name, slices.Concat(lists...), err)
}

func (r *reader) recent(users ...string) {
	for _, user := range users {
		r.list("recent of "+user, featureclient.RecentList(user))
	}
}

func (r *reader) similar(items ...string) {
	if r.site.cfg.Events.Similar.HalfLife != 0 {
		defer func(before float64) { r.tolerance = before }(r.tolerance)
		r.tolerance = 1e-3
	}
	for _, item := range items {
		r.list("similar to "+item, featureclient.SimilarList(idOf(item)))
	}
}

func (r *reader) top(counters ...string) {
	for _, counter := range counters {
		var list []featureclient.Entry
		top, err := r.features.Top(r.site.Context(), counter, r.now)
		if err == nil {
			list = slices.Collect(top)
		}
		r.entries("top by "+counter, list, err)
	}
}

func (r *reader) listsBy(of, by string, values ...string) {
	for _, value := range values {
		list, err := collect(r.features.ListBy(r.site.Context(), of, by, idsOf([]string{value}), r.now))
		r.entries(of+" in "+value, list, err)
	}
}

func collect(entries iter.Seq2[featureclient.Entry, error], err error) (list []featureclient.Entry, _ error) {
	if err != nil {
		return nil, err
	}
	for e, err := range entries {
		if err != nil {
			return list, err
		}
		list = append(list, e)
	}
	return list, nil
}

func (r *reader) sets(names ...string) {
	for _, name := range names {
		set, err := r.features.Set(r.site.Context(), name)
		r.note("set "+name, set.IDs(), err)
	}
}

// histories notes which items each kind of history has. Writers may batch them into rows as they like.
func (r *reader) histories(users ...string) {
	for _, user := range users {
		for _, kind := range []dedupclient.Kind{dedupclient.Viewed, dedupclient.Intrigued, dedupclient.Ignored} {
			ids := slices.Concat(r.site.rows(user, kind)...)
			slices.Sort(ids)
			r.note(fmt.Sprint(kind, " by ", user), must(r.features.Names(r.site.Context(), slices.Compact(ids))), nil)
		}
	}
}

// withheld notes which of the items no feed may serve, some time from now.
func (r *reader) withheld(after time.Duration, items ...string) {
	set, err := r.features.Withheld(r.site.Context(), r.now.Add(after))
	kept := slices.DeleteFunc(slices.Clone(items), func(item string) bool { return set == nil || !set.Contains(idOf(item)) })
	r.note(fmt.Sprint("withheld in ", after), kept, err)
}

// feeds notes how the built-in feed begins on a replica, and which sources offer some items.
func (r *reader) feeds(users []string, watched ...string) {
	replica := must(winnow.Open(r.site.Context(), r.site.cfg))
	defer replica.Close()
	for _, user := range users {
		page := must(replica.Feeds().Run(r.site.Context(), pipeline.Request{User: user, Limit: 500, Now: r.now, DryRun: true}))
		var items []string
		for _, item := range page.Items {
			items = append(items, item.ID)
			if slices.Contains(watched, item.ID) {
				r.note("sources of "+item.ID+" for "+user, item.Sources, nil)
			}
		}
		r.note("feed of "+user, items[:min(len(items), 10)], nil)
		r.note("degraded for "+user, page.Degraded, nil)
	}
}
