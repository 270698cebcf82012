package stages

import (
	"sync"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// A userHistory is what [DropSeen] passes on to the other stages that use the user's history.
type userHistory struct {
	seen *dedupclient.Seen
	turn dedupclient.Turn // nil in a dry run
	// worked holds, by stage, what each has worked out from the history. A stage runs again
	// when a page is short, and would otherwise repeat its reads.
	worked sync.Map
}

// userHistoryKey names the history too. A turn writes to the history that began it, so
// all the stages must have the same one.
func userHistoryKey(history dedupclient.History) pipeline.Value[*userHistory] {
	return pipeline.NewValue[*userHistory]("drop_seen.turn").Of(history)
}

// sentMeanwhile returns the pages that the user's concurrent requests have sent since the
// history was read. They are known once the engine has taken the user's lock.
func (h *userHistory) sentMeanwhile() []dedupclient.Row {
	if h.turn == nil {
		return nil
	}
	return h.turn.SentMeanwhile()
}

// oncePerRequest returns the result of work, which it calls only for the stage's first run.
func oncePerRequest[T any](h *userHistory, stage pipeline.Stage, work func() (T, error)) (T, error) {
	if result, ok := h.worked.Load(stage); ok {
		return result.(T), nil
	}
	result, err := work()
	if err == nil {
		h.worked.Store(stage, result)
	}
	return result, err
}

// itemsIn returns the items of rows, each as often as it occurs.
func itemsIn(rows []dedupclient.Row) (ids []pipeline.ID, err error) {
	for _, row := range rows {
		if ids, err = dedupclient.Decode(ids, row.Items); err != nil {
			return nil, err
		}
	}
	return ids, nil
}
