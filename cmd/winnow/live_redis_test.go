//go:build integration && linux

package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

// redisEvents keeps by hand what loadFeed needs: each event counts once, in an item's tiles, the
// five top lists, its user's viewed and recent items, and co-visits. A batch is one script, so
// that it is atomic and takes one round trip.
//
// It is spared some work that Winnow does. It keeps no log to build new counters from, no tile
// ever expires, and no event ever leaves a top list.
const redisEvents = `
local accepted = 0
for i = 1, #ARGV, 5 do
  local id, user, item, action, millis = unpack(ARGV, i, i + 4)
  if redis.call('SADD', 'events', id) == 1 then
    accepted = accepted + 1
    local tiles, minute = 'tiles:' .. item, math.floor(millis / 60000)
    redis.call('HINCRBY', tiles, '0:0:' .. action, '1')
    for _, size in ipairs{1, 5, 30, 180, 1440, 7200} do
      redis.call('HINCRBY', tiles, string.format('%d:%d:%s', size, minute - minute % size, action), '1')
    end
    redis.call('ZINCRBY', 'top:events_1d', '1', item)
    redis.call('ZINCRBY', 'top:events_7d', '1', item)
    redis.call('ZINCRBY', 'top:events_all', '1', item)
    redis.call('ZADD', 'viewed:' .. user, millis, item)
    if action == 'like' or action == 'share' then
      redis.call('ZINCRBY', action == 'like' and 'top:likes_1d' or 'top:shares_7d', '1', item)
      local recent = 'recent:' .. user
      local others = redis.call('ZREVRANGE', recent, '0', '19')
      if redis.call('ZADD', recent, millis, item) == 1 then
        redis.call('ZREMRANGEBYRANK', recent, '0', '-51')
        for _, other in ipairs(others) do
          redis.call('ZINCRBY', 'similar:' .. item, '1', other)
          redis.call('ZINCRBY', 'similar:' .. other, '1', item)
        end
        redis.call('ZREMRANGEBYRANK', 'similar:' .. item, '0', '-201')
      end
    end
  end
end
return accepted`

// A handKept is a Redis server of the test's own, since it needs settings of its own.
type handKept struct {
	*testproc.Process
	ctx    context.Context
	client rueidis.Client
	script *rueidis.Lua
}

func startRedis(t testing.TB, dir string, settings ...string) handKept {
	addr := testproc.FreeAddr(t)
	host, port, err := net.SplitHostPort(addr)
	check(t, err)
	args := append([]string{"--bind", host, "--port", port, "--dir", dir, "--save", ""}, settings...)
	process := testproc.Program("redis-server").Start(t, "Ready to accept connections", args...)
	client := must(rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{addr}, ForceSingleClient: true, DisableCache: true, ConnWriteTimeout: time.Minute,
	}))
	t.Cleanup(client.Close)
	return handKept{process, t.Context(), client, rueidis.NewLuaScript(redisEvents)}
}

func (r handKept) do(command string, args ...string) rueidis.RedisResult {
	return r.client.Do(r.ctx, r.client.B().Arbitrary(command).Args(args...).Build())
}

func (r handKept) write(events []liveEvent) (int, error) {
	var args []string
	for _, e := range events {
		args = append(args, e.ID, e.User, e.Item, e.Action, strconv.FormatInt(e.Time.UnixMilli(), 10))
	}
	accepted, err := r.script.Exec(r.ctx, r.client, nil, args).AsInt64()
	return int(accepted), err
}

// measureRedis is measureEvents for Redis, which syncs its log before each answer.
func (w *workload) measureRedis(b *testing.B) usage {
	dir := w.copyOfStore(b, "redis", func(dir string) {
		r := startRedis(b, dir)
		check(b, writeAll(r, slices.Collect(w.earlierEvents(time.Now())), 1000))
		// Turning the log on last makes it a snapshot, which is quick to load.
		check(b, r.do("CONFIG", "SET", "appendonly", "yes").Error())
		for !strings.Contains(must(r.do("INFO", "persistence").ToString()), "aof_rewrite_in_progress:0") {
			time.Sleep(100 * time.Millisecond)
		}
		usageAtExit(b, r.Process)
	})
	r := startRedis(b, dir, "--appendonly", "yes", "--appendfsync", "always")
	start := usageSoFar(b, r.Process)
	events := w.sendEvents(b, r)
	b.ReportMetric(loadServer{Server: &testproc.Server{Process: r.Process}}.peakMiB(), "RSS-MiB")
	spent := usageAtExit(b, r.Process).minus(start)
	reportEvents(b, spent, events)
	return spent
}

