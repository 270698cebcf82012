package ranking

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/winnowfeed/winnow/pipeline"
)

// The id of a user who is merged into another leaves the stores, but their exposures still have it.
// A hash stands in for it, in the list of merges and in their events, so that the two can be matched.

// MergedPrefix begins the name of a list of the users who were merged into another.
const MergedPrefix = "#merged/"

// UserHash hides a numeric id too, which [pipeline.IDOf] would not.
func UserHash(user string) pipeline.ID {
	sum := sha256.Sum256([]byte(user))
	return pipeline.ID(binary.BigEndian.Uint64(sum[:]))
}

// MergedName names the list of those who were merged into the user of a hash. It also serves
// as a made-up id for that user.
func MergedName(hash pipeline.ID) string { return fmt.Sprintf("%s%016x", MergedPrefix, uint64(hash)) }

// UserKey returns the same text for a user's id and for the made-up id that stands for it.
func UserKey(user string) string {
	if strings.HasPrefix(user, MergedPrefix) {
		return user
	}
	return MergedName(UserHash(user))
}
