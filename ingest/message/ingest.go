package message

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/winnowfeed/winnow/ingest"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// Event reads the fields of an event.
func (o Object) Event() *winnowv1.Event {
	return &winnowv1.Event{
		Id:     o.Get("id").ID(),
		User:   o.Get("user").ID(),
		Item:   o.Get("item").ID(),
		Action: o.Get("action").Text(),
		Time:   o.Get("time").Time(),
		Value:  o.Get("value").Float(),
	}
}

// Item reads the fields of an item.
func (o Object) Item() *winnowv1.Item {
	return &winnowv1.Item{
		Id:         o.Get("id").ID(),
		Published:  o.Get("published").Time(),
		Expires:    o.Get("expires").Time(),
		Attributes: o.Get("attributes").Attributes(),
	}
}

// User reads the fields of a user.
func (o Object) User() *winnowv1.User {
	return &winnowv1.User{Id: o.Get("id").ID(), Attributes: o.Get("attributes").Attributes()}
}

// Event converts a message. An error begins with the name of the field at fault.
func Event(e *winnowv1.Event) (ingest.Event, error) {
	at, ok := Time(e.GetTime())
	if !ok {
		return ingest.Event{}, errors.New("time is outside the years 1 to 9999")
	}
	return ingest.Event{
		ID: e.GetId(), User: e.GetUser(), Item: e.GetItem(), Action: e.GetAction(),
		Time: at, Value: e.GetValue(), HasValue: e.Value != nil,
	}, nil
}

// Item converts a message, as [Event] does.
func Item(item *winnowv1.Item) (ingest.Item, error) {
	published, ok := Time(item.GetPublished())
	if !ok {
		return ingest.Item{}, errors.New("published is outside the years 1 to 9999")
	}
	expires, ok := Time(item.GetExpires())
	if !ok {
		return ingest.Item{}, errors.New("expires is outside the years 1 to 9999")
	}
	return ingest.Item{ID: item.GetId(), Published: published, Expires: expires, Attributes: item.GetAttributes()}, nil
}

// User converts a message, as [Event] does.
func User(user *winnowv1.User) (ingest.User, error) {
	return ingest.User{ID: user.GetId(), Attributes: user.GetAttributes()}, nil
}

// Time gives the zero time for an unset timestamp, where AsTime gives 1970.
func Time(ts *timestamppb.Timestamp) (t time.Time, ok bool) {
	if ts == nil {
		return time.Time{}, true
	}
	return ts.AsTime(), ts.IsValid()
}
