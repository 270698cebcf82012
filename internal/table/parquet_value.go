package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// A formatter appends a Parquet value as text. It spells the value as pandas
// does in a CSV file, so that both files of one table store the same attributes.
type formatter func(dst []byte, v parquet.Value) ([]byte, error)

const (
	localLayout = "2006-01-02 15:04:05.999999999"
	utcLayout   = localLayout + "-07:00"

	secondsInDay = 24 * 60 * 60
	julianEpoch  = 2_440_588 // the Julian day of 1970-01-01
	maxScale     = 1000      // of a decimal; real ones stop at 76
)

func logicalType(c *parquet.Column) format.LogicalTypeValue {
	if logical := c.Type().LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func formatterOf(leaf *parquet.Column) (kind, formatter) {
	switch logical := logicalType(leaf).(type) {
	case *format.TimestampType:
		if logical.IsAdjustedToUTC {
			return bare, timeFormatter(logical.Unit, utcLayout)
		}
		return bare, timeFormatter(logical.Unit, localLayout)
	case *format.TimeType:
		return bare, timeFormatter(logical.Unit, "15:04:05.999999999")
	case *format.DateType:
		return bare, appendDate
	case *format.DecimalType:
		return bare, decimalFormatter(int(logical.Scale))
	case *format.UUIDType:
		return quoted, appendUUID
	case *format.Float16Type:
		return float32Number, appendFloat16
	case *format.IntType:
		if !logical.IsSigned {
			return bare, appendUnsigned
		}
	}
	switch leaf.Type().Kind() {
	case parquet.Float:
		return float32Number, appendPlain
	case parquet.Double:
		return float64Number, appendPlain
	case parquet.ByteArray, parquet.FixedLenByteArray:
		return quoted, appendPlain
	default:
		return bare, appendPlain
	}
}

func appendPlain(dst []byte, v parquet.Value) ([]byte, error) {
	switch v.Kind() {
	case parquet.Boolean:
		if v.Boolean() {
			return append(dst, "True"...), nil
		}
		return append(dst, "False"...), nil
	case parquet.Int32, parquet.Int64:
		return strconv.AppendInt(dst, signed(v), 10), nil
	case parquet.Int96: // the timestamp of Spark and Hive: nanoseconds, then the day
		words := v.Int96()
		at := time.Unix((int64(words[2])-julianEpoch)*secondsInDay, int64(words[1])<<32|int64(words[0]))
		return at.UTC().AppendFormat(dst, localLayout), nil
	case parquet.Float:
		return appendFloat(dst, float64(v.Float()), 32), nil
	case parquet.Double:
		return appendFloat(dst, v.Double(), 64), nil
	default:
		text := v.ByteArray()
		if len(text) > maxRowBytes {
			return nil, errLongRow
		}
		if !utf8.Valid(text) {
			return nil, errors.New("the column holds bytes that are not UTF-8 text; drop it, or decode it")
		}
		return append(dst, text...), nil
	}
}

func signed(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func appendUnsigned(dst []byte, v parquet.Value) ([]byte, error) {
	if v.Kind() == parquet.Int32 {
		return strconv.AppendUint(dst, uint64(v.Uint32()), 10), nil
	}
	return strconv.AppendUint(dst, v.Uint64(), 10), nil
}

// appendFloat appends the fewest digits that give x back, as NumPy does. A large
// number gets an exponent, which shows that it may have been rounded.
func appendFloat(dst []byte, x float64, bits int) []byte {
	large := 1e16
	if bits == 32 {
		large = 1e6
	}
	if size := math.Abs(x); size >= large || size < 1e-4 && size != 0 {
		return strconv.AppendFloat(dst, x, 'e', -1, bits)
	}
	if dst = strconv.AppendFloat(dst, x, 'f', -1, bits); x == math.Trunc(x) {
		dst = append(dst, ".0"...)
	}
	return dst
}

func appendFloat16(dst []byte, v parquet.Value) ([]byte, error) {
	bits := binary.LittleEndian.Uint16(v.ByteArray())
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	x := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		x = math.Ldexp(fraction, -24)
	case exponent == 0x1f && fraction == 0:
		x = math.Inf(1)
	case exponent == 0x1f:
		x = math.NaN()
	}
	if bits>>15 == 1 {
		x = -x
	}
	return appendFloat(dst, x, 32), nil
}

func timeFormatter(unit format.TimeUnit, layout string) formatter {
	perSecond := int64(time.Second / unit.Value.Duration())
	return func(dst []byte, v parquet.Value) ([]byte, error) {
		n := signed(v)
		return time.Unix(n/perSecond, n%perSecond*(1e9/perSecond)).UTC().AppendFormat(dst, layout), nil
	}
}

func appendDate(dst []byte, v parquet.Value) ([]byte, error) {
	return time.Unix(signed(v)*secondsInDay, 0).UTC().AppendFormat(dst, time.DateOnly), nil
}

func appendUUID(dst []byte, v parquet.Value) ([]byte, error) {
	b := v.ByteArray()
	return fmt.Appendf(dst, "%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), nil
}

// decimalFormatter writes an integer with a point before its last scale digits.
func decimalFormatter(scale int) formatter {
	var n, wrap big.Int
	return func(dst []byte, v parquet.Value) ([]byte, error) {
		if scale < 0 || scale > maxScale {
			return nil, fmt.Errorf("a decimal with the scale %d is not read", scale)
		}
		if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
			n.SetInt64(signed(v))
		} else {
			// The bytes are big-endian two's complement.
			b := v.ByteArray()
			if n.SetBytes(b); len(b) > 0 && b[0] >= 0x80 {
				n.Sub(&n, wrap.Lsh(wrap.SetInt64(1), uint(8*len(b))))
			}
		}
		if n.Sign() < 0 {
			dst = append(dst, '-')
		}
		dst = fmt.Appendf(dst, "%0*d", scale+1, n.Abs(&n))
		if scale > 0 {
			dst = slices.Insert(dst, len(dst)-scale, '.')
		}
		return dst, nil
	}
}
