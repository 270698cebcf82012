package remotefeatures

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/peers"
	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// Limits on one call. The client splits its ids to fit.
const (
	maxIDs      = 10_000
	maxFeatures = 256
)

// Service returns the function that serves features, a client of store, as the
// gRPC FeatureStoreService. It suits server.WithGRPCService, which turns its errors
// into statuses.
func Service(features *featureclient.Client, store featureclient.Store) func(grpc.ServiceRegistrar) {
	return LiveService(func() *featureclient.Client { return features }, store)
}

// LiveService is [Service] for a program that replaces its client when its schema changes.
// Each call asks current once.
func LiveService(current func() *featureclient.Client, store featureclient.Store) func(grpc.ServiceRegistrar) {
	return func(r grpc.ServiceRegistrar) {
		winnowv1.RegisterFeatureStoreServiceServer(r, &service{features: current, store: store})
	}
}

type service struct {
	winnowv1.UnimplementedFeatureStoreServiceServer
	features func() *featureclient.Client
	store    featureclient.Store
}

func checkCount(what string, n, limit int) error {
	if n > limit {
		return fmt.Errorf("%w: %d %s are over the limit of %d", pipeline.ErrInvalid, n, what, limit)
	}
	return nil
}

func (s *service) ReadColumns(ctx context.Context, req *winnowv1.ReadColumnsRequest) (*winnowv1.ReadColumnsResponse, error) {
	names, types := req.GetNames(), req.GetTypes()
	if err := errors.Join(checkCount("ids", len(req.GetIds()), maxIDs), checkCount("features", len(names), maxFeatures)); err != nil {
		return nil, err
	}
	columns := make([]*pipeline.Data, len(names))
	for i, name := range names {
		if i >= len(types) || pipeline.Type(types[i]) < pipeline.TypeFloat || pipeline.Type(types[i]) > pipeline.TypeVector {
			return nil, fmt.Errorf("%w: feature %.80q has no type", pipeline.ErrInvalid, name)
		}
		columns[i] = &pipeline.Data{Name: name, Type: pipeline.Type(types[i])}
	}
	resp := &winnowv1.ReadColumnsResponse{}
	err := readKnown(ctx, s.features(), req, columns)
	if errors.Is(err, featureclient.ErrPartial) {
		resp.Partial = rpc.ToStatus(err).Message()
	} else if err != nil {
		return nil, err
	}
	size := 0
	for _, d := range columns {
		size += d.Size()
	}
	if err := checkCount("bytes of features", size, peers.MaxAnswer); err != nil {
		return nil, err
	}
	resp.Columns = pack(columns, len(req.GetIds()))
	return resp, nil
}

// readKnown fills the columns that this replica's schema can, and leaves the others missing.
// The caller has checked them all against its own schema, so the two schemas differ, as they
// do while a change is rolled out. That must not fail the caller's request.
func readKnown(ctx context.Context, features *featureclient.Client, req *winnowv1.ReadColumnsRequest, columns []*pipeline.Data) error {
	entity, ids, at := req.GetEntity(), rpc.IDs[pipeline.ID](req.GetIds()), rpc.TimeOrNow(req.GetAt())
	refusal := features.Read(ctx, entity, ids, at, columns...)
	if !errors.Is(refusal, pipeline.ErrInvalid) {
		return refusal
	}
	// A read of no ids only checks its column.
	known := slices.DeleteFunc(slices.Clone(columns), func(d *pipeline.Data) bool {
		return features.Read(ctx, entity, nil, at, &pipeline.Data{Name: d.Name, Type: d.Type}) != nil
	})
	if len(known) > 0 {
		if err := features.Read(ctx, entity, ids, at, known...); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: the replica has another schema: %s", featureclient.ErrPartial, refusal.Error())
}

func (s *service) ReadLists(ctx context.Context, req *winnowv1.ReadListsRequest) (*winnowv1.ReadListsResponse, error) {
	if err := checkCount("lists", len(req.GetNames()), maxIDs); err != nil {
		return nil, err
	}
	lists, err := s.store.ReadLists(ctx, req.GetNames())
	return &winnowv1.ReadListsResponse{Lists: lists}, err
}

func (s *service) ReadNames(ctx context.Context, req *winnowv1.ReadNamesRequest) (*winnowv1.ReadNamesResponse, error) {
	if err := checkCount("ids", len(req.GetIds()), maxIDs); err != nil {
		return nil, err
	}
	names, err := s.features().Names(ctx, rpc.IDs[pipeline.ID](req.GetIds()))
	return &winnowv1.ReadNamesResponse{Names: names}, err
}

func (s *service) GetCacheStats(context.Context, *winnowv1.GetCacheStatsRequest) (*winnowv1.GetCacheStatsResponse, error) {
	stats := s.features().Stats()
	return &winnowv1.GetCacheStatsResponse{Hits: stats.Hits, Misses: stats.Misses, Loaded: stats.Loaded}, nil
}
