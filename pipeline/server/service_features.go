package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func (s *service) ReadFeatures(ctx context.Context, req *winnowv1.ReadFeaturesRequest) (*winnowv1.ReadFeaturesResponse, error) {
	features := s.features()
	if features == nil {
		return nil, builtWithout("server.WithFeatures, so it reads no features")
	}
	if err := checkRead(req); err != nil {
		return nil, err
	}
	// Here it is the answer that is large.
	held := reservation{bytes: s.bytes}
	defer held.releaseWhenSent(ctx)
	if err := held.grow(int64(8 * len(req.GetIds()) * len(req.GetFeatures()))); err != nil {
		return nil, err
	}
	ids := make([]pipeline.ID, len(req.GetIds()))
	for i, text := range req.GetIds() {
		if err := pipeline.CheckID(text); err != nil {
			return nil, invalid("ids[%d] %v", i, err)
		}
		ids[i] = pipeline.IDOf(attr.EntityID(req.GetEntity(), text))
	}
	columns := make([]*pipeline.Data, len(req.GetFeatures()))
	for i, name := range req.GetFeatures() {
		typ, err := features.TypeOf(req.GetEntity(), name)
		if err != nil {
			return nil, err
		}
		columns[i] = &pipeline.Data{Name: name, Type: typ}
		columns[i].Reset(len(ids))
	}
	if err := features.Read(ctx, req.GetEntity(), ids, s.feed.Now(), columns...); err != nil {
		return nil, err
	}
	size := 0
	for _, data := range columns {
		size += data.Size()
	}
	if size > maxAnswerBytes {
		return nil, invalid("the answer would take %d bytes, over the limit of %d MiB; ask for fewer ids", size, maxAnswerBytes>>20)
	}
	if err := held.grow(int64(size)); err != nil {
		return nil, err
	}
	resp := &winnowv1.ReadFeaturesResponse{Columns: make([]*winnowv1.Column, len(columns))}
	for i, data := range columns {
		var err error
		if resp.Columns[i], err = s.pack(ctx, features, req.GetEntity(), ids, data); err != nil {
			return nil, fmt.Errorf("feature %s: %w", data.Name, err)
		}
	}
	return resp, nil
}

func checkRead(req *winnowv1.ReadFeaturesRequest) error {
	ids, features := req.GetIds(), req.GetFeatures()
	if err := pipeline.CheckID(req.GetEntity()); err != nil {
		return invalid("entity %v", err)
	}
	if strings.HasPrefix(req.GetEntity(), featureclient.User+"+") {
		return invalid("entity %q is a pair, whose ids have no text; a pipeline's fetch stage reads it", req.GetEntity())
	}
	if err := checkCount("ids", len(ids), maxBatch); err != nil {
		return err
	}
	if err := checkCount("features", len(features), maxFeatures); err != nil {
		return err
	}
	if len(features) == 0 {
		return invalid("features is missing")
	}
	if len(ids)*len(features) > maxCells {
		return invalid("%d ids times %d features is over the limit of %d values", len(ids), len(features), maxCells)
	}
	for i, name := range features {
		if err := pipeline.CheckID(name); err != nil {
			return invalid("features[%d] %v", i, err)
		}
		if slices.Contains(features[:i], name) {
			return invalid("features names %q twice", name)
		}
	}
	return nil
}

func (s *service) pack(ctx context.Context, features Features, entity string, ids []pipeline.ID, data *pipeline.Data) (*winnowv1.Column, error) {
	column := &winnowv1.Column{Name: data.Name}
	switch data.Type {
	case pipeline.TypeFloat:
		column.Values = &winnowv1.Column_Floats{Floats: &winnowv1.FloatColumn{Values: data.Floats}}
	case pipeline.TypeInt:
		column.Values = &winnowv1.Column_Ints{Ints: &winnowv1.IntColumn{Values: data.Ints}}
	case pipeline.TypeLabel:
		column.Values = &winnowv1.Column_Labels{Labels: &winnowv1.LabelColumn{Values: data.Labels}}
	case pipeline.TypeVector:
		lengths, values := flatten(data.Vectors)
		column.Values = &winnowv1.Column_Vectors{Vectors: &winnowv1.VectorColumn{Lengths: lengths, Values: values}}
	case pipeline.TypeList:
		lengths, elements := flatten(data.Lists)
		values, err := s.elementNames(ctx, features, entity, data.Name, ids, elements)
		if err != nil {
			return nil, err
		}
		column.Values = &winnowv1.Column_Lists{Lists: &winnowv1.ListColumn{Lengths: lengths, Values: values}}
	default:
		return nil, fmt.Errorf("type %d has no wire format", data.Type)
	}
	return column, nil
}

// An elementNamer knows the texts in list attributes, as a [featureclient.Client] does.
type elementNamer interface {
	ElementNames(ctx context.Context, entity, name string, owners []pipeline.ID, at time.Time, elements []pipeline.ID) ([]string, error)
}

func (s *service) elementNames(ctx context.Context, features Features, entity, name string, owners, elements []pipeline.ID) ([]string, error) {
	if namer, ok := features.(elementNamer); ok {
		return namer.ElementNames(ctx, entity, name, owners, s.feed.Now(), elements)
	}
	return features.Names(ctx, elements)
}

// flatten lays rows end to end. A missing row has length -1.
func flatten[T any](rows [][]T) (lengths []int32, values []T) {
	lengths = make([]int32, len(rows))
	for i, row := range rows {
		lengths[i] = int32(len(row))
		if row == nil {
			lengths[i] = -1
		}
	}
	return lengths, slices.Concat(rows...)
}

func (s *service) PutList(ctx context.Context, req *winnowv1.PutListRequest) (*winnowv1.PutListResponse, error) {
	features := s.features()
	if features == nil {
		return nil, builtWithout("server.WithFeatures, so it takes no lists")
	}
	if err := pipeline.CheckID(req.GetName()); err != nil {
		return nil, invalid("name %v", err)
	}
	if err := checkCount("items", len(req.GetItems()), maxListItems); err != nil {
		return nil, err
	}
	items := make([]featureclient.Scored, len(req.GetItems()))
	for i, item := range req.GetItems() {
		if err := pipeline.CheckID(item.GetId()); err != nil {
			return nil, invalid("items[%d].id %v", i, err)
		}
		if item.Score == nil {
			return nil, invalid("items[%d].score is missing", i)
		}
		items[i] = featureclient.Scored{ID: item.GetId(), Score: item.GetScore()}
	}
	return &winnowv1.PutListResponse{}, features.PutList(ctx, req.GetName(), items)
}
