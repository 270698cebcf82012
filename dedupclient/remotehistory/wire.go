package remotehistory

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/rpc"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func queryToWire(q dedupclient.Query) *winnowv1.HistoryQuery {
	window := func(w dedupclient.Window) *winnowv1.HistoryWindow {
		// Out of range stays out of range, for the service to refuse.
		items := min(max(w.MaxItems, -1), dedupclient.MaxItems+1)
		return &winnowv1.HistoryWindow{MaxItems: int32(items), MaxAge: durationpb.New(w.MaxAge)}
	}
	return &winnowv1.HistoryQuery{
		User: q.User, Now: timestamppb.New(q.Now), Request: uint64(q.Request),
		Sent: window(q.Sent), Viewed: window(q.Viewed), Intrigued: window(q.Intrigued), Ignored: window(q.Ignored),
		LoggedPages: int32(min(max(q.Logged.Latest, -1), dedupclient.MaxLoggedPages+1)), LoggedRequestId: q.Logged.RequestID,
	}
}

func queryFromWire(q *winnowv1.HistoryQuery) dedupclient.Query {
	window := func(w *winnowv1.HistoryWindow) dedupclient.Window {
		return dedupclient.Window{MaxItems: int(w.GetMaxItems()), MaxAge: w.GetMaxAge().AsDuration()}
	}
	return dedupclient.Query{
		User: q.GetUser(), Now: rpc.TimeOrNow(q.GetNow()), Request: dedupclient.RequestKey(q.GetRequest()),
		Sent: window(q.GetSent()), Viewed: window(q.GetViewed()), Intrigued: window(q.GetIntrigued()), Ignored: window(q.GetIgnored()),
		Logged: dedupclient.LogQuery{Latest: int(q.GetLoggedPages()), RequestID: q.GetLoggedRequestId()},
	}
}

func rowsToWire(rows []dedupclient.Row) []*winnowv1.HistoryRow {
	out := make([]*winnowv1.HistoryRow, len(rows))
	for i, r := range rows {
		out[i] = &winnowv1.HistoryRow{User: r.User, Kind: winnowv1.HistoryKind(r.Kind), Time: r.Time.UnixMilli(), Tie: r.Tie, Items: r.Items}
	}
	return out
}

func rowsFromWire(rows []*winnowv1.HistoryRow) []dedupclient.Row {
	out := make([]dedupclient.Row, len(rows))
	for i, r := range rows {
		out[i] = dedupclient.Row{User: r.GetUser(), Kind: dedupclient.Kind(r.GetKind()), Time: time.UnixMilli(r.GetTime()).UTC(), Tie: r.GetTie(), Items: r.GetItems()}
	}
	return out
}
