package attr

import (
	"slices"
	"strconv"

	"github.com/winnowfeed/winnow/pipeline"
)

// AppendKeys appends the distinct ids that slot i of a label, int or list column
// stands for as an entity, in order. A missing value has none. The writer of
// counters and their readers both go by it, so that they cannot disagree.
func AppendKeys(dst []pipeline.ID, d *pipeline.Data, i int) []pipeline.ID {
	switch {
	case d.Type == pipeline.TypeLabel && d.Labels[i] != "":
		return append(dst, pipeline.IDOf(d.Labels[i]))
	case d.Type == pipeline.TypeInt && d.Ints[i] >= 0:
		return append(dst, pipeline.ID(d.Ints[i]))
	case d.Type == pipeline.TypeInt && d.Ints[i] != pipeline.MissingInt:
		return append(dst, pipeline.IDOf(strconv.FormatInt(d.Ints[i], 10)))
	case d.Type == pipeline.TypeList:
		n := len(dst)
		dst = append(dst, d.Lists[i]...)
		slices.Sort(dst[n:])
		return dst[:n+len(slices.Compact(dst[n:]))]
	}
	return dst
}

// EntityID returns the text that an id of an entity is known by. That of an item or a
// user is exact. Any other is an attribute's value, and is stored as [Text] gives it.
func EntityID(entity, id string) string {
	if entity == "item" || entity == "user" {
		return id
	}
	return Text(id)
}
