package ranking

import (
	"fmt"

	"github.com/winnowfeed/winnow/pipeline"
)

// The built-in lists, and how the names of their families begin.
const (
	Newest        = "newest"
	TopPrefix     = "top/"
	RecentPrefix  = "recent/"
	SimilarPrefix = "similar/"
)

// Bookmark is stored among the lists, but holds how far a stream has been read.
const Bookmark = "bookmark"

// Shards is the number of lists that a counter's top list is split into.
const Shards = 32

// ShardLength returns the most entries in one shard. A list fades if it has a window or a half-life.
func ShardLength(fades bool) int {
	if fades {
		return 128
	}
	return 2048
}

// Shard returns the shard that holds id: the top five bits of a Fibonacci hash,
// which spreads ids that step by any constant.
func Shard(id pipeline.ID) int { return int(uint64(id) * 0x9E3779B97F4A7C15 >> 59) }

// TopName names a counter's top list by what it counts, so that renaming the
// counter changes nothing.
func TopName(filter uint64, window int64) string {
	return fmt.Sprintf("%s%016x/%d", TopPrefix, filter, window)
}

// ShardNames returns the names of the shards of a top list.
func ShardNames(top string) []string {
	names := make([]string, Shards)
	for i := range names {
		names[i] = fmt.Sprintf("%s/%02d", top, i)
	}
	return names
}
