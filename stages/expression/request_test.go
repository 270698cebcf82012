package expression_test

import (
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages/expression"
)

func TestRequestUserIsTheUsersID(t *testing.T) {
	label, whole, float := pipeline.Label("label"), pipeline.Int("whole"), pipeline.Float("float")
	for _, c := range []struct{ user, formula, want string }{
		{"ann", "label != request.user", "2"},
		{"ann", "label == request.attributes.user", "2"},
		{"1893456789012345679", "whole != request.user", "1"},
		{"7", "request.user != float", "2"},
		{"007", "float != request.user", "1 2"},
		{"ann", "whole != request.user", "1 2"},
	} {
		page := pipelinetest.Run(t, pipeline.Request{User: c.user, Attributes: map[string]string{"user": "bob"}},
			pipelinetest.Items("1", "2"), pipelinetest.Fill(label, "ann", "bob"), pipelinetest.Fill(float, 7, 8),
			pipelinetest.Fill(whole, 1893456789012345678, 1893456789012345679), expression.Filter(c.formula, label, whole))
		if got := strings.Join(pipelinetest.IDs(page), " "); got != c.want {
			t.Errorf("%s for %s: got %q, want %q", c.formula, c.user, got, c.want)
		}
	}
}

func TestFormulasThatWouldMisleadAreRefused(t *testing.T) {
	now := pipeline.Float("now")
	for formula, want := range map[string]string{
		`user.country == request.user_id`:   "the user's id is request.user",
		`user.country == request.user.id`:   "the user's id is request.user",
		`user.country == request.User`:      "the user's id is request.user",
		`float(request.limit) > 1`:          "request.attributes.limit",
		`user.country != ""`:                "missing(x)",
		`user.country not in ["", "a"]`:     "missing(x)",
		`default(user.country, "") != "in"`: "missing(x)",
		`score > 0`:                         "no scorer comes before it",
		`score() > 0`:                       "no scorer comes before it",
		`now > 0`:                           `write $env["now"] for the column`,
		`let y = 1; true`:                   "never used",
	} {
		_, err := pipeline.New("p", pipelinetest.Items(), pipelinetest.Fill(country), pipelinetest.Fill(now), expression.Filter(formula, country, now))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", formula, err, want)
		}
	}
}

func TestTextIsComparedAsLabelsAreStored(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	label, id := pipeline.Label("label"), pipeline.Int("id")
	for formula, want := range map[string]string{
		`label == "True"`:                     "1",
		`label == request.place`:              "2",
		`label in ["` + decomposed + `"]`:     "2",
		`label endsWith request.place`:        "2",
		`label contains " "`:                  "",
		`request.place in tags`:               "1",
		`request.place matches "^caf\u00e9$"`: "1 2",
		`id == -1893456789012345679`:          "2",
	} {
		page := pipelinetest.Run(t, pipeline.Request{Attributes: map[string]string{"place": decomposed}},
			pipelinetest.Items("1", "2"), pipelinetest.Fill(label, "true", composed), pipelinetest.Fill(id, -1893456789012345678, -1893456789012345679),
			pipelinetest.Fill(tags, []pipeline.ID{pipeline.IDOf(composed)}, nil), expression.Filter(formula, label, id, tags))
		if got := strings.Join(pipelinetest.IDs(page), " "); got != want {
			t.Errorf("%s: got %q, want %q", formula, got, want)
		}
	}
}
