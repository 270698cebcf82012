package exposure

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// markPrefix and an hour name an empty file, which says that the records before that hour have expired.
const markPrefix = "expired-before-"

// Expire deletes the files that [Files] wrote in a folder, which need not exist, in hours that
// had ended by a time. It goes by their names, which a copy keeps. Several processes may call it at once.
func Expire(dir string, before time.Time) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var (
		expired []string
		end     time.Time
	)
	for _, entry := range entries { // They are in order of name, and so of time.
		hour, ok := hourIn(entry.Name(), prefix)
		if ok && strings.HasSuffix(entry.Name(), suffix) && !hour.Add(time.Hour).After(before) {
			expired, end = append(expired, entry.Name()), hour.Add(time.Hour)
		}
	}
	if len(expired) == 0 {
		return nil
	}
	// The mark comes first, so that no reader takes what is left for the whole log.
	if err := os.WriteFile(filepath.Join(dir, markPrefix+end.Format(hourLayout)), nil, 0o640); err != nil {
		return err
	}
	for _, entry := range entries {
		if hour, ok := hourIn(entry.Name(), markPrefix); ok && hour.Before(end) {
			expired = append(expired, entry.Name())
		}
	}
	var failures []error
	for _, name := range expired {
		if err := os.Remove(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// WholeSince returns the time from which a folder still has every record, or the zero time if
// [Expire] has deleted none. It is zero too for a path that is no folder, or that [Read] cannot read.
func WholeSince(path string) (since time.Time) {
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if hour, ok := hourIn(entry.Name(), markPrefix); ok {
			since = hour
		}
	}
	return since
}

// hourIn returns the hour that follows a prefix in a file's name.
func hourIn(name, prefix string) (hour time.Time, ok bool) {
	rest, ok := strings.CutPrefix(name, prefix)
	text, _, _ := strings.Cut(rest, "-")
	hour, err := time.Parse(hourLayout, text)
	return hour, ok && err == nil
}
