// Command asm generates the AVX2 kernels of package forest. Each mirrors a
// function of the portable path, which is the place to learn what it does.
// Run it with go generate ./stages/trees/internal/forest.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	maskBytes  = 32
	splitBytes = 12
	chunkSlots = 8
	maxChunks  = 32
	groupParts = 8
	blockRows  = 256
	window     = 4
	runRows    = 32 // rows that share a bit position in a mask's bytes
)

// Predicates of VCMPPD.
const (
	greater    = U8(0x1e)
	notGreater = U8(0x1a)
)

func main() {
	ConstraintExpr("amd64")
	cells()
	search()
	scatter()
	accumulate()
	split()
	encode()
	add()
	Generate()
}

func function(name, signature, doc string) {
	TEXT(name, NOSPLIT, signature)
	Doc(name + " " + doc)
	Pragma("noescape")
}

func number(name string) reg.Register { return Load(Param(name), GP64()) }
func pointer(name string) Mem         { return Mem{Base: number(name)} }

// loop starts a loop on a boundary of the instruction fetcher.
func loop(label string) {
	Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []Op{U8(32)}})
	Label(label)
}

// repeat ends a loop that counts n down to zero.
func repeat(label string, n reg.Register) {
	DECQ(n)
	JNZ(LabelRef(label))
}

func done() {
	VZEROUPPER()
	RET()
}

func zero() reg.VecVirtual {
	y := YMM()
	VPXOR(y, y, y)
	return y
}

func broadcast(word uint64) reg.VecVirtual {
	r, y := GP64(), YMM()
	MOVQ(U64(word), r)
	VMOVQ(r, y.AsX())
	VPBROADCASTQ(y.AsX(), y)
	return y
}

func or(a, b Op) reg.VecVirtual {
	y := YMM()
	VPOR(a, b, y)
	return y
}

func load(m Mem) reg.VecVirtual {
	y := YMM()
	VMOVDQU(m, y)
	return y
}

func cells() {
	function("cellsAVX2", "func(layout *float64, values *float64, cells *uint64, runs int)",
		"finds the cells of runs*32 values in the grid at layout.")
	grid, values, cells, n := pointer("layout"), pointer("values"), pointer("cells"), number("runs")
	field := func(i int) reg.VecVirtual {
		y := YMM()
		VBROADCASTSD(grid.Offset(8*i), y)
		return y
	}
	low, high, origin, first, shift, missing, band := field(0), field(1), field(2), field(3), field(4), field(5), field(6)
	magnitude := broadcast(1<<63 - 1)
	loop("run")
	for at := 0; at < 8*runRows; at += 32 {
		x, absent := load(values.Offset(at)), YMM()
		VANDPD(magnitude, x, absent)
		VCMPPD(notGreater, band, absent, absent)
		VMAXPD(low, x, x)
		VMINPD(high, x, x)
		VSUBPD(origin, x, x)
		VPSUBQ(first, x, x)
		VPSRLVQ(shift, x, x)
		VBLENDVPD(absent, missing, x, x)
		VMOVDQU(x, cells.Offset(at))
	}
	ADDQ(U32(8*runRows), values.Base)
	ADDQ(U32(8*runRows), cells.Base)
	repeat("run", n)
	done()
}

