package kafka_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
)

// fakeBroker is for what the real one is not set up to do or to show.
func fakeBroker(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, kafka.Config) {
	broker := must(kfake.NewCluster(append(opts, kfake.NumBrokers(1))...))
	t.Cleanup(broker.Close)
	return broker, kafka.Config{Brokers: broker.ListenAddrs(), Partitions: 1}
}

func TestTLSAndSASL(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			_, c := fakeBroker(t, kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}),
				kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "feed", "right"))
			c.TLS, c.Mechanism, c.Username, c.Password = &tls.Config{RootCAs: roots}, mechanism, "feed", "right"
			r := newRig(t, c)
			r.publish(view("1", "ann", "a"))
			r.consume(r.writer)
			r.awaitCount(1)

			mistyped, distrustful := r.config, r.config
			mistyped.Password, distrustful.TLS = "wrong", &tls.Config{RootCAs: x509.NewCertPool()}
			for want, c := range map[string]kafka.Config{c.Brokers[0]: mistyped, "certificate": distrustful} {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				if _, err := kafka.NewPublisher(ctx, c, schema()); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want a word of %s", err, want)
				}
				cancel()
			}
		})
	}
}

func TestMigrateNeedsNoRightToCreateTopicsThatExist(t *testing.T) {
	describe := kfake.ACL{
		Resource: kmsg.ACLResourceTypeTopic, Name: "events", Pattern: kmsg.ACLResourcePatternTypePrefixed,
		Operation: kmsg.ACLOperationDescribe, Allow: true,
	}
	_, c := fakeBroker(t, kfake.SeedTopics(1, "events", "events.dead"),
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "feed", "right", describe))
	c.Topic, c.Mechanism, c.Username, c.Password = "events", "plain", "feed", "right"
	equal(t, "topics created", len(must(kafka.Migrate(t.Context(), c))), 0)

	c.ExposureTopic = "events.shown"
	if _, err := kafka.Migrate(t.Context(), c); !errors.Is(err, kerr.TopicAuthorizationFailed) || !strings.Contains(err.Error(), c.ExposureTopic) {
		t.Errorf("got %v, want a refusal that names the missing topic", err)
	}
}

func TestFetchesNameTheRack(t *testing.T) {
	broker, c := fakeBroker(t)
	c.Rack = "eu-west-1a"
	racks := make(chan string, 1)
	broker.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		broker.DropControl()
		racks <- req.(*kmsg.FetchRequest).Rack
		return nil, nil, false
	})
	r := newRig(t, c)
	r.consume(r.writer)
	equal(t, "the rack", <-racks, c.Rack)
}

func TestACallerThatLeavesFailsNoOther(t *testing.T) {
	broker, c := fakeBroker(t)
	r := newRig(t, c)
	r.publish(view("0", "ann", "a"))
	held, release := make(chan struct{}), make(chan struct{})
	broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(held)
		<-release
		return nil, errors.New("hang up, so that the client looks at its records again"), true
	})
	ctx, leave := context.WithCancel(t.Context())
	left, stayed := make(chan error), make(chan error)
	write := func(ctx context.Context, id string, result chan<- error) {
		_, err := r.publisher.Write(ctx, []ingest.Event{view(id, "ann", "a")})
		result <- err
	}
	go write(ctx, "1", left)
	<-held
	go write(t.Context(), "2", stayed)
	time.Sleep(50 * time.Millisecond) // for it to queue behind the first
	leave()
	err := <-left
	close(release)
	equal(t, "the first was cancelled", errors.Is(err, context.Canceled), true)
	check(t, <-stayed)
}

func TestPublisherRefusesBeforeSending(t *testing.T) {
	_, c := fakeBroker(t)
	c.ValueFormat = kafka.Protobuf
	r := newRig(t, c)
	write := func(bad ingest.Event) error {
		_, err := r.publisher.Write(t.Context(), []ingest.Event{view("1", "ann", "a"), bad})
		return err
	}
	put := func(attributes map[string]string) error {
		return r.publisher.PutItems(t.Context(), []ingest.Item{{ID: "a"}, {ID: "b", Attributes: attributes}})
	}
	remote := view("2", "ann", "a")
	remote.Time = time.Date(12000, 1, 1, 0, 0, 0, 0, time.UTC)
	for want, err := range map[string]error{
		"events[1]: user":            write(view("2", "", "a")),
		"events[1]: time is outside": write(remote),
		`items[1]: attribute "year"`: put(map[string]string{"year": "soon"}),
		"limit of 990000":            put(map[string]string{"plot": strings.Repeat("x", 1e6)}),
		"users[0]: id":               r.publisher.Erase(t.Context(), ""),
		fmt.Sprint(ingest.MaxBatch):  r.publisher.PutUsers(t.Context(), make([]ingest.User, ingest.MaxBatch+1)),
	} {
		if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	equal(t, "records sent", must(r.admin().ListEndOffsets(t.Context(), r.config.Topic))[r.config.Topic][0].Offset, int64(0))
}
