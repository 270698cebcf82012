//go:build integration

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/featureclient/remotefeatures"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

const (
	zipfItems      = 32_000
	zipfCandidates = 1000
)

// A featureTier is eight feature-service processes, each on its own copy of one
// store and with a cache of about an eighth of it.
type featureTier struct {
	t        *testing.T
	replicas []*testproc.Server
	stats    []winnowv1.FeatureStoreServiceClient
	zipf     *rand.Zipf
}

func newFeatureTier(t *testing.T) *featureTier {
	rows := []string{"item,double"}
	for id := range zipfItems {
		rows = append(rows, fmt.Sprint(id, ",", 2*id))
	}
	dir, config := t.TempDir(), writeFile(t, "feed.yaml", "feature_store: {cache_mib: 1}")
	winnow.Run(t, "import", "--data", dir, "--items", writeFile(t, "items.csv", strings.Join(rows, "\n")))
	tier := &featureTier{t: t, zipf: rand.NewZipf(rand.New(rand.NewPCG(9, 9)), 1.1, 1, zipfItems-1)}
	for range 8 {
		own := filepath.Join(t.TempDir(), "data")
		if err := os.CopyFS(own, os.DirFS(dir)); err != nil {
			t.Fatal(err)
		}
		srv := winnow.Serve(t, "--data", own, "--config", config)
		conn := must(grpc.NewClient(srv.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials())))
		t.Cleanup(func() { conn.Close() })
		tier.replicas, tier.stats = append(tier.replicas, srv), append(tier.stats, winnowv1.NewFeatureStoreServiceClient(conn))
	}
	return tier
}

func (f *featureTier) dial(replicas ...*testproc.Server) *featureclient.Client {
	var addrs []string
	for _, r := range replicas {
		addrs = append(addrs, r.GRPC)
	}
	store := must(remotefeatures.Dial(f.t.Context(), addrs))
	f.t.Cleanup(store.Close)
	return must(featureclient.New(store, featureclient.DefaultSchema()))
}

func (f *featureTier) draw() (ids []pipeline.ID) {
	for drawn := map[uint64]bool{}; len(ids) < zipfCandidates; {
		if id := f.zipf.Uint64(); !drawn[id] {
			drawn[id], ids = true, append(ids, pipeline.ID(id))
		}
	}
	return ids
}

func (f *featureTier) read(c *featureclient.Client, ids []pipeline.ID) {
	d := pipeline.Data{Name: "double"}
	err := c.Read(f.t.Context(), featureclient.Item, ids, time.Now(), &d)
	if err != nil || !slices.EqualFunc(d.Floats, ids, func(x float64, id pipeline.ID) bool { return x == float64(2*id) }) {
		f.t.Fatalf("got wrong values, or %v", err)
	}
}

// during returns what each replica that is up counted while do ran.
func (f *featureTier) during(do func()) (asked []int64, misses, loaded int64) {
	asked = make([]int64, len(f.stats))
	add := func(sign int64) {
		for i, c := range f.stats {
			s := must(c.GetCacheStats(f.t.Context(), &winnowv1.GetCacheStatsRequest{}))
			asked[i] += sign * (s.GetHits() + s.GetMisses())
			misses, loaded = misses+sign*s.GetMisses(), loaded+sign*s.GetLoaded()
		}
	}
	add(-1)
	do()
	add(1)
	return asked, misses, loaded
}

func (f *featureTier) missRate(name string, clients ...*featureclient.Client) float64 {
	const warmUp, measured = 600, 200
	rng := rand.New(rand.NewPCG(1, 1))
	load := func(requests int) {
		for range requests {
			f.read(clients[rng.IntN(len(clients))], f.draw())
		}
	}
	load(warmUp)
	_, misses, loaded := f.during(func() { load(measured) })
	const candidates = measured * zipfCandidates
	f.t.Logf("%s: hit rate %.1f%%, %.3f store rows a candidate", name, 100-100*float64(misses)/candidates, float64(loaded)/candidates)
	return float64(misses) / candidates
}

func TestIntegrationFeatureReplicas(t *testing.T) {
	tier := newFeatureTier(t)
	var single []*featureclient.Client
	for _, r := range tier.replicas {
		single = append(single, tier.dial(r))
	}
	routed := tier.dial(tier.replicas...)
	if random, hashed := tier.missRate("random", single...), tier.missRate("hashed", routed); random < 5*hashed || random == 0 {
		t.Errorf("hashing cut misses from %.3f to only %.3f", random, hashed)
	}

	ids := tier.draw()
	tier.read(routed, ids)
	before, _, _ := tier.during(func() { tier.read(routed, ids) })
	tier.stats = tier.stats[:7]
	after, misses, _ := tier.during(func() {
		time.AfterFunc(20*time.Millisecond, tier.replicas[7].Kill)
		for range 300 {
			tier.read(routed, ids)
		}
	})
	// The survivors kept what they had cached, so each miss is a key that moved.
	t.Logf("the killed replica had %d of %d keys, and the others then missed %d", before[7], len(ids), misses)
	if misses == 0 || misses > before[7] || slices.Min(after) == 0 {
		t.Errorf("before the kill the replicas were asked for %v keys, and after it %v", before, after)
	}

	// A feed process with no store of its own reads lists and features through the rest.
	var addrs []string
	for _, r := range tier.replicas {
		addrs = append(addrs, r.GRPC)
	}
	feed := winnow.Serve(t, "--data", t.TempDir(), "--config", writeFile(t, "feed.yaml", fmt.Sprintf(`
feature_store: {remote: [%s]}
pipeline: [popular, {stage: fetch, features: double}, {stage: where, column: double, min: 10}]`, strings.Join(addrs, ", "))))
	if page := must(feed.Feed("u", 3)); !slices.Equal(page, []string{"5", "6", "7"}) {
		t.Errorf("the page is %q", page)
	}
}
