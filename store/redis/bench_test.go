//go:build integration

package redis_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/redis"
)

// A table is generated rows of 50 features, half counts and half rates, on a server of its own.
type table struct {
	testing.TB
	addr  string
	raw   rueidis.Client
	ids   []pipeline.ID
	names []string
	rows  []featureclient.FamilyRow
}

func newTable(t testing.TB, n int) *table {
	b := &table{TB: t, addr: testproc.FreeAddr(t)}
	serve(t, b.addr)
	b.raw = plain(t, b.addr)
	for f := range 25 {
		b.names = append(b.names, fmt.Sprintf("likes_%02d_1d", f), fmt.Sprintf("like_rate_%02d_7d", f))
	}
	rng := rand.New(rand.NewPCG(5, 6))
	for i := range n {
		id := 1_000_000 + 37*i
		row := featureclient.FamilyRow{ID: strconv.Itoa(id), Values: map[string]any{}}
		for f := 0; f < len(b.names); f += 2 {
			row.Values[b.names[f]], row.Values[b.names[f+1]] = float64(rng.IntN(100_000)), rng.Float64()
		}
		b.ids, b.rows = append(b.ids, pipeline.ID(id)), append(b.rows, row)
	}
	return b
}

func text(v any) string { return strconv.FormatFloat(v.(float64), 'g', -1, 64) }

func (b *table) columns() (columns []*pipeline.Data) {
	for _, name := range b.names {
		columns = append(columns, &pipeline.Data{Name: name, Type: pipeline.TypeFloat})
	}
	return columns
}

// winnow stores the rows as a family, and returns how to read them.
func (b *table) winnow(layout featureclient.Layout) (*featureclient.Client, func([]*pipeline.Data)) {
	family := featureclient.Family{Name: "stats", Layout: layout}
	for _, name := range b.names {
		family.Features = append(family.Features, featureclient.FamilyFeature{Name: name, Type: pipeline.TypeFloat})
	}
	c := client(b, open(b, redis.Config{Hosts: []string{b.addr}}), family)
	check(c.PutFamily(b.Context(), family.Name, time.Now(), b.rows))
	return c, func(into []*pipeline.Data) {
		check(c.Read(b.Context(), featureclient.Item, b.ids, time.Now(), into...))
	}
}

// baseline stores a hash of text for each row, and reads them with one pipeline of HGETALL.
func (b *table) baseline() func([]*pipeline.Data) {
	column := map[string]int{}
	for f, name := range b.names {
		column[name] = f
	}
	for _, row := range b.rows {
		args := []string{"item:" + row.ID}
		for _, name := range b.names {
			args = append(args, name, text(row.Values[name]))
		}
		do(b, b.raw, "HSET", args...)
	}
	return func(into []*pipeline.Data) {
		commands := make(rueidis.Commands, len(b.ids))
		for i, id := range b.ids {
			commands[i] = b.raw.B().Hgetall().Key("item:" + strconv.FormatUint(uint64(id), 10)).Build()
		}
		for _, d := range into {
			d.Reset(len(b.ids))
		}
		for i, result := range b.raw.DoMulti(b.Context(), commands...) {
			for name, value := range must(result.AsStrMap()) {
				into[column[name]].Floats[i] = must(strconv.ParseFloat(value, 64))
			}
		}
	}
}

func TestIntegrationReadsAgreeWithTheBaseline(t *testing.T) {
	b := newTable(t, 855)
	want, got := b.columns(), b.columns()
	b.baseline()(want)
	for _, layout := range []featureclient.Layout{featureclient.Packed, featureclient.Hash} {
		_, read := b.winnow(layout)
		read(got)
		for f := range want {
			if !slices.Equal(got[f].Floats, want[f].Floats) {
				t.Fatalf("layout %d: %s differs", layout, want[f].Name)
			}
		}
	}
}

func BenchmarkRedisRead(b *testing.B) {
	rows := newTable(b, 855)
	run := func(name string, c *featureclient.Client, read func([]*pipeline.Data)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			into := rows.columns()
			var took []time.Duration
			var before featureclient.FamilyStats
			if c != nil {
				before = c.FamilyStats()
			}
			for b.Loop() {
				start := time.Now()
				read(into)
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*99/100].Seconds()*1e3, "p99-ms")
			if c != nil {
				b.ReportMetric((c.FamilyStats().Decode-before.Decode).Seconds()*1e3/float64(b.N), "decode-ms")
			}
		})
	}
	c, read := rows.winnow(featureclient.Packed)
	run("winnow", c, read)
	run("baseline", nil, rows.baseline())
	c, read = rows.winnow(featureclient.Hash)
	run("hash", c, read)
}

func TestIntegrationMemory(t *testing.T) {
	// bytesPerFeature is what emptying a new server frees, once the writer is gone.
	bytesPerFeature := func(fill func(*table)) float64 {
		b := newTable(t, 3000)
		used := func() float64 {
			do(t, b.raw, "CLIENT", "KILL", "TYPE", "normal", "SKIPME", "yes")
			info := must(do(t, b.raw, "INFO", "memory").ToString())
			return must(strconv.ParseFloat(regexp.MustCompile(`used_memory:(\d+)`).FindStringSubmatch(info)[1], 64))
		}
		fill(b)
		full := used()
		do(t, b.raw, "FLUSHALL", "SYNC")
		return (full - used()) / float64(len(b.rows)*len(b.names))
	}
	keys := bytesPerFeature(func(b *table) {
		for _, row := range b.rows {
			var args []string
			for name, v := range row.Values {
				args = append(args, "item:"+row.ID+":"+name, text(v))
			}
			do(t, b.raw, "MSET", args...)
		}
	})
	hash := bytesPerFeature(func(b *table) { b.winnow(featureclient.Hash) })
	packed := bytesPerFeature(func(b *table) { b.winnow(featureclient.Packed) })
	t.Logf("bytes a feature: a key each %.1f, hash %.1f (%.2f times smaller), packed %.1f (%.2f)", keys, hash, keys/hash, packed, keys/packed)
	if keys/hash < 2.7 || keys/packed < 8 {
		t.Error("want hash at least 2.7 times smaller, and packed 8")
	}
}
