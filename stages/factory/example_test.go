package factory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages/factory"
)

func Example() {
	registry := factory.NewRegistry(
		factory.Stage("fixed", func(_ factory.Env, args struct{ Items []string }) (pipeline.Stage, error) {
			return pipelinetest.Items(args.Items...), nil
		}))

	file, err := factory.Parse("feed.yaml", []byte(`
pipeline:
  - {stage: fixed, items: [1, 2, 3]}
  - {stage: block, items: [2], when: request.country == 'IN'}
`))
	if err != nil {
		log.Panic(err)
	}
	var config struct{ Pipeline []factory.Node }
	if err := file.Decode(&config); err != nil {
		log.Panic(err)
	}
	feed, err := registry.Build(factory.Env{}, factory.Feed{Name: "home", Stages: config.Pipeline, At: file})
	if err != nil {
		log.Panic(err)
	}

	page, err := feed.Run(context.Background(), pipeline.Request{User: "ann", Attributes: map[string]string{"country": "IN"}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(pipelinetest.IDs(page))
	// Output: [1 3]
}
