package embedded

import "context"

// SendNotes gives the shared store of a mirror what the Flink job needs to go on exactly where this
// store stops: each user's votes, and each item's date, among other things. It is the last
// step before a hand-over, and nothing may be written in between.
func (s *Store) SendNotes(ctx context.Context) error { return s.ledger.SendNotes(ctx) }
