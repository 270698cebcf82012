package cli

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
)

// inputFlags name the files that a command reads, and say how.
type inputFlags struct {
	events, items, users, sets             string
	eventsHeader, itemsHeader, usersHeader string
	columns, action, separator             string
	earlyTimes                             bool
	wholeLists                             string   // only an import has them
	attributes                             []string // only a replay has them
}

func (f *inputFlags) addTo(cmd *cobra.Command) {
	f.addEventsTo(cmd)
	cmd.Flags().StringVar(&f.items, "items", "", "file of items and their attributes")
	cmd.Flags().StringVar(&f.users, "users", "", "file of users and their attributes")
	cmd.Flags().StringVar(&f.sets, "sets", "", "file of sets, with the columns set and member")
	cmd.Flags().StringVar(&f.itemsHeader, "items-header", "", "the names of its columns, in order, if the file of items has no header")
	cmd.Flags().StringVar(&f.usersHeader, "users-header", "", "the names of its columns, in order, if the file of users has no header")
}

func (f *inputFlags) addEventsTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.events, "events", "", "file of events: CSV, JSON Lines or Parquet, perhaps under gzip or zstd; - is standard input")
	cmd.Flags().StringVar(&f.eventsHeader, "events-header", "", "the names of its columns, in order, if the file of events has no header")
	cmd.Flags().StringVar(&f.columns, "columns", "", "the column of each field, as in user=userId,item=movieId,time=timestamp; for events with no header, user=1,item=2,time=4")
	cmd.Flags().StringVar(&f.action, "action", "", "action of the events that have none")
	cmd.Flags().BoolVar(&f.earlyTimes, "early-times", false, "accept events dated up to 1970-01-01, which otherwise are taken for mistakes")
	addSeparatorFlag(cmd, &f.separator)
}

func addSeparatorFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "separator", "", `what stands between cells, such as :: or \t; without it, it is found`)
}

// parseSeparator reads \t as a tab, which is hard to type in a shell.
func parseSeparator(flag string) string { return strings.ReplaceAll(flag, `\t`, "\t") }

func splitHeader(flag string) []string {
	if flag == "" {
		return nil
	}
	return strings.Split(flag, ",")
}

// open opens one of the files under a progress bar. An empty path has no rows.
func (f *inputFlags) open(cmd *cobra.Command, path, header string) (file files.File, done func(), err error) {
	columns, err := files.ParseColumns(f.columns)
	if err != nil || path == "" {
		return file, func() {}, err
	}
	in, err := openInput(cmd, path)
	if err != nil {
		return file, nil, err
	}
	reader, bar := in.withProgress(cmd.ErrOrStderr())
	config := files.Config{Name: in.name, Columns: columns, Action: f.action, EarlyTimes: f.earlyTimes, Header: splitHeader(header), Separator: parseSeparator(f.separator)}
	return files.File{Reader: reader, Config: config}, func() { _, _ = bar.Close(), in.Close() }, nil
}

// streamEvents reads the events as they are needed, in the order of the file.
func (f *inputFlags) streamEvents(cmd *cobra.Command) (iter.Seq2[ingest.Event, error], error) {
	if _, err := files.ParseColumns(f.columns); err != nil {
		return nil, err
	}
	return func(yield func(ingest.Event, error) bool) {
		file, done, err := f.open(cmd, f.events, f.eventsHeader)
		if err != nil {
			yield(ingest.Event{}, err)
			return
		}
		defer done()
		files.Events(file.Reader, file.Config)(yield)
	}, nil
}

func (f *inputFlags) paths() []string {
	return []string{f.events, f.items, f.users, f.sets, f.wholeLists}
}

func checkStandardInput(paths []string) error {
	if first := slices.Index(paths, "-"); first >= 0 && slices.Contains(paths[first+1:], "-") {
		return errors.New("only one file can be read from standard input")
	}
	return nil
}

// read reads all the files to their ends.
func (f *inputFlags) read(cmd *cobra.Command, schema featureclient.Schema) (*files.Dataset, error) {
	if err := checkStandardInput(f.paths()); err != nil {
		return nil, err
	}
	in := files.Inputs{Schema: schema, Attributes: f.attributes}
	for _, flag := range []struct {
		path, header string
		into         *files.File
	}{
		{f.events, f.eventsHeader, &in.Events},
		{f.items, f.itemsHeader, &in.Items},
		{f.users, f.usersHeader, &in.Users},
		{f.sets, "", &in.Sets},
		{f.wholeLists, "", &in.Lists},
	} {
		file, done, err := f.open(cmd, flag.path, flag.header)
		if err != nil {
			return nil, err
		}
		defer done()
		*flag.into = file
	}
	data, err := files.Load(cmd.Context(), in)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(data.Items.NumbersAsText, data.Users.NumbersAsText) {
		fmt.Fprintf(cmd.ErrOrStderr(), "the column %q is read as text, since a value such as 2,5 or 1,234.5 may be a list; "+
			"if it holds numbers, declare it as a float under features.attributes in --config\n", name)
	}
	return data, nil
}

// An input is an open file, or standard input.
type input struct {
	io.Reader
	name string
	file *os.File // nil for standard input
	size int64    // -1 for a stream
}

func openInput(cmd *cobra.Command, path string) (*input, error) {
	if path == "-" {
		return &input{Reader: cmd.InOrStdin(), name: "standard input", size: -1}, nil
	}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; name one file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	in := &input{Reader: f, name: path, file: f, size: -1}
	if info != nil && info.Mode().IsRegular() {
		in.size = info.Size()
	}
	return in, nil
}

func (in *input) Close() error {
	if in.file == nil {
		return nil
	}
	return in.file.Close()
}

// withProgress returns a reader of the input that moves a bar. A regular file can
// still be read in any order, which spares Parquet a copy.
func (in *input) withProgress(w io.Writer) (io.Reader, *progressbar.ProgressBar) {
	bar := newProgress(w, "reading "+in.name, in.size, progressbar.OptionShowBytes(true))
	if in.size >= 0 {
		return io.NewSectionReader(progressAt{in.file, bar}, 0, in.size), bar
	}
	return new(progressbar.NewReader(in.Reader, bar)), bar
}

type progressAt struct {
	file io.ReaderAt
	bar  *progressbar.ProgressBar
}

func (p progressAt) ReadAt(b []byte, offset int64) (int, error) {
	n, err := p.file.ReadAt(b, offset)
	_ = p.bar.Add(n) // a terminal that has gone must not stop the read
	return n, err
}

func overwrites(output, input string) bool {
	out, errOut := os.Stat(output)
	in, errIn := os.Stat(input)
	return errOut == nil && errIn == nil && os.SameFile(out, in)
}
