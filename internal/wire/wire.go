// Package wire reads and writes the fields of stored values. A Reader never
// panics, whatever its input, and is for one goroutine.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Version is the first byte of every stored value.
const Version = 1

// ErrCorrupt marks a stored value that is cut short or malformed.
var ErrCorrupt = errors.New("corrupt value")

// AppendString appends s after its length, so that no string's encoding is a
// prefix of another's.
func AppendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// A Reader takes fields off the front of a value. After its first failure it
// returns zeros, so a caller checks Err once, at the end.
type Reader struct {
	rest []byte
	err  error
}

// Open checks the version of a value and returns a Reader of what follows.
func Open(value []byte) Reader {
	switch {
	case len(value) == 0:
		return Reader{err: ErrCorrupt}
	case value[0] != Version:
		return Reader{err: fmt.Errorf("%w: format version %d, where this build reads %d", ErrCorrupt, value[0], Version)}
	}
	return Reader{rest: value[1:]}
}

// NewReader returns a Reader of bytes that have no version before them.
func NewReader(value []byte) Reader { return Reader{rest: value} }

// Len returns how many bytes are left.
func (r *Reader) Len() int { return len(r.rest) }

// More reports whether anything is left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// End is Err for a value that should have been read to its last byte.
func (r *Reader) End() error {
	if r.More() {
		r.Fail()
	}
	return r.err
}

// Fail marks the value as corrupt.
func (r *Reader) Fail() {
	r.rest = nil
	if r.err == nil {
		r.err = ErrCorrupt
	}
}

// Uvarint reads an unsigned varint.
func (r *Reader) Uvarint() uint64 {
	// Nearly all stored numbers take at most three bytes.
	if b := r.rest; len(b) >= 3 {
		switch {
		case b[0] < 0x80:
			r.rest = b[1:]
			return uint64(b[0])
		case b[1] < 0x80:
			r.rest = b[2:]
			return uint64(b[0]&0x7f) | uint64(b[1])<<7
		case b[2] < 0x80:
			r.rest = b[3:]
			return uint64(b[0]&0x7f) | uint64(b[1]&0x7f)<<7 | uint64(b[2])<<14
		}
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Count reads how many fields follow. Each takes a byte at least, which bounds it.
func (r *Reader) Count() int { return int(r.Index(len(r.rest) + 1)) }

// Index reads an unsigned varint that must be below n.
func (r *Reader) Index(n int) uint32 {
	v := r.Uvarint()
	if v >= uint64(max(n, 0)) {
		r.Fail()
		return 0
	}
	return uint32(v)
}

// Varint reads a zigzag varint.
func (r *Reader) Varint() int64 {
	u := r.Uvarint()
	return int64(u>>1) ^ -int64(u&1)
}

// Uint64 reads eight bytes, little-endian.
func (r *Reader) Uint64() uint64 {
	if len(r.rest) < 8 {
		r.Fail()
		return 0
	}
	v := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return v
}

// Bytes reads what [AppendString] wrote. The result is part of the value.
func (r *Reader) Bytes() []byte {
	n := r.Uvarint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

// Rest reads all that is left. The result is part of the value.
func (r *Reader) Rest() []byte {
	b := r.rest
	r.rest = nil
	return b
}
