package storetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/testcontainers/testcontainers-go"
)

const (
	// A server that is said to be running gets little time, so that a wrong address
	// fails quickly. A container's time begins once its image has been pulled.
	runningTimeout   = 15 * time.Second
	containerTimeout = 3 * time.Minute
)

// Server is a real server that answers. It may be shared with other tests, so keep
// what you store under a [Name].
type Server struct {
	// Addr is "host:port". The server asks for neither TLS nor credentials.
	Addr string
	// Mapped says that Addr is a port that Docker forwards to a container. A CQL server
	// then advertises an address that may be out of reach. Package scylla uses Addr
	// in its place, and a gocql session of your own needs an AddressTranslator for that.
	Mapped bool
	// Datacenter and Rack are what a CQL server reports. Other servers have none.
	Datacenter, Rack string
}

// An Option changes how a test gets its server.
type Option func(*options)

type options struct{ fresh bool }

// Fresh starts a container for this test even if the environment names a running server.
func Fresh() Option { return func(o *options) { o.fresh = true } }

// Name returns a name that no other call returns and that is valid as a keyspace,
// topic, index or key prefix: at most 48 lower-case letters, digits and underscores,
// beginning with a letter. It includes the start of the test's name.
func Name(t testing.TB) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(strings.TrimPrefix(t.Name(), "TestIntegration")))
	return fmt.Sprintf("t_%.24s_%.12s", name, strings.ToLower(rand.Text()))
}

// A recipe says how to start one kind of server and how to tell that it is ready.
type recipe struct {
	env   string // prefix of the _ADDR and _IMAGE variables
	image string
	port  string
	// customize, if set, gives the container's settings for an image.
	customize func(image string) []testcontainers.ContainerCustomizer
	// started, if set, runs once the container's address is known.
	started func(ctx context.Context, c testcontainers.Container, addr string) error
	// probe succeeds once the server does real work, and may add what it learns to s.
	probe func(ctx context.Context, s *Server) error
}

func (r recipe) server(t testing.TB, opts []Option) Server {
	t.Helper()
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if addr := os.Getenv(r.env + "_ADDR"); addr != "" && !o.fresh {
		s := Server{Addr: addr}
		if _, _, err := net.SplitHostPort(addr); err != nil {
			t.Fatalf("storetest: %s_ADDR must be host:port: %v", r.env, err)
		}
		if err := r.await(t.Context(), &s, runningTimeout, nil); err != nil {
			t.Fatalf("storetest: no answer from %s_ADDR=%s: %v", r.env, addr, err)
		}
		return s
	}
	image := os.Getenv(r.env + "_IMAGE")
	if image == "" {
		image = r.image
	}
	s, err := r.start(t, image)
	if err != nil {
		t.Fatalf("storetest: start %s: %v\nThis needs a Docker engine. %[3]s_IMAGE names another image, %[3]s_ADDR a running server.",
			image, err, r.env)
	}
	return s
}

func (r recipe) start(t testing.TB, image string) (s Server, err error) {
	ctx := t.Context()
	settings := []testcontainers.ContainerCustomizer{testcontainers.WithExposedPorts(r.port + "/tcp")}
	if r.customize != nil {
		settings = append(settings, r.customize(image)...)
	}
	c, err := testcontainers.Run(ctx, image, settings...)
	testcontainers.CleanupContainer(t, c, testcontainers.StopTimeout(0)) // Its data is thrown away.
	if err != nil {
		return s, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w\nits log ends:\n%s", err, logTail(ctx, c))
		}
	}()
	s.Mapped = true
	if s.Addr, err = c.PortEndpoint(ctx, r.port+"/tcp", ""); err != nil {
		return s, err
	}
	if r.started != nil {
		if err := r.started(ctx, c, s.Addr); err != nil {
			return s, err
		}
	}
	err = r.await(ctx, &s, containerTimeout, c)
	return s, err
}

// await probes until the server answers, time runs out or its container, if any, stops.
func (r recipe) await(ctx context.Context, s *Server, timeout time.Duration, c testcontainers.Container) error {
	deadline := time.Now().Add(timeout)
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := r.probe(attempt, s)
		cancel()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		if c != nil {
			if state, err := c.State(ctx); err == nil && !state.Running {
				return fmt.Errorf("the container exited with code %d", state.ExitCode)
			}
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func logTail(ctx context.Context, c testcontainers.Container) string {
	logs, err := c.Logs(ctx)
	if err != nil {
		return err.Error()
	}
	defer logs.Close()
	text, _ := io.ReadAll(logs) // a part of the log is better than none
	return string(text[max(0, len(text)-4096):])
}
