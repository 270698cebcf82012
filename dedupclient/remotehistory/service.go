package remotehistory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/rpc"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// maxTurn is how long a caller that has hung can hold a user up.
const maxTurn = 10 * time.Second

// Service returns the function that serves history as the gRPC DedupService. It
// suits server.WithGRPCService, which turns its errors into statuses.
func Service(history dedupclient.History) func(grpc.ServiceRegistrar) {
	return func(r grpc.ServiceRegistrar) { winnowv1.RegisterDedupServiceServer(r, &service{history: history}) }
}

type service struct {
	winnowv1.UnimplementedDedupServiceServer
	history dedupclient.History
}

func (s *service) TakeTurn(stream winnowv1.DedupService_TakeTurnServer) error {
	first, err := receive(stream)
	if err != nil {
		return err
	}
	ctx, cancel := stepContext(stream, first)
	defer cancel()
	q := queryFromWire(first.GetQuery())
	q.LockLater = first.GetLockLater()
	turn, err := s.history.Begin(ctx, q)
	if err != nil {
		return err
	}
	defer turn.End()
	defer time.AfterFunc(maxTurn, turn.End).Stop()
	defer turn.Seen().Release()
	if err := stream.Send(&winnowv1.TakeTurnResponse{Rows: seenToWire(turn.Seen()), Unlocked: q.LockLater, Served: turn.Served()}); err != nil {
		return err
	}
	for {
		req, err := receive(stream)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case req.GetUnlock():
			turn.Unlock()
		case req.GetLock():
			if err := lock(stream, req, turn); err != nil {
				return err
			}
		default:
			return storePage(stream, req, turn)
		}
	}
}

// lock takes the user's lock, and tells the caller what was sent meanwhile.
func lock(stream winnowv1.DedupService_TakeTurnServer, req *winnowv1.TakeTurnRequest, turn dedupclient.Turn) error {
	ctx, cancel := stepContext(stream, req)
	defer cancel()
	told := len(turn.SentMeanwhile())
	sent, err := turn.Lock(ctx)
	if err != nil {
		return err
	}
	return stream.Send(&winnowv1.TakeTurnResponse{SentMeanwhile: rpc.IDs[uint64](sent), Rows: rowsToWire(turn.SentMeanwhile()[told:])})
}

func storePage(stream grpc.ServerStream, req *winnowv1.TakeTurnRequest, turn dedupclient.Turn) error {
	ctx, cancel := stepContext(stream, req)
	defer cancel()
	return turn.MarkSent(ctx, rpc.IDs[pipeline.ID](req.GetPage()), rowsFromWire(req.GetServed())...)
}

// receive is Recv with a bound, so that a silent caller holds nothing for long.
func receive(stream winnowv1.DedupService_TakeTurnServer) (*winnowv1.TakeTurnRequest, error) {
	var req *winnowv1.TakeTurnRequest
	received := make(chan error, 1)
	go func() { // ends with the stream, once the handler has returned
		var err error
		req, err = stream.Recv()
		received <- err
	}()
	select {
	case err := <-received:
		return req, err
	case <-time.After(maxTurn):
		return nil, fmt.Errorf("the turn ended after %v: %w", maxTurn, context.DeadlineExceeded)
	}
}

func stepContext(stream grpc.ServerStream, req *winnowv1.TakeTurnRequest) (context.Context, context.CancelFunc) {
	if req.GetTimeout() == nil {
		return context.WithTimeout(stream.Context(), maxTurn)
	}
	return context.WithTimeout(stream.Context(), req.GetTimeout().AsDuration())
}

func seenToWire(seen *dedupclient.Seen) (rows []*winnowv1.HistoryRow) {
	for _, kind := range dedupclient.Kinds() {
		rows = append(rows, rowsToWire(seen.Rows(kind))...)
	}
	return append(rows, rowsToWire(seen.Rows(dedupclient.Logged))...)
}

func (s *service) ReadHistory(ctx context.Context, req *winnowv1.ReadHistoryRequest) (*winnowv1.ReadHistoryResponse, error) {
	seen, err := s.history.Read(ctx, queryFromWire(req.GetQuery()))
	if err != nil {
		return nil, err
	}
	return &winnowv1.ReadHistoryResponse{Rows: seenToWire(seen)}, nil
}

func (s *service) MarkSent(ctx context.Context, req *winnowv1.MarkSentRequest) (*winnowv1.MarkSentResponse, error) {
	return &winnowv1.MarkSentResponse{}, s.history.MarkSent(ctx, req.GetUser(), rpc.TimeOrNow(req.GetTime()), rpc.IDs[pipeline.ID](req.GetPage()))
}

func (s *service) AppendHistory(ctx context.Context, req *winnowv1.AppendHistoryRequest) (*winnowv1.AppendHistoryResponse, error) {
	return &winnowv1.AppendHistoryResponse{}, s.history.Append(ctx, rowsFromWire(req.GetRows()))
}

func (s *service) EraseHistory(ctx context.Context, req *winnowv1.EraseHistoryRequest) (*winnowv1.EraseHistoryResponse, error) {
	return &winnowv1.EraseHistoryResponse{}, s.history.Erase(ctx, req.GetUser())
}

func (s *service) GetRetention(context.Context, *winnowv1.GetRetentionRequest) (*winnowv1.GetRetentionResponse, error) {
	return &winnowv1.GetRetentionResponse{
		Sent:      durationpb.New(s.history.Retention(dedupclient.Sent)),
		Viewed:    durationpb.New(s.history.Retention(dedupclient.Viewed)),
		Intrigued: durationpb.New(s.history.Retention(dedupclient.Intrigued)),
		Ignored:   durationpb.New(s.history.Retention(dedupclient.Ignored)),
	}, nil
}
