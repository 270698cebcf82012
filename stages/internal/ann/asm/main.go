// Command asm generates the AVX2 kernels of package ann. Each mirrors a function in
// kernels.go, which is the place to learn what it does.
// Run it with go generate ./stages/internal/ann.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	registerBytes  = 32
	blockRegisters = 4 // A block has 32 rows, and a register has a sum for 8 of them.
	groupBytes     = blockRegisters * registerBytes
	hitBytes       = 8
	hitsAhead      = 12   // how early a row is drawn into the cache
	codeBytesAhead = 2048 // the same for codes
)

const atLeast = U8(0x1d) // a predicate of VCMPPS, which is false for NaN

func main() {
	ConstraintExpr("amd64")
	estimate()
	rescore()
	Generate()
}

func number(name string) reg.Register { return Load(Param(name), GP64()) }
func pointer(name string) Mem         { return Mem{Base: number(name)} }

func zero() reg.VecVirtual {
	v := YMM()
	VPXOR(v, v, v)
	return v
}

// broadcast fills a register with a parameter of 32 bits.
func broadcast(name string) reg.VecVirtual {
	param, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	v := YMM()
	VBROADCASTSS(param.Addr, v)
	return v
}

// repeat ends a loop that counts n down to zero.
func repeat(label string, n reg.Register) {
	DECQ(n)
	JNZ(LabelRef(label))
}

func estimate() {
	TEXT("estimateAVX2", NOSPLIT,
		"func(query *int8, groups int, codes *uint8, terms, scores *float32, masks *uint32, blocks int, excess int32, step, base, floor float32)")
	Doc("estimateAVX2 does what estimatePortable does.")
	Pragma("noescape")
	query, groups, codes, terms := pointer("query"), number("groups"), pointer("codes"), pointer("terms")
	scores, masks, blocks := pointer("scores"), pointer("masks"), number("blocks")
	excess, step, base, floor := broadcast("excess"), broadcast("step"), broadcast("base"), broadcast("floor")
	ones := YMM()
	VPCMPEQW(excess, excess, ones)
	VPSRLW(U8(15), ones, ones)

	Label("block")
	var sums [blockRegisters]reg.VecVirtual
	for i := range sums {
		sums[i] = zero()
	}
	group := GP64()
	XORQ(group, group)
	Label("group")
	numbers := YMM()
	VPBROADCASTD(query.Idx(group, 4), numbers)
	PREFETCHT0(codes.Offset(codeBytesAhead))
	PREFETCHT0(codes.Offset(codeBytesAhead + 64))
	for i, sum := range sums {
		products := YMM()
		VMOVDQU(codes.Offset(i*registerBytes), products)
		VPMADDUBSW(numbers, products, products)
		VPMADDWD(ones, products, products)
		VPADDD(products, sum, sum)
	}
	ADDQ(U32(groupBytes), codes.Base)
	INCQ(group)
	CMPQ(group, groups)
	JNE(LabelRef("group"))

	for i, sum := range sums {
		VPSUBD(excess, sum, sum)
		VCVTDQ2PS(sum, sum)
		VMULPS(step, sum, sum)
		VMULPS(terms.Offset(i*registerBytes), sum, sum)
		VADDPS(terms.Offset(groupBytes+i*registerBytes), sum, sum)
		VADDPS(base, sum, sum)
		VMOVUPS(sum, scores.Offset(i*registerBytes))
		VCMPPS(atLeast, floor, sum, sum)
		mask := GP32()
		VMOVMSKPS(sum, mask)
		MOVB(mask.As8(), masks.Offset(i))
	}
	ADDQ(U32(2*groupBytes), terms.Base)
	ADDQ(U32(groupBytes), scores.Base)
	ADDQ(U8(4), masks.Base)
	repeat("block", blocks)
	VZEROUPPER()
	RET()
}

func rescore() {
	TEXT("rescoreAVX2", NOSPLIT, "func(query, vectors *float32, rowBytes int, hits *float32, count int)")
	Doc("rescoreAVX2 does what rescorePortable does.")
	Pragma("noescape")
	query, vectors, rowBytes := pointer("query"), number("vectors"), number("rowBytes")
	hits, count := pointer("hits"), number("count")
	rowOf := func(hit Mem) Mem {
		row := GP64()
		MOVL(hit.Offset(4), row.As32())
		IMULQ(rowBytes, row)
		ADDQ(vectors, row)
		return Mem{Base: row}
	}

	Label("hit")
	later := GP64()
	LEAQ(hits.Offset(hitsAhead*hitBytes), later)
	CMPQ(count, U8(hitsAhead))
	CMOVQLE(hits.Base, later)
	row, laterRow := rowOf(hits), rowOf(Mem{Base: later})
	sum, at := zero(), GP64()
	XORQ(at, at)
	Label("numbers")
	numbers := YMM()
	PREFETCHT0(laterRow.Idx(at, 1))
	VMOVUPS(row.Idx(at, 1), numbers)
	VFMADD231PS(query.Idx(at, 1), numbers, sum)
	ADDQ(U8(registerBytes), at)
	CMPQ(at, rowBytes)
	JNE(LabelRef("numbers"))

	total, other := XMM(), XMM()
	VEXTRACTF128(U8(1), sum, total)
	VADDPS(sum.AsX(), total, total)
	VMOVHLPS(total, total, other)
	VADDPS(other, total, total)
	VMOVSHDUP(total, other)
	VADDSS(other, total, total)
	VMOVSS(total, hits)
	ADDQ(U8(hitBytes), hits.Base)
	repeat("hit", count)
	VZEROUPPER()
	RET()
}
