package pagelog

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/wire"
)

// The index takes at most 16 MiB.
const blockBytes, maxBlocks = 64 << 10, 256

// A requestIndex remembers whose the latest requests were. Every request adds to it and only a
// person looks in it, so it is a list to be scanned. Being plain bytes, it costs the garbage
// collector nothing.
type requestIndex struct {
	mu sync.Mutex
	// blocks are oldest first. A record is the hash of a request's id, and then its user.
	blocks [][]byte
}

func (x *requestIndex) add(requestID, user string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	size := 8 + binary.MaxVarintLen16 + len(user)
	if n := len(x.blocks); n == 0 || len(x.blocks[n-1])+size > blockBytes {
		if n == maxBlocks {
			x.blocks = slices.Delete(x.blocks, 0, 1)
		}
		x.blocks = append(x.blocks, make([]byte, 0, blockBytes))
	}
	last := &x.blocks[len(x.blocks)-1]
	*last = wire.AppendString(binary.LittleEndian.AppendUint64(*last, xxhash.Sum64String(requestID)), user)
}

// users returns the latest users to have made a request with this id, at most limit of them.
// There can be several, since callers choose their own ids.
func (x *requestIndex) users(requestID string, limit int) (users []string) {
	x.mu.Lock()
	blocks := slices.Clone(x.blocks) // Records never change, so they can be read without the lock.
	x.mu.Unlock()
	wanted := xxhash.Sum64String(requestID)
	for _, block := range slices.Backward(blocks) {
		var matches [][]byte
		for in := wire.NewReader(block); in.More(); {
			if hash, user := in.Uint64(), in.Bytes(); hash == wanted {
				matches = append(matches, user)
			}
		}
		for _, user := range slices.Backward(matches) {
			if !slices.Contains(users, string(user)) {
				users = append(users, string(user))
			}
			if len(users) == limit {
				return users
			}
		}
	}
	return users
}
