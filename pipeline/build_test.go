package pipeline_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

type kindless struct{}

func (kindless) Spec() spec { return spec{Name: "odd"} }

func TestNewRefuses(t *testing.T) {
	source := numbers(1)
	h := func(s spec) pipeline.Stage { return pipeline.HydratorFunc(s, nil) }
	lang := pipeline.NewValue[string]("lang")
	for want, list := range map[string]stages{
		`there is no source`:      {},
		`stage 2: it is nil`:      {source, pipeline.Optional(nil, 0)},
		`stage 2: it has no name`: {source, h(spec{})},
		`stage odd: a pipeline_test.kindless must be of exactly one kind`:              {source, kindless{}},
		`stage score: it reads "x", which no earlier stage writes`:                     {source, scoreBy(x), pipelinetest.Fill(x)},
		`reads "x" as float, but stage fill writes it as label`:                        {source, pipelinetest.Fill(pipeline.Label("x")), scoreBy(x)},
		`stage fill_2: it writes "x" as int, which stage fill already writes as float`: {source, pipelinetest.Fill(x), pipelinetest.Fill(pipeline.Int("x"))},
		`stage set_2: it writes "lang"`:                                                {pipelinetest.Set(lang, "en"), pipelinetest.Set(lang, "de")},
		`stage items_2: its candidates would escape the earlier stage fill`:            {source, pipelinetest.Fill(x), source},
		`it follows the effect log`:                                                    {source, pipeline.EffectFunc(spec{Name: "log"}, nil), pipelinetest.Fill(x)},
		`a loader runs before there are candidates`:                                    {source, pipelinetest.Fill(x), pipeline.LoaderFunc(spec{Name: "l", Reads: keys{x}}, nil)},
		`a hydrator cannot write the value "lang"`:                                     {source, h(spec{Name: "h", Writes: keys{lang}})},
		`stage h: no such model`:                                                       {source, h(spec{Name: "h", Err: errors.New("no such model")})},
		`stage a: parameter n: the stage declares it twice`: {
			source, h(spec{Name: "a", Params: []pipeline.Param{experiment.Int("n", 1), experiment.Int("n", 1)}}),
		},
		`stage h: it reads "lang" as int, but stage set writes it as string`: {
			pipelinetest.Set(lang, "en"), source, h(spec{Name: "h", Reads: keys{pipeline.NewValue[int]("lang")}}),
		},
		`one of its Reads or Writes is nil`: {source, h(spec{Name: "h", Reads: keys{nil}})},
		`parameter n: 9 is not from 0 to 5`: {source, h(spec{Name: "a", Params: []pipeline.Param{experiment.Int("n", 9).Between(0, 5)}})},
	} {
		if _, err := pipeline.New("home", list...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestRunRefuses(t *testing.T) {
	p := build(t, numbers(1))
	for want, req := range map[string]request{
		"user is missing":         {},
		"over the limit of 1024":  {User: strings.Repeat("u", 1025)},
		"not valid UTF-8":         {User: "\xff"},
		"limit is -1":             {User: "u", Limit: -1},
		"must be from 0 to 1000":  {User: "u", Limit: 1001},
		`attribute "a" is over`:   {User: "u", Attributes: map[string]string{"a": strings.Repeat("v", 1025)}},
		"parameter n: no stage h": {User: "u", Params: pipeline.Params{"n": 1}},
	} {
		if _, err := p.Run(t.Context(), req); !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid with %q", err, want)
		}
	}
}
