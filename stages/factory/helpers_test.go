package factory_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages/factory"
	"github.com/winnowfeed/winnow/store/embedded"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newEnv returns the clients of an empty store in memory.
func newEnv(t *testing.T, families ...featureclient.Family) factory.Env {
	t.Helper()
	store, err := embedded.Open("", embedded.InMemory())
	check(t, err)
	jobs := &factory.Jobs{}
	t.Cleanup(func() {
		jobs.Wait()
		check(t, store.Close())
	})
	schema := featureclient.DefaultSchema()
	schema.Families = families
	features, err := featureclient.New(store, schema)
	check(t, err)
	return factory.Env{
		Features: features, History: dedupclient.New(store),
		Logger: slog.New(slog.DiscardHandler), Context: t.Context(), Jobs: jobs,
	}
}

// parse returns the entries of a YAML list, in a file called feed.yaml.
func parse(t *testing.T, list string) []factory.Node {
	t.Helper()
	file, err := factory.Parse("feed.yaml", []byte("pipeline: "+list))
	check(t, err)
	var config struct{ Pipeline []factory.Node }
	check(t, file.Decode(&config))
	return config.Pipeline
}

// build makes a feed of stages in YAML, which are on the lines from 1 on.
func build(t *testing.T, env factory.Env, list []string, kinds ...factory.Kind) (*pipeline.Pipeline, error) {
	t.Helper()
	var nodes []factory.Node
	for line, text := range list {
		node, err := factory.Parse("feed.yaml", []byte(strings.Repeat("\n", line)+text))
		check(t, err)
		nodes = append(nodes, node)
	}
	return factory.NewRegistry(kinds...).Build(env, factory.Feed{Name: "home", Stages: nodes})
}

// pageOf returns the ids on ann's page and the stages that were degraded, as text.
func pageOf(t *testing.T, feed *pipeline.Pipeline, req pipeline.Request) string {
	t.Helper()
	req.User = "ann"
	page, err := feed.Run(t.Context(), req)
	check(t, err)
	text := strings.Join(pipelinetest.IDs(page), " ")
	if len(page.Degraded) > 0 {
		text += fmt.Sprint(" ", page.Degraded)
	}
	return text
}
