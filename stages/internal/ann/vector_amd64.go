package ann

import "golang.org/x/sys/cpu"

//go:generate go run -C asm . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg ann

func hasVector() bool { return cpu.X86.HasAVX2 && cpu.X86.HasFMA }

func estimate(out *estimates, c *codes, from, to int, p *probe, base, floor float32) {
	if !hasVector() {
		estimatePortable(out, c, from, to, p, base, floor)
		return
	}
	estimateAVX2(&p.numbers[0], c.stride/groupDimensions, &c.bytes[from*blockRows*c.stride], &c.terms[from*2*blockRows],
		&out.scores[0], &out.masks[0], to-from, p.excess, p.step, base, floor)
}

func rescore(hits []hit, query, vectors []float32) {
	if !hasVector() || len(hits) == 0 {
		rescorePortable(hits, query, vectors)
		return
	}
	const floatBytes = 4
	rescoreAVX2(&query[0], &vectors[0], len(query)*floatBytes, &hits[0].score, len(hits))
}
