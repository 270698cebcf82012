package factory

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/trees"
)

type treesArgs struct {
	Model   string
	Models  map[string]string
	Default string
	Param   string
	Columns []string // columns that the model does not use now, but may after a reload
	Into    string
}

func newTrees(env Env, a treesArgs) (pipeline.Stage, error) {
	paths := a.Models
	switch {
	case (a.Model == "") == (len(a.Models) == 0):
		return nil, errors.New("trees needs either model, a file, or models, files by name")
	case a.Model == "" && a.Default == "":
		return nil, errors.New("trees needs default, the name of one of its models")
	case a.Model != "" && (a.Default != "" || a.Param != ""):
		return nil, errors.New("default and param choose among models, and trees has one model")
	case a.Model != "":
		paths = map[string]string{"": a.Model}
	}
	var keys []pipeline.Key
	for _, name := range a.Columns {
		keys = append(keys, stages.ModelColumn(env.Features, env.Column(name)))
	}
	written := slices.Sorted(maps.Keys(env.columns))
	models := map[string]trees.Source{}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		file, err := trees.Watch(env.Context, env.Path(paths[name]), trees.WatchConfig{Logger: env.Logger})
		if err != nil {
			return nil, err
		}
		models[name] = file
		for _, f := range file.Current().Features() {
			if i := attr.ForModel(f.Name(), written); i >= 0 {
				keys = append(keys, stages.ModelColumn(env.Features, env.Column(written[i])))
			}
		}
	}
	var stage stages.TreeScorer
	if a.Model != "" {
		stage = stages.Trees(models[""], keys...)
	} else {
		choice := experiment.Text(cmp.Or(a.Param, "trees.model"), a.Default).About("name of the model that scores")
		// Stages that name the same parameter share it, so that they switch models together.
		if a.Param != "" {
			if earlier, ok := env.params[a.Param].(experiment.Param[string]); ok && earlier.Default() == a.Default {
				choice = earlier
			}
			env.params[a.Param] = choice
		}
		stage = stages.TreesBy(choice, models, keys...)
	}
	if a.Into != "" {
		stage = stage.Into(pipeline.Float(a.Into))
	}
	return stage, nil
}
