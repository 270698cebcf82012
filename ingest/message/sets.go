package message

import (
	"github.com/winnowfeed/winnow/ingest"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// SetEdit reads the fields of an edit of a set, with up to limit members in each list.
func (o Object) SetEdit(limit int) *winnowv1.EditSetRequest {
	return &winnowv1.EditSetRequest{
		Name:   o.Get("name").Text(),
		Add:    List(o.Get("add"), limit, Value.ID),
		Remove: List(o.Get("remove"), limit, Value.ID),
	}
}

// SetEdit converts a message, as [Event] does.
func SetEdit(m *winnowv1.EditSetRequest) (ingest.SetEdit, error) {
	edit := ingest.SetEdit{Name: m.GetName(), Add: m.GetAdd(), Remove: m.GetRemove()}
	return edit, edit.Validate()
}
