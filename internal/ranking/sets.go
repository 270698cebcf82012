package ranking

import (
	"strconv"
	"strings"
)

// SetPrefix begins the name of a list that holds a set. All its scores are 0, so its entries
// are in order of id.
const SetPrefix = "#set/"

// SplitSet takes a set's name apart at its first slash: follows/u42 is the set of the kind
// follows that the user u42 owns. A name with no slash has no owner.
func SplitSet(set string) (kind, owner string) {
	kind, owner, _ = strings.Cut(set, "/")
	return kind, owner
}

// SetsOf begins the names of the lists that hold a user's sets, and no others. The kind follows.
func SetsOf(owner string) string { return SetPrefix + strconv.Itoa(len(owner)) + ":" + owner + "/" }

// SetName names the list that holds a set.
func SetName(set string) string {
	kind, owner := SplitSet(set)
	return SetsOf(owner) + kind
}
