package files

import (
	"io"

	"github.com/winnowfeed/winnow/internal/table"
)

// A fileCopy holds the bytes of a file that is read twice, once to check it and once to store it.
// The file itself may be a pipe, or change meanwhile. The zero fileCopy is that of no file.
type fileCopy struct {
	config Config
	bytes  *table.TempFile
	size   int64
}

// fill copies a file while check reads it to its end.
func (c *fileCopy) fill(file File, check func(File) error) (err error) {
	if file.Reader == nil {
		return nil
	}
	if c.bytes, err = table.NewTempFile(""); err != nil {
		return err
	}
	c.config, file.Reader = file.Config, io.TeeReader(file.Reader, c.bytes)
	if err := check(file); err != nil {
		return err
	}
	c.size, err = c.bytes.Seek(0, io.SeekCurrent)
	return err
}

// open returns the file again, from its start.
func (c *fileCopy) open() File {
	if c.bytes == nil {
		return File{}
	}
	return File{Reader: io.NewSectionReader(c.bytes, 0, c.size), Config: c.config}
}

func (c *fileCopy) remove() {
	if c.bytes != nil {
		_ = c.bytes.Close() // Nothing but the copy is at stake, so a failure has no one to tell.
	}
}
