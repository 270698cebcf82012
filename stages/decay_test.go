package stages_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

func scoresOf(page *pipeline.Page) (text string) {
	for _, item := range page.Items {
		text += fmt.Sprintf("%s=%.4g ", item.ID, item.Score)
	}
	return text
}

func TestDecay(t *testing.T) {
	now, day := time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC), experiment.Duration("half_life", 24*time.Hour)
	s := now.Unix()
	f := float64(s)
	for _, fill := range []pipeline.Stage{
		pipelinetest.Fill(pipeline.Float("at"), f-86400, f-2*86400, f+86400, f-86400, math.NaN()),
		pipelinetest.Fill(pipeline.Int("at"), s-86400, s-2*86400, s+86400, s-86400, pipeline.MissingInt),
		pipelinetest.Fill(pipeline.Int("at"), (s-86400)*1e3, (s-2*86400)*1e6, (s+86400)*1e3, (s-86400)*1e9, pipeline.MissingInt),
		pipelinetest.Fill(pipeline.Label("at"), "2026-01-02", "2026-01-01 00:00:00", "2026-01-04", "2026-01-02T05:30:00+05:30", "soon"),
	} {
		column := fill.Spec().Writes[0]
		for halfLife, want := range map[string]string{"1d": "3=8 1=4 2=2 4=-16 5=NaN ", "12h": "3=8 1=2 2=0.5 4=-32 5=NaN "} {
			page := pipelinetest.Run(t, pipeline.Request{Now: now, Params: pipeline.Params{"half_life": halfLife}},
				pipelinetest.Items(span(1, 6)...), fill, pipelinetest.Scores(8, 8, 8, -8, 8), stages.Decay(column, day))
			if got := scoresOf(page); got != want {
				t.Errorf("%s, %s: got %s, want %s", column.Type(), halfLife, got, want)
			}
		}
	}
	at := pipeline.Float("at")
	ancient := pipelinetest.Run(t, pipeline.Request{Now: now}, pipelinetest.Items(span(1, 6)...),
		pipelinetest.Fill(at, 0, 0, 0, 0, 0), pipelinetest.Scores(-2, -1, 0, 1, 2), stages.Decay(at, day))
	wantIDs(t, ancient, "5", "4", "3", "2", "1")
	if stages.Decay(pipeline.Vector("at"), day).Spec().Err == nil {
		t.Error("a vector was taken for a time")
	}
}
