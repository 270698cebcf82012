//go:build integration

package winnow_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationAnIngesterShowsItsHealth(t *testing.T) {
	ctx, topic, broker := t.Context(), storetest.Name(t), storetest.Kafka(t).Addr
	cfg, _ := configFile(t, fmt.Sprintf("data: store\nkafka: {brokers: [%q], topic: %s, group: %[2]s, partitions: 1}\n", broker, topic))
	cfg.Server.Admin = "127.0.0.1:0"
	t.Setenv(winnow.TokenVariable, "")
	_, err := winnow.Migrate(ctx, cfg)
	noError(t, err)
	svc, err := winnow.OpenIngester(ctx, cfg, winnow.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	noError(t, err)
	t.Cleanup(func() { noError(t, svc.Close()) })
	noError(t, svc.Start(ctx))

	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic))
	noError(t, err)
	defer producer.Close()
	noError(t, producer.ProduceSync(ctx, kgo.StringRecord(`{"user":"ann","item":"1","action":"view"}`), kgo.StringRecord(`{"user":`)).FirstErr())

	s := adminStatusOf(t, svc)
	for giveUp := time.Now().Add(time.Minute); s.Events.Quarter.Dead == 0 && time.Now().Before(giveUp); s = adminStatusOf(t, svc) {
		time.Sleep(50 * time.Millisecond)
	}
	want := "Needs attention: 1 record in the last minute could not be understood."
	if s.Health.Summary != want || s.Events.Quarter.Events != 1 || s.Events.Topic == nil {
		t.Errorf("the status is %+v, want 1 event from a topic, and %q", s, want)
	}
	_, page, err := callHTTP("http://"+svc.AdminAddr()+"/", "", nil)
	if noError(t, err); !strings.Contains(page, want) {
		t.Errorf("the front page lacks the sentence:\n%s", page)
	}
}