func search() {
	function("searchAVX2", "func(values *float64, cells *uint64, starts *uint32, thresholds *float64, runs int, next *float64)",
		"replaces the cells of runs*32 values by their ranks, and prefetches as many values from next.")
	values, cells, starts := pointer("values"), pointer("cells"), pointer("starts")
	thresholds, n, next := pointer("thresholds"), number("runs"), pointer("next")
	rank, below, x, less := GP64(), GP32(), YMM(), YMM()
	loop("run")
	for row := range runRows {
		if row%8 == 0 {
			PREFETCHT0(next.Offset(8 * row))
		}
		MOVQ(cells.Offset(8*row), rank)
		MOVL(starts.Idx(rank, 4), rank.As32())
		VBROADCASTSD(values.Offset(8*row), x)
		scan := fmt.Sprint("scan", row)
		Label(scan)
		VCMPPD(greater, thresholds.Idx(rank, 8), x, less)
		VMOVMSKPD(less, below)
		POPCNTL(below, below)
		ADDL(below, rank.As32())
		CMPL(below, U8(window))
		JEQ(LabelRef(scan))
		MOVQ(rank, cells.Offset(8*row))
	}
	ADDQ(U32(8*runRows), next.Base)
	ADDQ(U32(8*runRows), values.Base)
	ADDQ(U32(8*runRows), cells.Base)
	repeat("run", n)
	done()
}

func scatter() {
	function("scatter", "func(ranks *uint64, byRank *[4]uint64, runs int)",
		"adds each of runs*32 rows to the mask of its rank.")
	ranks, byRank, n, bit := pointer("ranks"), pointer("byRank"), number("runs"), GP32()
	MOVL(U32(1), bit)
	loop("run")
	// Where speculative store bypass is off, as on many cloud machines, a load
	// waits for the addresses of all earlier stores. So addresses are loaded in
	// batches, ahead of the stores that use them.
	const batch = 8
	for row := 0; row < runRows; row += batch {
		var at [batch]reg.GPVirtual
		for i := range at {
			at[i] = GP64()
			MOVQ(ranks.Offset(8*(row+i)), at[i])
			SHLQ(U8(5), at[i])
		}
		for i := range at {
			ORB(bit.As8(), byRank.Offset(row+i).Idx(at[i], 1))
		}
	}
	ADDL(bit, bit)
	ADDQ(U32(8*runRows), ranks.Base)
	repeat("run", n)
	RET()
}

func accumulate() {
	function("accumulateAVX2", "func(byRank, masks *[4]uint64, missing int)",
		"sets each mask below missing to the rows of its rank or more, copies the mask of missing, and empties byRank.")
	byRank, masks, at := pointer("byRank"), pointer("masks"), number("missing")
	SHLQ(U8(5), at)
	from, to := byRank.Idx(at, 1), masks.Idx(at, 1)
	empty, rows := zero(), zero()
	VMOVDQU(load(from), to)
	VMOVDQU(empty, from)
	loop("rank")
	VPOR(from.Offset(-maskBytes), rows, rows)
	VMOVDQU(empty, from.Offset(-maskBytes))
	VMOVDQU(rows, to.Offset(-maskBytes))
	SUBQ(U8(maskBytes), at)
	JNZ(LabelRef("rank"))
	done()
}

func split() {
	function("splitAVX2", "func(splits *uint32, n int, masks, slots *[4]uint64)",
		"is runSplits for n splits, one fewer than a multiple of 8.")
	splits, n, masks, slots := pointer("splits"), number("n"), pointer("masks"), pointer("slots")
	fresh, all := Mem{Base: GP64()}, YMM()
	MOVQ(slots.Base, fresh.Base)
	VPCMPEQB(all, all, all)
	VMOVDQU(all, slots)
	SHRQ(U8(3), n)
	INCQ(n)
	// Addresses are loaded ahead of the stores, as in scatter.
	moves := func(first int) {
		field := func(i, field int, base Mem) Mem {
			offset := GP64()
			MOVL(splits.Offset((i-1)*splitBytes+4*field), offset.As32())
			return base.Idx(offset, 1)
		}
		var from [chunkSlots]Mem
		var right [chunkSlots]reg.VecVirtual
		for i := first; i < chunkSlots; i++ {
			right[i] = or(field(i, 1, masks), load(field(i, 0, masks)))
		}
		for i := first; i < chunkSlots; i++ {
			from[i] = field(i, 2, slots)
		}
		for i := first; i < chunkSlots; i++ {
			rows, left := load(from[i]), YMM()
			VPANDN(rows, right[i], left)
			VPAND(rows, right[i], right[i])
			VMOVDQU(left, from[i])
			VMOVDQU(right[i], fresh.Offset(i*maskBytes))
		}
	}
	// Split i fills slot i+1, so the first chunk has no split for its first slot.
	moves(1)
	JMP(LabelRef("next"))
	loop("chunk")
	moves(0)
	Label("next")
	ADDQ(U8(chunkSlots*splitBytes), splits.Base)
	ADDQ(U32(chunkSlots*maskBytes), fresh.Base)
	repeat("chunk", n)
	done()
}

