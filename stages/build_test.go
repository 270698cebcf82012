package stages_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

// hooked is a history that == cannot compare.
type hooked struct {
	dedupclient.History
	hook func()
}

func TestStagesThatWouldBeIgnoredAreRefused(t *testing.T) {
	a, b := newWorld(t), newWorld(t)
	at, scores := pipeline.Float("at"), pipelinetest.Scores()
	for want, list := range map[string][]pipeline.Stage{
		"different *dedupclient.Client":    {stages.DropSeen(a.history), stages.MarkSent(b.history)},
		"different stages_test.hooked":     {stages.DropSeen(hooked{a.history, t.Fail}), stages.MarkSent(hooked{b.history, t.Fail})},
		"no scorer comes before it":        {pipelinetest.Fill(at), stages.Decay(at, experiment.Duration("half_life", time.Hour))},
		"arrange: the scorer scores would": {stages.Arrange(stages.Pin("items", 1)), scores},
		"by_pool: the scorer scores would": {stages.Intent(a.history), stages.ByPool(), scores},
		"pin.items.1: the stage declares":  {stages.Arrange(stages.Pin("items", 1), stages.Pin("items", 1))},
		"only {user} is filled in":         {stages.List(a.features, "picks/{user_id}")},
		"an item's id is missing":          {stages.Block("")},
	} {
		if _, err := pipeline.New("home", append([]pipeline.Stage{pipelinetest.Items()}, list...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	same := hooked{a.history, t.Fail}
	for _, list := range [][]pipeline.Stage{
		{stages.DropSeen(same), stages.MarkSent(same)},
		{stages.Pin("items", 1), stages.Top(), scores},
		{stages.Intent(a.history), stages.ByPool(), stages.Where(pipeline.Label("pool"), nil), scores},
	} {
		if _, err := pipeline.New("home", append([]pipeline.Stage{pipelinetest.Items()}, list...)...); err != nil {
			t.Error(err)
		}
	}
}

func TestTwoWeightsOnOneColumn(t *testing.T) {
	likes := pipeline.Float("likes")
	page := pipelinetest.Run(t, pipeline.Request{Params: pipeline.Params{"weight.likes_2": 10}}, pipelinetest.Items("1"), pipelinetest.Fill(likes, 3),
		stages.WeightedSum(stages.Weight(likes, 1), stages.Weight(likes, 1).Log()))
	if got, want := page.Items[0].Score, 3+10*math.Log(4); math.Abs(got-want) > 1e-9 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPinsAndQuotasHoldTogether(t *testing.T) {
	const ads, others = "ads=x1,x2,x3,x4 ", "s=a,b,c,d,e,f,g,h,i,j "
	four, nine := stages.Pin("ads", 4), stages.Pin("ads", 9)
	for _, tc := range []struct {
		name, sources string
		rules         []stages.Rule
		want          string
	}{
		{"a maximum", ads + others, []stages.Rule{four, nine, stages.Quota("ads", 0, 0.2)}, "a b c x1 d e f g x2 h"},
		{"a maximum written first", ads + others, []stages.Rule{stages.Quota("ads", 0, 0.2), four, nine}, "a b c x1 d e f g x2 h"},
		{"an exact share", ads + others, []stages.Rule{four, nine, stages.Quota("ads", 0.2, 0.2)}, "a b c x1 d e f g x2 h"},
		{"room for one more", ads + others, []stages.Rule{four, nine, stages.Quota("ads", 0, 0.3)}, "x3 a b x1 c d e f x2 g"},
		{"room for one pin", ads + others, []stages.Rule{four, nine, stages.Quota("ads", 0, 0.1)}, "a b c x1 d e f g h i"},
		{"pins meet the minimum", others + ads, []stages.Rule{nine, stages.Pin("ads", 10), stages.Quota("ads", 0.2, 1)}, "a b c d e f g h x1 x2"},
		{"the minimum needs one more", others + ads, []stages.Rule{four, nine, stages.Quota("ads", 0.3, 1)}, "a b c x1 d e f g x2 x3"},
		{"another source's pin", others + ads + "news=n", []stages.Rule{stages.Quota("ads", 0.2, 1), stages.Pin("news", 9)}, "a b c d e f g x1 n x2"},
		{"an item of both sources", ads + others + "news=x4", []stages.Rule{stages.Pin("news", 3), stages.Quota("ads", 0, 0.1)}, "a b x4 c d e f g h i"},
	} {
		page := pipelinetest.Run(t, pipeline.Request{Limit: 10}, append(offering(tc.sources), stages.Arrange(tc.rules...))...)
		if got := strings.Join(pipelinetest.IDs(page), " "); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
