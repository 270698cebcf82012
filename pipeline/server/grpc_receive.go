package server

import (
	"context"
	"time"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/proto"

	"github.com/winnowfeed/winnow/ingest/message"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// gRPC tells a message's size only once it holds all of it, so what is bounded is the
// number being read at once. Batches have a lane of their own, where a slow upload
// holds up no page, and no connection can fill a lane.
const (
	mainLane = iota
	batchLane
)

type lanes [2]chan struct{}

func newLanes(main, batch int) *lanes {
	return &lanes{mainLane: make(chan struct{}, main), batchLane: make(chan struct{}, batch)}
}

func laneOf(service string) int {
	if service == winnowv1.IngestService_ServiceDesc.ServiceName || service == winnowv1.FeatureService_ServiceDesc.ServiceName {
		return batchLane
	}
	return mainLane
}

// connLanes gives each connection its lanes. A stats handler is gRPC's only hook for that.
type connLanes struct{}

func (connLanes) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return context.WithValue(ctx, connLanes{}, newLanes(maxReadsPerConn, maxReadsPerConn))
}
func (connLanes) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }
func (connLanes) HandleConn(context.Context, stats.ConnStats)                     {}
func (connLanes) HandleRPC(context.Context, stats.RPCStats)                       {}

// receiveInLane calls read once the connection and the server have room.
func (s *Server) receiveInLane(ctx context.Context, lane int, read func() error) error {
	conn, _ := ctx.Value(connLanes{}).(*lanes)
	if err := join(ctx, conn[lane]); err != nil {
		return err
	}
	defer func() { <-conn[lane] }()
	if err := join(ctx, s.lanes[lane]); err != nil {
		return err
	}
	defer func() { <-s.lanes[lane] }()
	defer time.AfterFunc(s.readTimeout, admissionOf(ctx).abandon).Stop()
	return read()
}

func join(ctx context.Context, lane chan<- struct{}) error {
	select {
	case lane <- struct{}{}:
		return nil
	default: // so that the usual case needs no timer
	}
	select {
	case lane <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(laneTimeout):
		return errTooManyBytes
	}
}

// An arrival goes to the codec in place of a message. It carries the call's reservation in
// and a refusal out, since gRPC reports every error of a codec as Internal.
type arrival struct {
	msg         any
	reservation *reservation
	refusal     error
}

func receive(recv func(any) error, msg any, held *reservation) error {
	a := arrival{msg: msg, reservation: held}
	if err := recv(&a); err != nil {
		return err
	}
	return a.refusal
}

type arrivalCodec struct{ encoding.CodecV2 }

func (c arrivalCodec) Unmarshal(data mem.BufferSlice, into any) error {
	a, ok := into.(*arrival)
	if !ok { // gRPC is checking that a call has no second message
		return c.CodecV2.Unmarshal(data, into)
	}
	a.refusal = c.decode(data, a)
	return nil
}

func (c arrivalCodec) decode(data mem.BufferSlice, a *arrival) error {
	if err := a.reservation.grow(int64(data.Len())); err != nil {
		return err
	}
	buf := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buf.Free()
	// The services that an application adds have limits of their own.
	if m, ok := a.msg.(proto.Message); ok && m.ProtoReflect().Descriptor().ParentFile().Package() == "winnow.v1" {
		limit := maxBatch
		if _, list := m.(*winnowv1.PutListRequest); list {
			limit = maxListItems
		}
		values, err := message.CheckWire(m.ProtoReflect().Descriptor(), buf.ReadOnlyData(), limit)
		if err == nil {
			err = a.reservation.grow(int64(values) * valueBytes)
		}
		if err != nil {
			return err
		}
	}
	if err := c.CodecV2.Unmarshal(mem.BufferSlice{buf}, a.msg); err != nil {
		return invalid("malformed message: %v", err)
	}
	return nil
}
