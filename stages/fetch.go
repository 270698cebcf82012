package stages

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// Features reads features into columns. A [featureclient.Client] is one.
type Features interface {
	Schema() featureclient.Schema
	TypeOf(entity, feature string) (pipeline.Type, error)
	Read(ctx context.Context, entity string, ids []pipeline.ID, at time.Time, into ...*pipeline.Data) error
}

// These are the further abilities of a [featureclient.Client] that Fetch uses.
type (
	columnTyper interface {
		ColumnTypes(entity, name string) ([]pipeline.Type, error)
		NeedNumbers(entity, name string)
	}
	buildChecker interface {
		CheckBuilt(ctx context.Context, entity, name string, at time.Time) error
	}
	elementNamer interface {
		ElementNames(ctx context.Context, entity, name string, owners []pipeline.ID, at time.Time, elements []pipeline.ID) ([]string, error)
	}
)

// Fetch fills each column from the feature of the same name, in one read an
// entity for the whole batch. A column named entity.x, such as user.x, holds that
// entity's feature x. A bare name is of the entity that declares it, or else of
// the item; the user's comes last, and any other tie is refused.
//
// A feature of an item attribute, such as author or user+genres, is that of the
// row's value, and missing if it has none. For a list it is the mean over the
// elements that have the feature. If only part of a read fails, the rest is used
// and the request is degraded. So it is while a counter is being built: see
// [pipeline.Data.Unbuilt].
func Fetch(features Features, columns ...pipeline.Key) pipeline.Hydrator {
	f := &fetch{features: features, spec: pipeline.Spec{Name: "fetch", Writes: columns, Catalogue: catalogueOf(features)}}
	schema := features.Schema()
	for _, column := range columns {
		if f.spec.Err = f.add(schema, column); f.spec.Err != nil {
			break
		}
	}
	return f
}

// FeatureColumn returns the key under which [Fetch] fills the named column, for a
// caller that does not know its type.
func FeatureColumn(features Features, column string) (pipeline.Key, error) {
	entity, name, err := resolve(features.Schema(), column)
	if err != nil {
		return nil, err
	}
	types, err := columnTypes(features, entity, name)
	if err != nil {
		return nil, err
	}
	return pipeline.KeyOf(column, types[0]), nil
}

// columnTypes returns the types of column that a feature can fill, the best first.
func columnTypes(features Features, entity, name string) ([]pipeline.Type, error) {
	if typer, ok := features.(columnTyper); ok {
		return typer.ColumnTypes(entity, name)
	}
	typ, err := features.TypeOf(entity, name)
	return []pipeline.Type{typ}, err
}

// ModelColumn returns column as a model should be given it: marked by [AsNumber], if
// [Fetch] fills it from an attribute whose labels stand for numbers.
func ModelColumn(features Features, column pipeline.Key) pipeline.Key {
	entity, name, err := resolve(features.Schema(), column.Name())
	if err != nil || column.Type() != pipeline.TypeLabel {
		return column
	}
	if types, err := columnTypes(features, entity, name); err == nil && slices.Contains(types, pipeline.TypeFloat) {
		return AsNumber(column)
	}
	return column
}

// resolve finds the feature that a column's name stands for.
func resolve(schema featureclient.Schema, column string) (entity, name string, err error) {
	entity, name, dotted := strings.Cut(column, ".")
	if dotted && (entity == featureclient.User || slices.Contains(schema.Declaring(name), entity)) {
		return entity, name, nil
	}
	entities := schema.Declaring(column)
	if len(entities) > 1 {
		entities = slices.DeleteFunc(entities, func(e string) bool { return e == featureclient.User })
	}
	switch len(entities) {
	case 0:
		return featureclient.Item, column, nil
	case 1:
		return entities[0], column, nil
	}
	return "", "", fmt.Errorf("%w: feature %q is declared for %s: name one, as in %s.%s",
		pipeline.ErrInvalid, column, strings.Join(entities, " and "), entities[0], column)
}

type fetch struct {
	features Features
	spec     pipeline.Spec
	reads    []*entityRead
}

// An entityRead is the columns that come from one entity.
type entityRead struct {
	featureclient.Keying
	entity  string
	columns []pipeline.Key
	names   []string // of their features
	direct  bool     // the batch's ids and columns can be passed as they are
}

