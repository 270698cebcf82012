package server

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/message"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// A familyWrite is where gRPC and JSON meet. JSON cannot go by way of the gRPC
// message, since only the schema tells whether [1, 2] is ids or a vector.
type familyWrite struct {
	name string
	rows []featureclient.FamilyRow
}

func (s *service) putFamily(ctx context.Context, w familyWrite) (*winnowv1.PutFamilyResponse, error) {
	features := s.features()
	if features == nil {
		return nil, builtWithout("server.WithFeatures, so it takes no families")
	}
	if err := pipeline.CheckID(w.name); err != nil {
		return nil, invalid("family %v", err)
	}
	return &winnowv1.PutFamilyResponse{}, features.PutFamily(ctx, w.name, s.feed.Now(), w.rows)
}

func (s *service) PutFamily(ctx context.Context, req *winnowv1.PutFamilyRequest) (*winnowv1.PutFamilyResponse, error) {
	if err := checkCount("rows", len(req.GetRows()), maxBatch); err != nil {
		return nil, err
	}
	rows := make([]featureclient.FamilyRow, len(req.GetRows()))
	for i, row := range req.GetRows() {
		at, ok := message.Time(row.GetTime())
		if !ok {
			return nil, invalid("rows[%d].time is outside the years 1 to 9999", i)
		}
		rows[i] = featureclient.FamilyRow{ID: row.GetId(), Time: at, Values: make(map[string]any, len(row.GetValues()))}
		for name, v := range row.GetValues() {
			rows[i].Values[name] = familyValue(v)
		}
	}
	return s.putFamily(ctx, familyWrite{req.GetFamily(), rows})
}

func familyValue(v *winnowv1.FamilyValue) any {
	switch kind := v.GetKind().(type) {
	case *winnowv1.FamilyValue_Number:
		return kind.Number
	case *winnowv1.FamilyValue_Integer:
		return kind.Integer
	case *winnowv1.FamilyValue_Label:
		return kind.Label
	case *winnowv1.FamilyValue_List:
		return kind.List.GetIds()
	case *winnowv1.FamilyValue_Vector:
		return append([]float32{}, kind.Vector.GetValues()...) // not nil, which would mean missing
	}
	return nil
}

func familyRequest(o message.Object) familyWrite {
	o.Allow("family", "rows")
	return familyWrite{o.Get("family").Text(), message.List(o.Get("rows"), maxBatch, func(v message.Value) featureclient.FamilyRow {
		row := v.Object().Allow("id", "time", "values")
		var at time.Time
		if ts := row.Get("time").Time(); ts != nil {
			at = ts.AsTime()
		}
		return featureclient.FamilyRow{ID: row.Get("id").ID(), Time: at, Values: row.Get("values").Object().Fields}
	})}
}
