package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	sdk "github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
	"github.com/winnowfeed/winnow/store/embedded"
)

// An itemSample is generated items. It holds clean names and values, which are what must read
// back, and it dresses them differently each time that they are sent.
type itemSample struct {
	*rand.Rand
	names []string // in the order of the columns below
	rows  [][]any  // nil where a value is missing
}

// The columns of a sample. Only the list is declared.
const (
	labelColumn = iota
	boolColumn
	longColumn
	floatColumn
	codeColumn
	listColumn
	sampleColumns
)

var sampleWords = []string{"Noir", "Comédie", "año nuevo", "한국", "Ångström", "it's", `say "hi"`, "a, b", "x|y", "Việt"}

func newSample(seed uint64) itemSample {
	s := itemSample{Rand: rand.New(rand.NewPCG(seed, 0))}
	for i := range sampleColumns {
		s.names = append(s.names, fmt.Sprint(oneOf(s, "año", "is hidden", "café crème", "größe", "жанр"), i))
	}
	for i := range 30 {
		list := []string{}
		for range 1 + s.IntN(3) {
			list = append(list, oneOf(s, oneOf(s, sampleWords...), strconv.Itoa(s.IntN(99))))
		}
		row := []any{
			oneOf(s, sampleWords...), s.IntN(2) == 0, int64(1893456789012345601 + s.IntN(90)),
			float64(s.IntN(40)) / 4, fmt.Sprintf("0%04d", s.IntN(9999)), list,
		}
		if i >= sampleColumns {
			row[s.IntN(sampleColumns)] = nil
		}
		s.rows = append(s.rows, row)
	}
	return s
}

func oneOf[T any](s itemSample, choices ...T) T { return choices[s.IntN(len(choices))] }

// dress returns text in one of its Unicode forms, perhaps with spaces around it.
func (s itemSample) dress(text string) string {
	return oneOf(s, "", " ") + oneOf(s, norm.NFC, norm.NFD).String(text) + oneOf(s, "", "  ")
}

// spell returns one of the spellings of a column's name.
func (s itemSample) spell(column int) string {
	letters := strings.Split(s.names[column], "")
	for i, letter := range letters {
		letters[i] = oneOf(s, letter, strings.ToUpper(letter))
	}
	return s.dress(strings.Join(letters, ""))
}

// typed returns a value as a program would put it in JSON.
func (s itemSample) typed(value any) any {
	switch value := value.(type) {
	case string:
		return s.dress(value)
	case []string:
		var list []string
		for _, element := range value {
			list = append(list, s.dress(element))
		}
		return list
	}
	return value
}

// text returns a value as it might be written where only text can go.
func (s itemSample) text(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case bool:
		if value {
			return oneOf(s, "true", "True", "TRUE")
		}
		return oneOf(s, "false", "False", "FALSE")
	case []string:
		if bars := strings.Join(value, "|"); !strings.ContainsAny(strings.Join(value, ""), `|,"`) {
			return s.dress(bars)
		}
		return string(must(json.Marshal(s.typed(value))))
	}
	return s.dress(fmt.Sprint(value))
}

func sampleID(row int) string { return fmt.Sprint("item-", row) }

func (s itemSample) items() (items []ingest.Item) {
	for i, row := range s.rows {
		attributes := map[string]string{}
		for column, value := range row {
			attributes[s.spell(column)] = s.text(value)
		}
		items = append(items, ingest.Item{ID: sampleID(i), Attributes: attributes})
	}
	return items
}

func (s itemSample) objects() (items []object) {
	for i, row := range s.rows {
		attributes := object{}
		for column, value := range row {
			attributes[s.spell(column)] = s.typed(value)
		}
		items = append(items, object{"id": sampleID(i), "attributes": attributes})
	}
	return items
}

func (s itemSample) csvFile(t *testing.T) string {
	records := [][]string{{"id"}}
	for column := range s.names {
		records[0] = append(records[0], s.spell(column))
	}
	for i, row := range s.rows {
		record := []string{sampleID(i)}
		for _, value := range row {
			record = append(record, s.text(value))
		}
		records = append(records, record)
	}
	var text bytes.Buffer
	must(0, csv.NewWriter(&text).WriteAll(records))
	return writeFile(t, "items.csv", text.String())
}

func (s itemSample) jsonLinesFile(t *testing.T) string {
	var text bytes.Buffer
	for _, item := range s.objects() {
		fields := item["attributes"].(object)
		fields["id"] = item["id"]
		must(0, json.NewEncoder(&text).Encode(fields))
	}
	return writeFile(t, "items.jsonl", text.String())
}

// features returns the config's section of that name.
func (s itemSample) features() string {
	return fmt.Sprintf("features: {attributes: [{name: %q, type: list}]}\n", s.names[listColumn])
}

