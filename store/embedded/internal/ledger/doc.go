// Package ledger turns events into counters, lists and viewed history, inside the
// embedded store.
//
// # The log, and checkpoints
//
// A write is acknowledged after one append to the log. All that follows from its events
// is then added to the pending changes, in memory. Every so often a checkpoint stores the
// pending changes together with the position in the log that they reach. After a crash,
// the ledger reads the log again from that position, so a restart does a bounded amount
// of work however long the log is.
//
// # Values that grow at their end
//
// A counter's row, an item's similar list and a user's views are each stored as a sequence of
// changes, and a checkpoint appends the new ones without looking at the old. A reader takes
// what is stored, adds what is pending, and folds the two together. So an event reads none of
// them from disk. It looks up only whether it is a repeat, and at times its user's recent list
// and votes, and its item's attributes.
//
// # Votes
//
// A counter that counts once a user sums up votes and not events. A vote is a user's latest event
// for an item. When a later one replaces it, the row takes the old one back and adds the new.
//
// # Locks
//
// One goroutine at a time may change the ledger: the one that holds the write lock, which
// it keeps while it waits for the disk. Readers never take that lock. They share a mutex
// with the writer, which guards memory and is never held during I/O. The writer may read
// without the mutex whatever only the writer changes.
//
// # Failures
//
// After a change fails, the disk may or may not hold it. So the next change throws away the
// state in memory and loads it again, as a restart would. A change that is sure to have left
// the two in agreement spares that work by marking its error as harmless. A failed checkpoint
// is never harmless: if it did reach the disk, the next would append its changes a second time.
package ledger
