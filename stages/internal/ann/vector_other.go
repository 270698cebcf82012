//go:build !amd64

package ann

func estimate(out *estimates, c *codes, from, to int, p *probe, base, floor float32) {
	estimatePortable(out, c, from, to, p, base, floor)
}

func rescore(hits []hit, query, vectors []float32) { rescorePortable(hits, query, vectors) }
