package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/ingest/replay"
)

// threeVisits has a first visit that fills the catalogue, and two that are judged from 0.4 on.
const threeVisits = `user,item,action,value,time,Kind
old,1,view,,1700000000,
old,2,view,,1700000000,
old,3,view,,1700000000,
ann,2,Like,,1700010000,phone
ann,3,rate,5,1700010060,tv
ann,1,rate,2,1700010120,tv
bob,3,like,,1700020000,tv
`

func replayThreeVisits(t *testing.T, config string, args ...string) replay.Result {
	t.Helper()
	return replayed(t, append(args, "--events", writeFile(t, "events.csv", threeVisits), "--from", "0.45", "--config", writeFile(t, "feed.yaml", config))...)
}

func TestReplayGradesByLabel(t *testing.T) {
	out := filepath.Join(t.TempDir(), "rows.parquet")
	r := replayThreeVisits(t, "pipeline: [popular, {stage: score, expr: '0'}, top]", "--labels", "like, rate:4.5=3, shar=2", "--rows", out)
	// Every page is 1, 2, 3.
	second := 1 / math.Log2(3)
	if want := ((second+3*0.5)/(3+second) + 0.5) / 2; math.Abs(r.Pipeline.NDCG-want) > 1e-12 {
		t.Errorf("NDCG is %v, want %v", r.Pipeline.NDCG, want)
	}
	if !slices.Equal(r.UnearnedLabels, []string{"shar"}) {
		t.Errorf("the unearned labels are %q", r.UnearnedLabels)
	}
	var labels []string
	_, rows := readTrainingRows(t, out)
	for _, row := range rows {
		labels = append(labels, row["user"]+row["item"]+"="+row["label"])
	}
	if slices.Sort(labels); fmt.Sprint(labels) != "[ann1=0 ann2=1 ann3=3 bob1=0 bob2=0 bob3=1]" {
		t.Errorf("the labels are %v", labels)
	}
}

func TestReplayGivesRequestsTheColumnsOfTheirFirstEvent(t *testing.T) {
	const config = "pipeline: [popular, {stage: fetch, features: [made_for]}, {stage: filter, expr: made_for == request.device}, top]"
	items := writeFile(t, "items.csv", "item,made_for\n1,desk\n2,phone\n3,tv\n")
	if r := replayThreeVisits(t, config, "--items", items, "--labels", "like", "--attributes", "device=kind"); r.Pipeline.NDCG != 1 {
		t.Errorf("NDCG is %v, want 1", r.Pipeline.NDCG)
	}
}

func TestReplayShowsUpdatesOnlyAfterTheirTime(t *testing.T) {
	// The rows at bob's own instant come too late for him.
	items := writeFile(t, "items.csv", "time,item,embedding\n1700020000,1,9 9\n1700015000,3,0 5\n1600000000,1,0 1\n1600000000,2,2 0\n1600000000,3,1 0\n")
	users := writeFile(t, "users.csv", "time,user,embedding\n1700000001,ann,1 0\n1700000001,bob,1 0\n1700019999,bob,0 1\n")
	for _, features := range []string{
		"attributes: [{name: embedding, type: vector}, {name: embedding, entity: user, type: vector}]",
		"families: [{name: a, features: [{name: embedding, type: vector, dimension: 2}]}, {name: b, kind: entity, features: [{name: embedding, type: vector, dimension: 2}]}]",
	} {
		config := "features: {" + features + "}\npipeline: [user_vector, popular, {stage: fetch, features: [embedding]}, dot, top]"
		if r := replayThreeVisits(t, config, "--labels", "like", "--item-updates", items, "--user-updates", users); r.Pipeline.NDCG != 1 {
			t.Errorf("with %s, NDCG is %v, want 1", features, r.Pipeline.NDCG)
		}
	}
	lists := writeFile(t, "lists.csv", "time,list,item,score\n1700020000,picks,1,9\n1700015000,picks,3,1\n1700000001,picks,2,5\n")
	if r := replayThreeVisits(t, "pipeline: [{stage: list, list: picks}, top]", "--labels", "like", "--lists", lists); r.Pipeline.NDCG != 1 {
		t.Errorf("with lists, NDCG is %v, want 1", r.Pipeline.NDCG)
	}
}

func TestReplayGivesEachSourcesRecall(t *testing.T) {
	lists := writeFile(t, "lists.csv", "time,list,item,score\n1700000001,a,1,1\n1700000001,a,2,1\n1700000001,b,2,1\n1700000001,b,3,1\n")
	r := replayThreeVisits(t, "pipeline: [{stage: list, name: a, list: a}, {stage: list, name: b, list: b}, {stage: block, items: ['1']}, top]", "--lists", lists)
	// Ann wants all three items, of which the first is blocked. Bob wants the third.
	if got := fmt.Sprintf("%.3v %.3v", r.Sources, r.SourcesRecall); got != "[{a 1 0.167 0} {b 2 0.833 0.667}] 0.833" {
		t.Errorf("the sources are %s", got)
	}
}

func TestReplayWarnsOfAColumnThatIsAlwaysMissing(t *testing.T) {
	config := writeFile(t, "feed.yaml", `
features: {attributes: [{name: price, type: float}]}
pipeline: [popular, {stage: fetch, features: [price]}, {stage: score, expr: price}, top, {stage: fetch, features: [events_all]}]`)
	out := must(inProcess(t, threeVisits, "replay", "--events", "-", "--from", "0.45", "--config", config))
	if strings.Count(out, "warning") != 1 || !strings.Contains(out, "the column price is missing") {
		t.Errorf("it printed\n%s", out)
	}
}
