package files

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/internal/table"
)

// An output is a file of an export. It has a temporary name until it is whole, so that half
// of one is never imported.
type output struct {
	path  string
	file  *os.File
	table table.Writer
	rows  int
}

// outputs are the files of one export.
type outputs []*output

// create adds a file. It returns nil if the path is empty.
func (all *outputs) create(path string) (*output, error) {
	if path == "" {
		return nil, nil //nolint:nilnil // No file was asked for.
	}
	if format := formatOf(path); format != ".csv" && format != ".parquet" {
		return nil, fmt.Errorf("the name %s must end in .csv or .parquet, which chooses the format", path)
	}
	// Export has the flags of import, so a slip would otherwise replace the files meant for that.
	if _, err := os.Lstat(path); err == nil {
		return nil, fmt.Errorf("%s: %w; remove it, or give another name", path, fs.ErrExist)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(*all, func(other *output) bool { return strings.EqualFold(other.path, path) }) {
		return nil, fmt.Errorf("%s is given twice; each part of an export needs a file of its own", path)
	}
	file, err := os.OpenFile(path+"."+rand.Text()[:8]+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", path, err)
	}
	o := &output{path: path, file: file}
	*all = append(*all, o)
	return o, nil
}

func formatOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

func (o *output) start(headings []table.Heading) (err error) {
	if formatOf(o.path) == ".parquet" {
		o.table = table.NewParquetWriter(o.file, headings)
		return nil
	}
	o.table, err = table.NewCSVWriter(o.file, headings)
	return err
}

func (o *output) write(row []any) error {
	o.rows++
	return o.table.Write(row)
}

// commit ends all the files, and then gives them their names.
func (all *outputs) commit() error {
	for _, o := range *all {
		if err := cmp.Or(o.table.Close(), o.file.Sync(), o.file.Close()); err != nil {
			return fmt.Errorf("write %s: %w", o.path, err)
		}
	}
	for _, o := range *all {
		if err := os.Rename(o.file.Name(), o.path); err != nil {
			return err
		}
	}
	return nil
}

// discard removes the files that were not committed.
func (all *outputs) discard() {
	for _, o := range *all {
		_, _ = o.file.Close(), os.Remove(o.file.Name()) // Both fail after a commit.
	}
}