func (f *fetch) add(schema featureclient.Schema, column pipeline.Key) error {
	entity, name, err := resolve(schema, column.Name())
	if err != nil {
		return err
	}
	types, err := columnTypes(f.features, entity, name)
	if err != nil {
		return err
	}
	typ := column.Type()
	if !slices.Contains(types, typ) {
		return fmt.Errorf("the %s feature %q is of type %s, not %s", entity, name, types[0], typ)
	}
	if typer, ok := f.features.(columnTyper); ok && (typ == pipeline.TypeFloat || typ == pipeline.TypeInt) {
		typer.NeedNumbers(entity, name)
	}
	keying, err := schema.Keying(entity)
	if err != nil {
		return err
	}
	if keying.Type != 0 {
		if _, err := f.features.TypeOf(featureclient.Item, keying.By); err != nil {
			return fmt.Errorf("the %s feature %q needs an item attribute: %w", entity, name, err)
		}
	}
	if keying.Type == pipeline.TypeList && typ != pipeline.TypeFloat {
		return fmt.Errorf("the %s feature %q is of type %s, but only floats have a mean over the list %q", entity, name, typ, keying.By)
	}
	i := slices.IndexFunc(f.reads, func(r *entityRead) bool { return r.entity == entity })
	if i < 0 {
		i, f.reads = len(f.reads), append(f.reads, &entityRead{Keying: keying, entity: entity, direct: entity == featureclient.Item})
	}
	r := f.reads[i]
	r.columns, r.names, r.direct = append(r.columns, column), append(r.names, name), r.direct && name == column.Name()
	return nil
}

func (f *fetch) Spec() pipeline.Spec { return f.spec }

func (f *fetch) Hydrate(ctx context.Context, req *pipeline.Request, b *pipeline.Batch) error {
	for _, r := range f.reads {
		// This comes first, or a build that ended just after the read would go unreported.
		unbuilt := f.findUnbuilt(ctx, req, r)
		if err := f.hydrate(ctx, req, b, r); err != nil {
			return err
		}
		for _, column := range unbuilt {
			d := b.Data(column)
			d.Reset(b.Len())
			d.Unbuilt = true
		}
		if req.Detail >= pipeline.DetailColumns {
			f.offerTexts(req, b, r)
		}
	}
	return nil
}

// findUnbuilt returns the columns whose counters the store lacks, and degrades the request if
// there are any. A store that fails is left for the read to report.
func (f *fetch) findUnbuilt(ctx context.Context, req *pipeline.Request, r *entityRead) (unbuilt []pipeline.Key) {
	checker, ok := f.features.(buildChecker)
	if !ok {
		return nil
	}
	for i, name := range r.names {
		switch err := checker.CheckBuilt(ctx, r.entity, name, req.Now); {
		case errors.Is(err, featureclient.ErrNotBuilt):
			req.Degrade(err)
			unbuilt = append(unbuilt, r.columns[i])
		case err != nil:
			return unbuilt
		}
	}
	return unbuilt
}

// offerTexts lets the page show the lists that were read as they were sent.
func (f *fetch) offerTexts(req *pipeline.Request, b *pipeline.Batch, r *entityRead) {
	namer, ok := f.features.(elementNamer)
	if !ok {
		return
	}
	user, now := pipeline.IDOf(req.User), req.Now
	for i, column := range r.columns {
		if column.Type() != pipeline.TypeList {
			continue
		}
		b.Data(column).Namer = func(ctx context.Context, owners, elements []pipeline.ID) ([]string, error) {
			// Owners matter only for attributes, and those are an item's or the user's.
			if r.entity == featureclient.User {
				owners = []pipeline.ID{user}
			}
			return namer.ElementNames(ctx, r.entity, r.names[i], owners, now, elements)
		}
	}
}

func (f *fetch) hydrate(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, r *entityRead) error {
	into := make([]*pipeline.Data, len(r.columns))
	if r.direct {
		for i, column := range r.columns {
			into[i] = b.Data(column)
		}
		_, err := f.read(ctx, req, r.entity, b.IDs(), into...)
		return err
	}
	j, err := f.join(ctx, req, b, r.Keying)
	if err != nil {
		return err
	}
	for row, unread := range j.unread {
		for _, column := range r.columns {
			if unread {
				b.Data(column).MarkUnread(row)
			}
		}
	}
	if len(j.ids) == 0 {
		return nil
	}
	for i, column := range r.columns {
		into[i] = &pipeline.Data{Name: r.names[i], Type: column.Type()}
	}
	whole, err := f.read(ctx, req, r.entity, j.ids, into...)
	if err != nil {
		return err
	}
	for i, column := range r.columns {
		j.spread(b.Data(column), into[i], whole)
	}
	return nil
}

