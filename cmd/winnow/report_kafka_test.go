//go:build integration

package main

import (
	"fmt"
	"testing"

	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationReportReadsBothTopics(t *testing.T) {
	name := storetest.Name(t)
	config := writeFile(t, "feed.yaml", fmt.Sprintf("pipeline: [popular]\nkafka: {brokers: [%q], topic: %s, group: %[2]s, exposure_topic: %[2]s.shown, partitions: 3}",
		storetest.Kafka(t).Addr, name))
	winnow.Run(t, "migrate", "--config", config)
	likes := serveAndLike(t, winnow.Serve(t, judgedArgs(t, t.TempDir(), config)...))
	if got := wantWinner(t, likes, "--config", config); got.EventsFrom != "the topic "+name || got.RequestsFrom != "the topic "+name+".shown" {
		t.Errorf("read %s and %s", got.EventsFrom, got.RequestsFrom)
	}
}
