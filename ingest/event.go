package ingest

import "time"

// An Event is one thing that a user did with an item.
type Event struct {
	// ID makes the event count once however often it arrives. When it is
	// empty the event is known by its other fields, as they were sent.
	ID     string
	User   string
	Item   string
	Action string
	// Time is when it happened. A zero or future time means when it was received.
	Time time.Time
	// Value is a rating, a watch time or the like. It counts only if HasValue,
	// and must be within ±1e18.
	Value    float64
	HasValue bool
}

// An Item is an entry of the catalogue, and its attributes as text.
type Item struct {
	ID string
	// Published orders the newest list, where the time of the item's earliest
	// event stands in if it is zero. It is also the attribute "published", in
	// Unix seconds. No feed serves the item before then.
	Published time.Time
	// Expires is when feeds stop serving the item. Zero leaves the stored time, which
	// at first is never.
	Expires    time.Time
	Attributes map[string]string
}

// A User is a user's attributes as text.
type User struct {
	ID         string
	Attributes map[string]string
}