// read degrades the request, in place of failing it, if a read is not whole.
func (f *fetch) read(ctx context.Context, req *pipeline.Request, entity string, ids []pipeline.ID, into ...*pipeline.Data) (whole bool, err error) {
	err = f.features.Read(ctx, entity, ids, req.Now, into...)
	if errors.Is(err, featureclient.ErrPartial) {
		req.Degrade(err)
		suspectMissing(into)
		return false, nil
	}
	return err == nil, err
}

// suspectMissing marks every missing value of a partial read as unread, unless the reader has
// said which ones are.
func suspectMissing(columns []*pipeline.Data) {
	if slices.ContainsFunc(columns, func(d *pipeline.Data) bool { return d.Unread != nil }) {
		return
	}
	for _, d := range columns {
		for row := range d.Len() {
			if d.IsMissing(row) {
				d.MarkUnread(row)
			}
		}
	}
}

// A join ties the rows of a batch to the ids of an entity.
type join struct {
	ids    []pipeline.ID // distinct
	slots  []int         // indexes of ids, row after row
	starts []int         // row i has slots[starts[i]:starts[i+1]]
	unread []bool        // the rows whose attribute could not be read, or nil
}

func (f *fetch) join(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, k featureclient.Keying) (join, error) {
	j := join{slots: make([]int, 0, b.Len()), starts: make([]int, b.Len()+1)}
	user := pipeline.IDOf(req.User)
	if k.Type != 0 {
		values := &pipeline.Data{Name: k.By, Type: k.Type}
		if _, err := f.read(ctx, req, featureclient.Item, b.IDs(), values); err != nil {
			return j, err
		}
		j.byValue(values)
		j.unread = values.Unread
	} else {
		step := 0
		if j.ids = []pipeline.ID{user}; k.By == featureclient.Item {
			j.ids, step = slices.Clone(b.IDs()), 1
		}
		for row := range b.Len() {
			j.slots, j.starts[row+1] = append(j.slots, row*step), row+1
		}
	}
	if k.Paired {
		for i, id := range j.ids {
			j.ids[i] = featureclient.PairID(user, id)
		}
	}
	return j, nil
}

func (j *join) byValue(values *pipeline.Data) {
	index := map[pipeline.ID]int{}
	var keys []pipeline.ID
	for row := range values.Len() {
		keys = attr.AppendKeys(keys[:0], values, row)
		for _, id := range keys {
			slot, ok := index[id]
			if !ok {
				slot, index[id] = len(j.ids), len(j.ids)
				j.ids = append(j.ids, id)
			}
			j.slots = append(j.slots, slot)
		}
		j.starts[row+1] = len(j.slots)
	}
}

// spread fills the rows of dst, which start out missing, from src.
func (j *join) spread(dst, src *pipeline.Data, whole bool) {
	for row := range len(j.starts) - 1 {
		slots := j.slots[j.starts[row]:j.starts[row+1]]
		if len(slots) == 0 {
			continue
		}
		if src.Unread != nil && slices.ContainsFunc(slots, src.IsUnread) {
			dst.MarkUnread(row)
		}
		switch dst.Type {
		case pipeline.TypeFloat:
			dst.Floats[row] = meanOf(src.Floats, slots, whole)
		case pipeline.TypeInt:
			dst.Ints[row] = src.Ints[slots[0]]
		case pipeline.TypeLabel:
			dst.Labels[row] = src.Labels[slots[0]]
		case pipeline.TypeList:
			dst.Lists[row] = src.Lists[slots[0]]
		case pipeline.TypeVector:
			dst.Vectors[row] = src.Vectors[slots[0]]
		}
	}
}

// meanOf passes over missing values only if the read was whole. Otherwise one may
// be a value that failed to arrive, and the mean of the rest would be wrong.
func meanOf(values []float64, slots []int, whole bool) float64 {
	var sum, n float64
	for _, slot := range slots {
		if v := values[slot]; !whole || !math.IsNaN(v) {
			sum, n = sum+v, n+1
		}
	}
	return sum / n
}