func encode() {
	function("encodeAVX2", "func(slots *[4]uint64, chunks int, index *uint8)",
		"writes the number of the slot that holds each of 256 rows.")
	slots, chunks, index := pointer("slots"), number("chunks"), pointer("index")
	var digits [8]reg.VecVirtual
	for b := range digits {
		digits[b] = zero()
	}
	add := func(b int, rows Op) { VPOR(rows, digits[b], digits[b]) }
	for chunk := range maxChunks {
		slot := func(i int) Mem { return slots.Offset((chunk*chunkSlots + i) * maskBytes) }
		pair := func(i int) reg.VecVirtual {
			odd := load(slot(i + 1))
			add(0, odd)
			return or(slot(i), odd)
		}
		four := func(i int) reg.VecVirtual {
			upper := pair(i + 2)
			add(1, upper)
			return or(pair(i), upper)
		}
		upper := four(4)
		add(2, upper)
		all := or(four(0), upper)
		for b := 3; b < len(digits); b++ {
			if chunk*chunkSlots>>b&1 != 0 {
				add(b, all)
			}
		}
		DECQ(chunks)
		JZ(LabelRef("transpose"))
	}
	Label("transpose")
	for level, chosen := range []uint64{0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f} {
		n, bits := 1<<level, broadcast(chosen)
		for i := range digits {
			if i&n != 0 {
				continue
			}
			a, b, t := digits[i], digits[i+n], YMM()
			VPSRLQ(U8(n), a, t)
			VPXOR(b, t, t)
			VPAND(bits, t, t)
			VPXOR(t, b, b)
			VPSLLQ(U8(n), t, t)
			VPXOR(t, a, a)
		}
	}
	for i, d := range digits {
		VMOVDQU(d, index.Offset(i*runRows))
	}
	done()
}

func add() {
	function("addAVX2", "func(leaves *[8]*[256]float64, index *uint8, sums *float64, eights int)",
		"is addLeaves for eights*8 rows. It uses scalar loads, which keep the leaves as float64 whatever their number.")
	tables, index, sums, n := pointer("leaves"), pointer("index"), pointer("sums"), number("eights")
	var leaves [groupParts]Mem
	for i := range leaves {
		leaves[i] = Mem{Base: GP64()}
		MOVQ(tables.Offset(8*i), leaves[i].Base)
	}
	loop("eight")
	var sum [8]reg.VecVirtual
	for row := range sum {
		sum[row] = XMM()
		VMOVSD(sums.Offset(8*row), sum[row])
	}
	for part, table := range leaves {
		// Loads are the scarce resource, so one fetches two rows' bytes.
		for row := 0; row < len(sum); row += 2 {
			first, both := GP64(), GP64()
			MOVWLZX(index.Offset(part*blockRows+row), both.As32())
			MOVBLZX(both.As8(), first.As32())
			SHRL(U8(8), both.As32())
			VADDSD(table.Idx(first, 8), sum[row], sum[row])
			VADDSD(table.Idx(both, 8), sum[row+1], sum[row+1])
		}
	}
	for row := range sum {
		VMOVSD(sum[row], sums.Offset(8*row))
	}
	ADDQ(U8(len(sum)), index.Base)
	ADDQ(U8(8*len(sum)), sums.Base)
	repeat("eight", n)
	RET()
}
