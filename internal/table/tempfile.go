package table

import (
	"errors"
	"os"
)

// A TempFile is a temporary file that is removed when it is closed.
type TempFile struct {
	*os.File
	unlinked bool
}

// NewTempFile creates a file in dir, or in the system's temporary folder if dir is "".
func NewTempFile(dir string) (*TempFile, error) {
	f, err := os.CreateTemp(dir, "winnow-*")
	if err != nil {
		return nil, err
	}
	// Where an open file can lose its name, not even kill -9 leaves it behind.
	return &TempFile{File: f, unlinked: os.Remove(f.Name()) == nil}, nil
}

// Close closes the file and removes it.
func (f *TempFile) Close() error {
	err := f.File.Close()
	if !f.unlinked {
		err = errors.Join(err, os.Remove(f.Name()))
	}
	return err
}
