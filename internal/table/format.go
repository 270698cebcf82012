package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A signature is the bytes by which a format is known, and where they are.
type signature struct {
	offset int
	bytes  string
}

func (s signature) matches(start []byte) bool {
	return len(start) >= s.offset && bytes.HasPrefix(start[s.offset:], []byte(s.bytes))
}

var (
	gzipSignature = signature{0, "\x1f\x8b"}
	zstdSignature = signature{0, "\x28\xb5\x2f\xfd"}
	// pzstd begins with a frame that decoders skip.
	pzstdSignature = signature{0, "\x50\x2a\x4d\x18"}
	// The fifth byte opens a Thrift structure, which a column called PAR1 does not.
	parquetSignature = signature{0, "PAR1\x15"}
)

const (
	signatureBytes = 512 // holds every signature
	saveAs         = "save the table as CSV or Parquet"
	unpack         = "unpack it, or compress the table alone with gzip or zstd"
)

// unreadFormats are the formats that people have and this package does not read.
var unreadFormats = []struct {
	signature
	name, fix string
}{
	{signature{0, "PK\x03\x04"}, "a zip archive or a workbook (.xlsx, .ods)", "unpack the archive, or save the sheet as CSV"},
	{signature{0, "\xd0\xcf\x11\xe0"}, "an Excel workbook (.xls)", saveAs},
	{signature{257, "ustar\x00"}, "a tar archive", unpack},
	{signature{257, "ustar  \x00"}, "a tar archive", unpack},
	{signature{0, "7z\xbc\xaf"}, "a 7z archive", unpack},
	{signature{0, "Rar!\x1a"}, "a RAR archive", unpack},
	{signature{4, "1AY&SY"}, "compressed with bzip2", unpack},
	{signature{0, "\xfd7zXZ"}, "compressed with xz", unpack},
	{signature{0, "\x04\x22\x4d\x18"}, "compressed with LZ4", unpack},
	{signature{0, "\xff\x06\x00\x00sNaPpY"}, "compressed with Snappy", unpack},
	{gzipSignature, "compressed twice", unpack},
	{zstdSignature, "compressed twice", unpack},
	{signature{0, "PARE\x1c"}, "encrypted Parquet", saveAs},
	{signature{0, "ARROW1\x00"}, "an Arrow or Feather file", saveAs},
	{signature{0, "\xff\xff\xff\xff"}, "an Arrow stream", saveAs},
	{signature{0, "Obj\x01"}, "an Avro file", saveAs},
	{signature{0, "SQLite format 3\x00"}, "an SQLite database", saveAs},
	{signature{8, "DUCK\x40\x00"}, "a DuckDB database", saveAs},
	{signature{0, "\x89HDF"}, "an HDF5 file", saveAs},
	{signature{0, "\x93NUMPY"}, "a NumPy array", saveAs},
	{signature{0, "\x80\x04"}, "a Python pickle", saveAs},
	{signature{0, "\x80\x05"}, "a Python pickle", saveAs},
	{signature{0, "%PDF-"}, "a PDF document", saveAs},
	{signature{0, "<?xml"}, "an XML document", saveAs},
	{signature{0, "<!DOCTYPE"}, "a web page", saveAs},
	{signature{0, "version https://git-lfs"}, "a Git LFS pointer", "fetch the file with git lfs pull"},
}

// open tells the format of in from its first bytes, and prepares to read rows.
func (r *Reader) open(in io.Reader) error {
	whole := sectionOf(in)
	content, start, err := peek(in)
	if err != nil {
		return err
	}
	var expanded io.ReadCloser
	switch {
	case gzipSignature.matches(start):
		if expanded, err = gzip.NewReader(content); err != nil {
			return fmt.Errorf("read gzip: %w", err)
		}
	case zstdSignature.matches(start), pzstdSignature.matches(start):
		decoder, err := zstd.NewReader(content, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return fmt.Errorf("read zstd: %w", err)
		}
		expanded = decoder.IOReadCloser()
	}
	if expanded != nil {
		r.closers, whole = append(r.closers, expanded), nil
		if content, start, err = peek(expanding{expanded}); err != nil {
			return err
		}
	}
	if parquetSignature.matches(start) {
		return r.openParquet(whole, content)
	}
	for _, format := range unreadFormats {
		if format.matches(start) {
			return fmt.Errorf("the file is %s, which is not read; %s", format.name, format.fix)
		}
	}
	return r.openText(content)
}

// peek returns the first bytes of in, and a reader that still yields them.
func peek(in io.Reader) (io.Reader, []byte, error) {
	buffered := bufio.NewReaderSize(in, 64<<10)
	start, err := buffered.Peek(signatureBytes)
	if err == io.EOF {
		return bytes.NewReader(start), start, nil
	}
	return buffered, start, err
}

// sectionOf returns the rest of in for reading in any order, or nil if in is a
// stream such as a pipe.
func sectionOf(in io.Reader) *io.SectionReader {
	file, ok := in.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok {
		return nil
	}
	here, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	end, errEnd := file.Seek(0, io.SeekEnd)
	if _, err := file.Seek(here, io.SeekStart); errors.Join(errEnd, err) != nil {
		return nil
	}
	return io.NewSectionReader(file, here, end-here)
}

// expanding says, of a read that fails, that it was of compressed data.
type expanding struct{ io.Reader }

func (e expanding) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failed read, not the end
		err = fmt.Errorf("the compressed data is damaged or cut short: %w", err)
	}
	return n, err
}
