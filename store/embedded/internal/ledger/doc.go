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
// Counting an event reads nothing from disk. A counter's row, an item's similar list and a
// user's views are each stored as a sequence of changes, and a checkpoint appends the new
// ones without looking at the old. A reader takes what is stored, adds what is pending,
// and folds the two together. So the cost of an event does not depend on the size of the
// catalogue, or on what is cached.
//
// # Locks
//
// One goroutine at a time may change the ledger: the one that holds the write lock, which
// it keeps while it waits for the disk. Readers never take that lock. They share a mutex
// with the writer, which guards memory and is never held during I/O. The writer may read
// without the mutex whatever only the writer changes.
package ledger
