package files

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/internal/table"
)

var (
	exponentTime = regexp.MustCompile(`^(\d)[.,]?(\d*)[eE]\+?(\d\d?)$`)
	// The date, then the clock, AM or PM, and all that follows, which is the zone.
	spelledTime = regexp.MustCompile(`^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(.+?)` +
		`(?:(?:T|,? )(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(.*))?$`)
	// The year after the clock, as date(1) and Twitter write it.
	trailingYear = regexp.MustCompile(`^((?:[A-Z]{3} )?[A-Z]{3} \d\d?)( \d\d:\d\d.*) (\d{4})$`)
	// UTC or an offset, and then perhaps the zone's name: EST, (CET), [Europe/Paris] or -03.
	zoneText = regexp.MustCompile(`^(?:Z\b|(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?|UTC\b|GMT\b) ?` +
		`(\([^()]+\)|\[[^\[\]]+\]|[A-Z][A-Z_ ]*(?:/[\w/+-]+)?|(?:UTC|GMT)?[+-][\d:]+)?$`)
	offsetText = regexp.MustCompile(`^(?:UTC|GMT)?[+-]`)
	yearLast   = regexp.MustCompile(`^\d\d?([/-])\d\d?[/-]\d{4}$`)
)

func timeError(text, why string) error {
	return fmt.Errorf("%s %s; write times as 2023-11-21 00:48:45 (UTC), RFC 3339, or epoch seconds or milliseconds", table.Quote(text), why)
}

// parseTime reads any spelling that has one meaning. No zone means UTC.
func parseTime(text string) (time.Time, error) {
	whole, fraction, _ := strings.Cut(strings.Replace(text, ",", ".", 1), ".")
	if whole != "" && isDigits(whole) && isDigits(fraction) {
		return parseEpoch(text, whole, fraction)
	}
	if len(text) > 10 {
		layout := time.DateTime
		if text[10] == 'T' {
			layout = time.RFC3339
		} else if text[len(text)-3] == ':' && len(text) > len(time.DateTime) {
			layout += "Z07:00" // as pandas writes a time with a zone
		}
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	if m := exponentTime.FindStringSubmatch(text); m != nil {
		digits := m[1] + m[2]
		if len(digits) < 10 {
			return time.Time{}, timeError(text, "was saved as a rounded number")
		}
		exponent, _ := strconv.Atoi(m[3])
		digits += strings.Repeat("0", exponent)
		return parseEpoch(text, digits[:exponent+1], digits[exponent+1:])
	}
	return parseSpelled(text)
}

func isDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// parseEpoch tells the unit by the number of digits: from 1973 to 2286 seconds
// have nine or ten, and each finer unit has three more.
func parseEpoch(text, whole, fraction string) (time.Time, error) {
	whole = strings.TrimLeft(whole, "0")
	n := len(whole)
	if n < 9 || n > 19 || n%3 == 2 {
		return time.Time{}, timeError(text, "is ambiguous: it is no epoch time since 1973, and may be a date without dashes, a year or a spreadsheet's day number")
	}
	cut := 9 + n%3
	seconds, _ := strconv.ParseInt(whole[:cut], 10, 64)
	nanos, _ := strconv.ParseInt((whole[cut:] + fraction + "000000000")[:9], 10, 64)
	t := time.Unix(seconds, nanos).UTC()
	// 202311210048 is also a day in 1976, and 2023112100 one in 2034.
	if strings.HasPrefix(whole, "20") && (n == 12 || n == 10 && t.After(time.Now())) {
		if _, err := time.Parse("200601021504"[:n], whole); err == nil {
			return time.Time{}, timeError(text, "is ambiguous: it may be an epoch time or a date without dashes")
		}
	}
	return t, nil
}

// offsetOf returns a zone, given in upper case, as +0530, or "" if there is none. The
// offset decides: a name such as CST has several meanings, so alone it is refused.
func offsetOf(zone string) (string, bool) {
	if zone == "" {
		return "", true
	}
	m := zoneText.FindStringSubmatch(zone)
	if m == nil {
		return "", false
	}
	sign, hours, minutes, name := cmp.Or(m[1], "+"), m[2], cmp.Or(m[3], "00"), m[4]
	offset := sign + "00"[len(hours):] + hours + minutes
	switch {
	case offsetText.MatchString(name): // a zone with no name repeats its offset
		again, ok := offsetOf(name)
		return offset, ok && again == offset
	case slices.ContainsFunc(strings.Fields(name), func(word string) bool { return word == "AM" || word == "PM" }):
		return "", false // it belongs to the clock, and would be lost
	}
	return offset, true
}

func parseSpelled(text string) (time.Time, error) {
	unknown := func() (time.Time, error) { return time.Time{}, timeError(text, "is not a time") }
	upper := strings.ToUpper(strings.Join(strings.Fields(text), " "))
	upper, _, _ = strings.Cut(upper, " M=") // Go prints its monotonic clock after the zone
	upper = trailingYear.ReplaceAllString(upper, "$1 $3$2")
	if t, err := time.Parse("20060102T150405Z0700", upper); err == nil {
		return t.UTC(), nil
	}
	m := spelledTime.FindStringSubmatch(upper)
	if m == nil {
		return unknown()
	}
	date, clock, half := m[1], m[2], m[3]
	zone, ok := offsetOf(m[4])
	if !ok {
		return unknown()
	}

	layouts := []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006",
	}
	if d := yearLast.FindStringSubmatch(date); d != nil {
		layouts = []string{"2" + d[1] + "1" + d[1] + "2006", "1" + d[1] + "2" + d[1] + "2006"}
	}
	var rest string // the layout of what follows the date
	value := strings.ReplaceAll(date, ",", "")
	if clock != "" {
		rest = " 15:04"
		if half != "" {
			rest = " 3:04"
		}
		if strings.Count(clock, ":") == 2 {
			rest += ":05"
		}
		rest += "PM"[:len(half)] + "-0700"[:len(zone)]
		value += " " + clock + half + zone
	}
	var found []time.Time
	for _, layout := range layouts {
		if t, err := time.Parse(layout+rest, value); err == nil {
			found = append(found, t.UTC())
		}
	}
	switch {
	case len(found) == 0:
		return unknown()
	case !found[0].Equal(found[len(found)-1]):
		return time.Time{}, timeError(text, "is ambiguous: the day or the month may come first")
	}
	return found[0], nil
}
