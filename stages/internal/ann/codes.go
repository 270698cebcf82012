package ann

import "math"

const (
	floatsPerRegister = 8
	blockRows         = 32 // rows that are estimated together
	groupDimensions   = 4  // dimensions of one row that are adjacent in a block
	groupBytes        = blockRows * groupDimensions

	// A code is a number from -maxCode to maxCode, plus codeZero. A probe's numbers are smaller,
	// because the vector instruction adds two products in 16 bits.
	maxCode  = 127
	codeZero = 128
	maxProbe = 63
)

// codes holds rows of numbers at a byte each. The estimate of a row is its dot product with
// a probe, plus the row's offset.
type codes struct {
	stride int
	// bytes has blocks of rows. A block has the first group of dimensions of all its rows, then
	// the second, and so on.
	bytes []uint8
	// terms has, for each block, the scales of its rows and then their offsets. The rows that
	// pad the last block have the offset NaN, so they pass no floor.
	terms []float32
}

func newCodes(rows, stride int) codes {
	padded := roundUp(rows, blockRows)
	c := codes{stride: stride, bytes: make([]uint8, padded*stride), terms: make([]float32, 2*padded)}
	for row := rows; row < padded; row++ {
		c.setOffset(row, float32(math.NaN()))
	}
	return c
}

func (c *codes) blocks() int { return len(c.terms) / (2 * blockRows) }

// scaleAt returns the place of a row's scale in terms.
func scaleAt(row int) int { return row/blockRows*2*blockRows + row%blockRows }

func (c *codes) scale(row int) float32 { return c.terms[scaleAt(row)] }

func (c *codes) setOffset(row int, offset float32) { c.terms[scaleAt(row)+blockRows] = offset }

// set makes a row the difference of vector from origin, in deviations. It returns the sum of
// the squares of that difference.
func (c *codes) set(row int, s space, vector, origin []float32) (squares float64) {
	var largest float64
	for d, number := range vector {
		difference := math.Abs(float64((number - origin[d]) * s.inverse[d]))
		if squares += difference * difference; difference > largest {
			largest = difference
		}
	}
	if largest == 0 {
		return 0 // The scale is 0, so the bytes do not matter.
	}
	c.terms[scaleAt(row)] = float32(largest / maxCode)
	toCode := float32(maxCode / largest)
	bytes := c.bytes[row/blockRows*blockRows*c.stride+row%blockRows*groupDimensions:]
	for d, number := range vector {
		code := (number-origin[d])*s.inverse[d]*toCode + (codeZero + 0.5)
		bytes[d/groupDimensions*groupBytes+d%groupDimensions] = uint8(code)
	}
	return squares
}

// A probe is a query in the form that multiplies codes.
type probe struct {
	numbers []int8
	step    float32 // what 1 in numbers stands for
	excess  int32   // what codeZero adds to a dot product
}

func (p *probe) set(s space, query []float32) {
	var largest float64
	for d, number := range query {
		if size := math.Abs(float64(number * s.deviation[d])); size > largest {
			largest = size
		}
	}
	p.numbers, p.step, p.excess = p.numbers[:0], float32(largest/maxProbe), 0
	var toNumber float32
	if largest > 0 {
		toNumber = float32(maxProbe / largest)
	}
	for d, number := range query {
		// A conversion rounds toward zero, so the number is made positive for it.
		rounded := int32(number*s.deviation[d]*toNumber+(codeZero+0.5)) - codeZero
		p.numbers = append(p.numbers, int8(rounded))
		p.excess += codeZero * rounded
	}
}