// scores returns a sorted set by the ids of its items.
func (r handKept) scores(key string) map[pipeline.ID]float64 {
	scores := map[pipeline.ID]float64{}
	for _, z := range must(r.do("ZRANGE", key, "0", "-1", "WITHSCORES").AsZScores()) {
		scores[pipeline.IDOf(z.Member)] = z.Score
	}
	return scores
}

// count adds up an item's tiles of one size from a minute on, for one action or for all.
func (r handKept) count(item string, size, from int64, action string) (total float64) {
	for field, n := range must(r.do("HGETALL", "tiles:"+item).AsIntMap()) {
		parts := strings.Split(field, ":")
		if parts[0] == fmt.Sprint(size) && must(strconv.ParseInt(parts[1], 10, 64)) >= from && (action == "" || action == parts[2]) {
			total += float64(n)
		}
	}
	return total
}

// The catalogue is small enough that no similar list is full, where the two would evict differently.
func TestIntegrationHandKeptRedisGivesTheSameAnswers(t *testing.T) {
	w, dir, now := newWorkload(t, 150, 10, 6_000, 0.8), t.TempDir(), time.Now()
	events := slices.Collect(w.earlierEvents(now.Add(-time.Minute)))
	events = events[len(events)/7:] // None is about to leave the longest window.
	srv, redis := winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", w.config)), startRedis(t, t.TempDir())
	for _, to := range []eventWriter{jsonClient{srv.API}, redis} {
		check(t, writeAll(to, events, 500))
		if again := must(to.write(events[:500])); again != 0 {
			t.Errorf("%T accepted %d events twice", to, again)
		}
	}
	usageAtExit(t, srv.Process)

	store := must(embedded.Open(dir))
	defer store.Close()
	schema := featureclient.DefaultSchema()
	schema.Counters = append(schema.Counters,
		featureclient.Counter{Name: "likes_1d", Actions: []string{"like"}, Window: 24 * time.Hour},
		featureclient.Counter{Name: "shares_7d", Actions: []string{"share"}, Window: 7 * 24 * time.Hour, Ranked: true})
	features, history, ctx := must(featureclient.New(store, schema)), dedupclient.New(store), t.Context()
	sameList := func(key string, entries []featureclient.Entry, scale float64) {
		t.Helper()
		got := map[pipeline.ID]float64{}
		for _, e := range entries {
			got[e.ID] = float64(int64(e.Score*scale + 0.5))
		}
		if want := redis.scores(key); len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("%s: Winnow has %v, and Redis %v", key, got, want)
		}
	}

	for _, counter := range []string{"events_all", "events_7d", "shares_7d"} {
		sameList("top:"+counter, slices.Collect(must(features.Top(ctx, counter, now))), 1)
	}
	for rank := range w.items {
		item := itemAt(rank)
		all, week, likes := pipeline.Data{Name: "events_all"}, pipeline.Data{Name: "events_7d"}, pipeline.Data{Name: "likes_1d"}
		check(t, features.Read(ctx, featureclient.Item, []pipeline.ID{pipeline.IDOf(item)}, now, &all, &week, &likes))
		got := [...]float64{all.Floats[0], week.Floats[0], likes.Floats[0]}
		want := [...]float64{redis.count(item, 0, 0, ""), redis.count(item, 1440, 0, ""), redis.count(item, 1, now.Unix()/60-1440, "like")}
		if got != want {
			t.Errorf("%s: Winnow counts %v, and Redis %v", item, got, want)
		}
		if rank < 50 {
			sameList("similar:"+item, must(features.Lists(ctx, featureclient.SimilarList(pipeline.IDOf(item))))[0], 1)
		}
	}
	for n := range w.users {
		user := fmt.Sprint("user-", n)
		sameList("recent:"+user, must(features.Lists(ctx, featureclient.RecentList(user)))[0], 1000)
		seen := must(history.Read(ctx, dedupclient.Query{User: user, Viewed: dedupclient.Window{MaxItems: w.items, MaxAge: 7 * 24 * time.Hour}}))
		viewed := redis.scores("viewed:" + user)
		for rank := range w.items {
			id := pipeline.IDOf(itemAt(rank))
			if _, want := viewed[id]; seen.Contains(id) != want {
				t.Errorf("whether %s viewed %s: Redis says %t, and Winnow does not", user, itemAt(rank), want)
			}
		}
	}
}