// model returns the file of a model with a tree for each of three columns, and the score
// of each row. Its names are as LightGBM saves them, and its categories are decomposed.
func (s itemSample) model(t *testing.T) (file string, scores []float64) {
	var names, categories []string
	for _, column := range []int{labelColumn, boolColumn, floatColumn} {
		names = append(names, strings.ReplaceAll(strings.TrimSpace(s.spell(column)), " ", "_"))
	}
	for _, word := range sampleWords {
		categories = append(categories, norm.NFD.String(word))
	}
	const stump = "Tree=%d\nnum_leaves=2\nsplit_feature=%[1]d\nleft_child=-1\nright_child=-2\n%s\n\n"
	text := "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nmax_feature_idx=2\n" +
		"feature_names=" + strings.Join(names, " ") + "\nfeature_infos=0:1:2:3:4:5:6:7:8:9 [0:1] [0:10]\n\n" +
		fmt.Sprintf(stump, 0, "num_cat=1\nthreshold=0\ndecision_type=1\ncat_boundaries=0 1\ncat_threshold=30\nleaf_value=1 0") +
		fmt.Sprintf(stump, 1, "num_cat=0\nthreshold=0.5\ndecision_type=10\nleaf_value=0 2") +
		fmt.Sprintf(stump, 2, "num_cat=0\nthreshold=5\ndecision_type=10\nleaf_value=0 4") +
		"end of trees\n\npandas_categorical:" + string(must(json.Marshal([][]string{categories}))) + "\n"
	for _, row := range s.rows {
		score := 0.0
		for _, word := range sampleWords[1:5] { // the bits of cat_threshold
			if row[labelColumn] == word {
				score++
			}
		}
		if row[boolColumn] == true {
			score += 2
		}
		if x, _ := row[floatColumn].(float64); x > 5 {
			score += 4
		}
		scores = append(scores, score)
	}
	return writeFile(t, "model.txt", text), scores
}

// check serves the store in dir, and compares what it reads and scores with the sample.
func (s itemSample) check(t *testing.T, dir string) {
	model, scores := s.model(t)
	fetched := must(json.Marshal([]string{s.names[labelColumn], s.names[boolColumn], s.names[floatColumn]}))
	srv := winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", s.features()+
		fmt.Sprintf("pipeline: [popular, {stage: fetch, features: %s}, {stage: trees, model: %q}]", fetched, model)))
	var ids []string
	for i := range s.rows {
		ids = append(ids, sampleID(i))
	}
	for column := range s.names {
		var want []any
		for _, row := range s.rows {
			if flag, ok := row[column].(bool); ok {
				want = append(want, strconv.FormatBool(flag))
			} else {
				want = append(want, row[column])
			}
		}
		name := s.spell(column)
		if got, want := readColumn(t, srv, name, ids...), string(must(json.Marshal(want))); got != want {
			t.Errorf("%q reads\n%s, want\n%s", name, got, want)
		}
	}
	got := feedScores(t, srv)
	for i, want := range scores {
		if score, ok := got[sampleID(i)]; !ok || score != want {
			t.Errorf("%v scores %v (served: %v), want %v", s.rows[i], score, ok, want)
		}
	}
}

func dialGRPC(t *testing.T, srv *testproc.Server) *grpc.ClientConn {
	conn := must(grpc.NewClient(srv.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// Each door writes a sample to the store in dir. That of Kafka is among the integration tests.
var doors = map[string]func(t *testing.T, s itemSample, dir, file string){
	"CSV": func(t *testing.T, s itemSample, dir, file string) {
		winnow.Run(t, "import", "--data", dir, "--config", file, "--items", s.csvFile(t))
	},
	"CSV with no config": func(t *testing.T, s itemSample, dir, _ string) {
		winnow.Run(t, "import", "--data", dir, "--items", s.csvFile(t))
	},
	"JSON Lines": func(t *testing.T, s itemSample, dir, file string) {
		winnow.Run(t, "import", "--data", dir, "--config", file, "--items", s.jsonLinesFile(t))
	},
	"JSON": func(t *testing.T, s itemSample, dir, file string) {
		srv := winnow.Serve(t, "--data", dir, "--config", file)
		defer srv.Kill()
		for _, item := range s.objects() {
			must(0, srv.Post("/v1/items", object{"items": []object{item}}, nil))
		}
	},
	"gRPC": func(t *testing.T, s itemSample, dir, file string) {
		srv := winnow.Serve(t, "--data", dir, "--config", file)
		defer srv.Kill()
		req := &winnowv1.PutItemsRequest{}
		for _, item := range s.items() {
			req.Items = append(req.Items, &winnowv1.Item{Id: item.ID, Attributes: item.Attributes})
		}
		must(winnowv1.NewIngestServiceClient(dialGRPC(t, srv)).PutItems(t.Context(), req))
	},
	"Go": func(t *testing.T, s itemSample, dir, file string) {
		store := must(embedded.Open(dir))
		defer store.Close()
		features := must(featureclient.New(store, must(sdk.LoadConfig(file)).Schema()))
		must(0, must(ingest.NewWriter(t.Context(), store, features)).PutItems(t.Context(), s.items()))
	},
}

func TestGeneratedValuesAreTheSameThroughEveryDoor(t *testing.T) {
	for seed := range uint64(4) {
		for name, write := range doors {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				s, dir := newSample(seed), t.TempDir()
				write(t, s, dir, writeFile(t, "feed.yaml", s.features()))
				s.check(t, dir)
			})
		}
		t.Run(fmt.Sprint("score/", seed), func(t *testing.T) {
			s := newSample(seed)
			model, want := s.model(t)
			for _, rows := range []string{s.csvFile(t), s.jsonLinesFile(t)} {
				if got := strings.Fields(winnow.Run(t, "score", "--model", model, "--rows", rows)); fmt.Sprint(got) != fmt.Sprint(want) {
					t.Errorf("%s scores\n%v, want\n%v", rows, got, want)
				}
			}
		})
	}
}
