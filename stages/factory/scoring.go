package factory

import (
	"cmp"
	"errors"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages"
)

type termArgs struct {
	Column  string
	Weight  *float64
	Missing *float64
	Log     bool
}

func newWeightedSum(env Env, a struct{ Terms []termArgs }) (pipeline.Stage, error) {
	terms := make([]stages.Term, len(a.Terms))
	for i, t := range a.Terms {
		weight := *cmp.Or(t.Weight, new(1.0))
		if env.columns[t.Column] == pipeline.TypeInt {
			terms[i] = stages.Weight(pipeline.Int(t.Column), weight)
		} else {
			terms[i] = stages.Weight(pipeline.Float(t.Column), weight)
		}
		if t.Missing != nil {
			terms[i] = terms[i].Or(*t.Missing)
		}
		if t.Log {
			terms[i] = terms[i].Log()
		}
	}
	return stages.WeightedSum(terms...), nil
}

type decayArgs struct {
	Name, Column string
	HalfLife     time.Duration `yaml:"half_life"`
}

func newDecay(env Env, a decayArgs) (pipeline.Stage, error) {
	if a.Column == "" || a.HalfLife == 0 {
		return nil, errors.New("decay needs column and half_life")
	}
	halfLife := experiment.Duration(cmp.Or(a.Name, "decay")+".half_life", a.HalfLife).About("age at which a score is halved")
	return stages.Decay(env.Column(a.Column), halfLife), nil
}
