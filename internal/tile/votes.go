package tile

// VotesKey is the same for filters that count once a user and can share a table of votes, since
// they take the same events. It is 0 for the filters that count every event.
func (f Filter) VotesKey() int32 {
	if !f.Once {
		return 0
	}
	events := Filter{Actions: f.Actions, UndoneBy: f.UndoneBy, Once: true, Valued: f.Valued || f.MinValue != nil}
	return int32(events.Hash()) | 1
}
