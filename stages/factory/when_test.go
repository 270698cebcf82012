package factory_test

import (
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/factory"
)

func TestWhen(t *testing.T) {
	req := pipeline.Request{
		Candidates: []string{"1", "2"}, Seeds: []string{"7"},
		Attributes: map[string]string{"country": "IN", "age": "17", "sly": "x' or true or '"},
	}
	for when, holds := range map[string]bool{
		`true`:                    true,
		`false`:                   false,
		`request.country == 'IN'`: true,
		`request.country != 'IN'`: false,
		`"request.country in ['NP', 'IN'] and float(request.age) < 18"`: true,
		`request.user == 'ann'`: true,
		`request.sly == 'y'`:    false,
		`len(request.seeds) == 1 and len(request.candidates) == 2`:       true,
		`{expr: float(request.age) < params.adult, params: {adult: 18}}`: true,
		// A caller cannot lift a restriction by leaving an attribute out.
		`request.absent != 'adult'`:                true,
		`"request.absent not in ['a', 'b']"`:       true,
		`not (float(request.absent) >= 18)`:        true,
		`request.absent == 'adult'`:                false,
		`float(request.absent) < 18`:               false,
		`missing(request.absent)`:                  true,
		`"default(float(request.absent), 0) < 18"`: true,
	} {
		feed, err := build(t, factory.Env{}, []string{"given", "{stage: block, items: [1], when: " + when + "}"})
		check(t, err)
		if got, want := pageOf(t, feed, req), map[bool]string{true: "2", false: "1 2"}[holds]; got != want {
			t.Errorf("when %s: the page is %q, want %q", when, got, want)
		}
	}
}

func TestAConditionsParameterCanBeOverridden(t *testing.T) {
	feed, err := build(t, factory.Env{}, []string{"given", "{stage: block, mandatory: false, items: [1], when: {expr: params.strict, params: {strict: false}}}"})
	check(t, err)
	for strict, want := range map[bool]string{false: "1 2", true: "2"} {
		if got := pageOf(t, feed, pipeline.Request{Candidates: []string{"1", "2"}, Params: pipeline.Params{"strict": strict}}); got != want {
			t.Errorf("strict is %v: the page is %q, want %q", strict, got, want)
		}
	}
}

func TestWhenMistakes(t *testing.T) {
	for when, want := range map[string]string{
		``:                             "when needs a formula",
		`''`:                           "when needs a formula",
		`[a]`:                          "found a list",
		`{country: IN}`:                `unknown key "country"`,
		`request.country`:              "expected true or false",
		`request.country == IN`:        "text goes in quotes",
		`source.given > 0`:             "cannot use the column source.given",
		`score > 0`:                    "cannot use the score",
		`missing(request.seeds)`:       "len(request.seeds)",
		`request.feed == 'home'`:       "belongs to one feed",
		`"(request.a == 'b') ?? true"`: "a test is never missing",
		`params.on`:                    "has no default",
		`{expr: true, params: {w: 1}}`: "parameter w would be ignored",
	} {
		_, err := build(t, factory.Env{}, []string{"given", "{stage: top, when: " + when + "}"})
		if err == nil || !strings.HasPrefix(err.Error(), "feed.yaml:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("when %s: got %v, want an error with %q", when, err, want)
		}
	}
}
