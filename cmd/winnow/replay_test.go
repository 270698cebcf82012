package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/winnowfeed/winnow/ingest/replay"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

// A rating is a generated event, at a time in Unix seconds.
type rating struct {
	user, item, value int
	at                int64
}

const (
	ratingsBegin = 1_700_000_400
	ratingsStep  = 600 // so that many share an instant, and gaps of just 30 minutes occur
	ratingsSteps = 400
)

func generateRatings(seed uint64, n int) []rating {
	random, set := rand.New(rand.NewPCG(seed, 0)), map[rating]bool{}
	var all []rating
	for len(all) < n {
		r := rating{random.IntN(10), random.IntN(1 + random.IntN(70)), 1 + random.IntN(5), ratingsBegin + ratingsStep*random.Int64N(ratingsSteps)}
		if !set[r] {
			set[r], all = true, append(all, r)
		}
	}
	slices.SortStableFunc(all, func(a, b rating) int { return cmp.Compare(a.at, b.at) })
	return all
}

func ratingsFile(t *testing.T, all []rating) string {
	text := []byte("user,item,action,value,time\n")
	for _, r := range slices.Backward(all) {
		text = fmt.Appendf(text, "%d,%d,rate,%d,%d\n", r.user, r.item, r.value, r.at)
	}
	return writeFile(t, "events.csv", string(text))
}

// published dates every other item, and leaves the rest to their first events.
func published(item int) (at int64, ok bool) {
	return ratingsBegin + ratingsStep*int64(5*item), item%2 == 0
}

const generatedItems = 80

func generatedItemsFile(t *testing.T) string {
	text := []byte("item,published,shelf,tags,embedding\n")
	for item := range generatedItems {
		date := ""
		if at, ok := published(item); ok {
			date = strconv.FormatInt(at, 10)
		}
		text = fmt.Appendf(text, "%d,%s,s%d,%d|9,%d 1\n", item, date, item%3, item%4, item%7)
	}
	return writeFile(t, "items.csv", string(text))
}

// A trainingRow holds each column as text, with nothing for null.
type trainingRow = map[string]string

