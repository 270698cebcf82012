package message

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// From 1973 to 2286 epoch seconds have nine or ten digits, and milliseconds
// three more. Any other number is more likely a mistake, such as 20231121.
var epochTime = regexp.MustCompile(`^([1-9]\d{8,9})(\d{3})?(?:\.(\d+))?$`)

// parseTime reads epoch seconds or milliseconds, or RFC 3339, in which a space
// may stand for the T and no zone means UTC. Programs write these times, so it
// takes fewer spellings than the reader of files does.
func parseTime(text string) (time.Time, error) {
	if m := epochTime.FindStringSubmatch(text); m != nil {
		seconds, _ := strconv.ParseInt(m[1], 10, 64)
		nanos, _ := strconv.ParseInt((m[2] + m[3] + "000000000")[:9], 10, 64)
		return time.Unix(seconds, nanos), nil
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	return time.Parse("2006-01-02T15:04:05", text)
}