func readTrainingRows(t *testing.T, path string) (schema *parquet.Schema, all []trainingRow) {
	t.Helper()
	file := must(os.Open(path))
	defer file.Close()
	reader, rows := parquet.NewReader(file), make([]parquet.Row, 1)
	columns := reader.Schema().Columns()
	for {
		n, err := reader.ReadRows(rows)
		if n > 0 {
			row := trainingRow{}
			for _, v := range rows[0] {
				text := v.String()
				if v.Kind() == parquet.Double {
					text = fmt.Sprint(v.Double()) // String rounds to float32
				}
				if name := columns[v.Column()][0]; !v.IsNull() {
					row[name] = strings.TrimSpace(row[name] + " " + text)
				}
			}
			all = append(all, row)
		}
		if errors.Is(err, io.EOF) {
			return reader.Schema(), all
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func replayed(t *testing.T, args ...string) (r replay.Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(winnow.Run(t, append([]string{"replay", "--json"}, args...)...)), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

// bruteForce replays all[from:to] for a feed that orders the catalogue by its
// count in a window, by looking at every event again for each request.
func bruteForce(all []rating, from, to int, window int64, dedup bool) (requests int, s replay.Score, rows map[string]trainingRow) {
	rows = map[string]trainingRow{}
	shown, known, asked, slots := map[int]bool{}, map[int]bool{}, map[[2]int64]bool{}, 0.0
	all = slices.DeleteFunc(slices.Clone(all), func(e rating) bool { return to < len(all) && e.at >= all[to].at })
	for _, first := range all {
		now, key := first.at, [2]int64{int64(first.user), first.at}
		continues := slices.ContainsFunc(all, func(e rating) bool { return e.user == first.user && e.at < now && now-e.at <= 1800 })
		if continues || asked[key] || now < all[from].at {
			continue
		}
		asked[key] = true
		relevant, viewed, counts, last := map[int]bool{}, map[int]bool{}, map[int]int{}, now
		for _, e := range all {
			if e.at < now {
				viewed[e.item] = viewed[e.item] || e.user == first.user
				if counts[e.item] += 0; e.at >= now-window {
					counts[e.item]++
				}
			} else if e.user == first.user && e.at-last <= 1800 {
				if last = e.at; e.value >= 4 {
					relevant[e.item] = true
				}
			}
		}
		if len(relevant) == 0 {
			continue
		}
		var order []int
		for item := range generatedItems {
			_, rated := counts[item]
			if at, dated := published(item); rated || dated && at < now {
				embargoed := dated && at > now
				if known[item] = true; !embargoed && (!dedup || !viewed[item]) {
					order = append(order, item)
				}
			}
		}
		slices.SortStableFunc(order, func(a, b int) int { return counts[b] - counts[a] })
		var gain, ideal float64
		for i := range min(len(relevant), 20) {
			ideal += math.Ln2 / math.Log(float64(i+2))
		}
		for i, item := range order {
			row := trainingRow{"label": "0", "events_1d": fmt.Sprint(counts[item]), "shelf": fmt.Sprint("s", item%3)}
			if rows[fmt.Sprint(first.user, now*1e6, item)] = row; relevant[item] {
				row["label"] = "1"
			}
			if i >= 20 {
				continue
			}
			row["position"], shown[item], slots = fmt.Sprint(i+1), true, slots+1
			if relevant[item] {
				gain += math.Ln2 / math.Log(float64(i+2))
				s.Recall += 1 / float64(len(relevant))
			}
			if viewed[item] {
				s.Viewed++
			}
		}
		requests, s.NDCG = requests+1, s.NDCG+gain/ideal
	}
	s.NDCG, s.Recall, s.Viewed = s.NDCG/float64(requests), s.Recall/float64(requests), s.Viewed/slots
	s.Coverage = float64(len(shown)) / float64(len(known))
	return requests, s, rows
}

func TestReplayEqualsBruteForce(t *testing.T) {
	all, out := generateRatings(1, 600), filepath.Join(t.TempDir(), "rows.parquet")
	// Nothing listens at the servers that the config names.
	config := writeFile(t, "feed.yaml", fmt.Sprintf(`
history: {remote: ["%[1]s"]}
feature_store: {remote: ["%[1]s"]}
pipeline:
  - popular
  - drop_seen
  - {stage: fetch, features: [events_1d, shelf]}
  - {stage: weighted_sum, terms: [{column: events_1d}]}
  - top
  - mark_sent`, testproc.FreeAddr(t)))
	arms := writeFile(t, "experiments.yaml", "experiments: [{name: dedup, coverage: 0.01, arms: [{name: control}, {name: none, params: {viewed.max_items: 0}}]}]")
	got := replayed(t, "--events", ratingsFile(t, all), "--items", generatedItemsFile(t), "--config", config, "--experiments", arms,
		"--min-value", "4", "--from", "0.25", "--to", "0.9", "--rows", out)

	const day, ever = 86400, math.MaxInt32
	check := func(name string, s replay.Score, window int64, dedup bool) (float64, map[string]trainingRow) {
		requests, want, rows := bruteForce(all, 150, 540, window, dedup)
		off := math.Abs(s.NDCG-want.NDCG) + math.Abs(s.Recall-want.Recall) + math.Abs(s.Viewed-want.Viewed) + math.Abs(s.Coverage-want.Coverage)
		if requests != got.Requests || !(off < 1e-9) || want.NDCG == 0 {
			t.Errorf("%s: %d requests gave %+v, want %d and %+v", name, got.Requests, s, requests, want)
		}
		return want.NDCG, rows
	}
	feed, want := check("pipeline", got.Pipeline, day, true)
	popular, _ := check("most-popular", got.MostPopular, ever, true)
	check("control", got.Arms[0].Score, day, true)
	none, _ := check("none", got.Arms[1].Score, day, false)
	if a, b := got.Pipeline.ToMostPopular, got.Arms[1].ToControl; math.Abs(a.Value-feed/popular)+math.Abs(b.Value-none/feed) > 1e-9 {
		t.Errorf("the ratios are %v and %v, want %v and %v", a, b, feed/popular, none/feed)
	}
	if with, without := got.Pipeline.RowsRead, got.Arms[1].RowsRead; with == without || got.Arms[0].RowsRead != with {
		t.Errorf("%v rows were read with dedup, and %v without", with, without)
	}

	schema, rows := readTrainingRows(t, out)
	if names := fmt.Sprint(schema.Columns()); names != "[[request_id] [user] [item] [time] [position] [label] [events_1d] [shelf] [source.popular]]" {
		t.Errorf("the columns are %s", names)
	}
	if len(rows) != len(want) {
		t.Errorf("there are %d rows, want %d", len(rows), len(want))
	}
	for _, row := range rows {
		key := row["user"] + " " + row["time"] + " " + row["item"]
		for _, name := range []string{"request_id", "user", "time", "item", "source.popular"} {
			delete(row, name)
		}
		if !maps.Equal(row, want[key]) {
			t.Fatalf("the row of %s is %v, want %v", key, row, want[key])
		}
	}
}

// everyKind reads each kind of list, counter and column that events can reach.
const everyKind = `
features:
  attributes: [{name: tags, type: list}, {name: embedding, type: vector}, {name: embedding, entity: user, type: vector}]
  counters:
    - {name: shelf_1d, entity: shelf, window: 1d}
    - {name: liking, entity: user+tags, aggregate: mean}
pipeline:
  - user_vector
  - similar
  - trending
  - {stage: newest, limit: 20}
  - {stage: popular, limit: 20}
  - {stage: nearest, limit: 20}
  - drop_seen
  - {stage: fetch, features: [events_1h, events_1d, events_all, shelf, shelf_1d, liking, tags, embedding]}
  - {stage: weighted_sum, terms: [{column: source.similar, missing: 0}, {column: events_1d}, {column: liking, missing: 0}]}
  - top
  - mark_sent`

const userVectors = "user,embedding\n0,1 0\n1,1 2\n2,0 1\n"

func TestTheFutureChangesNothingBeforeIt(t *testing.T) {
	const cut = ratingsBegin + ratingsStep*ratingsSteps/2
	past := slices.DeleteFunc(generateRatings(2, 160), func(r rating) bool { return r.at >= cut })
	config, items, people := writeFile(t, "feed.yaml", everyKind), generatedItemsFile(t), writeFile(t, "users.csv", userVectors)
	upToCut := func(seed uint64) (rows []trainingRow, later int) {
		// The request at the cut itself must not see the events of its own instant.
		future := []rating{{99, int(seed), 5, cut}, {int(seed), 7, 5, cut}}
		future = append(future, slices.DeleteFunc(generateRatings(seed, 20*int(seed)), func(r rating) bool { return r.at < cut })...)
		out := filepath.Join(t.TempDir(), "rows.parquet")
		r := replayed(t, "--events", ratingsFile(t, slices.Concat(past, future)), "--items", items, "--users", people, "--config", config, "--from", "0", "--rows", out)
		if len(r.Pipeline.Degraded) > 0 {
			t.Errorf("degraded: %v", r.Pipeline.Degraded)
		}
		_, all := readTrainingRows(t, out)
		for _, row := range all {
			if at := must(strconv.ParseInt(row["time"], 10, 64)) / 1e6; at < cut || at == cut && row["user"] == "99" {
				delete(row, "label")
				rows = append(rows, row)
			}
		}
		return rows, len(all) - len(rows)
	}
	a, laterA := upToCut(3)
	b, laterB := upToCut(4)
	if laterA == laterB || !reflect.DeepEqual(a, b) {
		t.Errorf("up to the cut, %d and %d rows differ; after it there are %d and %d", len(a), len(b), laterA, laterB)
	}
	for _, column := range []string{"source.similar", "source.trending", "source.newest", "source.nearest", "liking", "shelf_1d"} {
		if !slices.ContainsFunc(a, func(row trainingRow) bool { return row[column] != "" }) {
			t.Errorf("no row has %s", column)
		}
	}
}

func TestServingLogsTheFeaturesOfAReplay(t *testing.T) {
	dir, shift := t.TempDir(), time.Now().Unix()-3000-(ratingsBegin+ratingsStep*ratingsSteps)
	past := generateRatings(5, 300)
	for i := range past {
		past[i].at += shift
	}
	// A replay knows of an undated item only once it has an event, so each has one.
	for item := range generatedItems {
		past = append(past, rating{50, item, 3, ratingsBegin + shift})
	}
	config, items, events := writeFile(t, "feed.yaml", everyKind), generatedItemsFile(t), ratingsFile(t, past)
	people := writeFile(t, "users.csv", userVectors)
	winnow.Run(t, "import", "--data", dir, "--config", config, "--events", events, "--items", items, "--users", people)
	log := filepath.Join(dir, "exposures")
	srv := winnow.Serve(t, "--data", dir, "--config", config, "--exposures", log)

	// Each user rates the third item of a page, at the very time of the request.
	text := must(os.ReadFile(events))
	const users = 4
	for user := range users {
		page := must(srv.Feed(strconv.Itoa(user), 20))
		var at string
		eventually(t, 30*time.Second, func() error {
			for r, err := range exposure.Read(log) {
				if err == nil && r.User == strconv.Itoa(user) {
					at = r.Time.Format(time.RFC3339Nano)
					return nil
				}
			}
			return errors.New("the request is not in the log")
		})
		event := object{"user": strconv.Itoa(user), "item": page[2], "action": "rate", "value": 9, "time": at}
		if err := srv.Post("/v1/events", object{"events": []object{event}}, nil); err != nil {
			t.Fatal(err)
		}
		text = fmt.Appendf(text, "%d,%s,rate,9,%s\n", user, page[2], at)
	}
	if err := srv.Signal(syscall.SIGTERM); err != nil || srv.Wait() != nil {
		t.Fatal(err, srv.Wait())
	}

	events = writeFile(t, "events.csv", string(text))
	live, again := filepath.Join(dir, "live.parquet"), filepath.Join(dir, "replay.parquet")
	winnow.Run(t, "rows", "--exposures", log, "--events", events, "--min-value", "9", "--out", live)
	replayed(t, "--events", events, "--items", items, "--users", people, "--config", config, "--min-value", "9", "--rows", again)
	shown := func(path string) (string, map[string]trainingRow) {
		schema, all := readTrainingRows(t, path)
		rows := map[string]trainingRow{}
		for _, row := range all {
			if delete(row, "request_id"); row["position"] != "" {
				rows[row["user"]+"/"+row["position"]] = row
			}
		}
		return schema.String(), rows
	}
	liveSchema, want := shown(live)
	replaySchema, got := shown(again)
	if liveSchema != replaySchema {
		t.Errorf("the log gives %s and the replay %s", liveSchema, replaySchema)
	}
	if len(got) != 20*users || len(want) != len(got) || want["0/3"]["label"] != "1" || len(strings.Fields(want["0/3"]["tags"])) != 2 {
		t.Fatalf("%d rows were served and %d replayed; one that was rated is %v", len(want), len(got), want["0/3"])
	}
	for key := range want {
		if !maps.Equal(got[key], want[key]) {
			t.Fatalf("row %s was served as\n%v and replayed as\n%v", key, want[key], got[key])
		}
	}
}

func TestRowsLabelWithinTheWindow(t *testing.T) {
	var items []string
	for i, id := range []string{"before", "same-second", "inside", "edge", "after", "low", "others"} {
		items = append(items, fmt.Sprintf(`{"id":%q,"position":%d,"features":{"x":null,"tags":[]}}`, id, i+1))
	}
	page := `{"v":1,"request_id":"r","time":"2026-01-02T15:00:00.5Z","user":"ann","items":[` + strings.Join(items, ",") + "]}\n"
	const later = `{"v":1,"request_id":"s","time":"2026-01-03T15:00:00Z","user":"bob","items":[{"id":"new","position":1,"features":{"y":2.5,"tags":["7"]}}]}` + "\n"
	events := writeFile(t, "events.csv", `user,item,value,time
ann,before,5,2026-01-02T15:00:00.4Z
ann,same-second,5,2026-01-02T15:00:00Z
ann,inside,4,2026-01-02T15:05:00Z
ann,edge,5,2026-01-02T15:10:00.5Z
ann,after,5,2026-01-02T15:10:01Z
ann,low,3,2026-01-02T15:05:00Z
bob,others,5,2026-01-02T15:05:00Z`)
	out := filepath.Join(t.TempDir(), "rows.parquet")
	winnow.Run(t, "rows", "--exposures", writeFile(t, "log.jsonl", page+page+later), "--events", events, "--action", "rate",
		"--min-value", "4", "--window", "10m", "--out", out)
	_, rows := readTrainingRows(t, out)
	var got []string
	for _, row := range rows {
		got = append(got, row["item"]+":"+row["label"]+row["x"]+row["y"]+row["tags"])
	}
	if want := "[before:0 same-second:1 inside:1 edge:1 after:0 low:0 others:0 new:02.57]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
