package winnow_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/store/embedded"
)

// editorsPicks stands for anything that an application already provides.
type editorsPicks []string

func newPicksSource(picks editorsPicks) winnow.Option {
	return winnow.Stage("picks", func(winnow.Env, struct{}) (pipeline.Stage, error) {
		return pipeline.SourceFunc(pipeline.Spec{Name: "picks"}, func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
			for _, id := range picks {
				out.AddText(id, 1)
			}
			return nil
		}), nil
	})
}

func ExampleModule() {
	cfg, err := winnow.ParseConfig("feed.yaml", []byte("pipeline: [picks, drop_seen, mark_sent]"))
	if err != nil {
		log.Fatal(err)
	}
	cfg.InMemory, cfg.Server = true, winnow.ServerConfig{HTTP: "localhost:0", GRPC: winnow.Off}

	var svc *winnow.Service
	app := fx.New(
		winnow.Module,
		fx.Supply(cfg, editorsPicks{"alien", "up"}),
		winnow.Provide(newPicksSource),
		fx.Populate(&svc),
		fx.NopLogger,
	)
	ctx := context.Background()
	if err := app.Start(ctx); err != nil { // A real main calls app.Run.
		log.Fatal(err)
	}
	page, err := svc.Feeds().Run(ctx, pipeline.Request{User: "u42", Limit: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Items[0].ID, app.Stop(ctx))
	// Output: alien <nil>
}

func TestModuleTakesAStoreAndStopsBeforeIt(t *testing.T) {
	cfg, err := winnow.ParseConfig("feed.yaml", []byte("feeds: {editors: {pipeline: [picks, drop_seen, mark_sent]}}"))
	if err != nil {
		t.Fatal(err)
	}
	addr := testproc.FreeAddr(t)
	cfg.InMemory, cfg.Server = true, winnow.ServerConfig{HTTP: addr, GRPC: winnow.Off}
	store, err := embedded.Open("", embedded.InMemory())
	if err != nil {
		t.Fatal(err)
	}
	newHistoryStore := func(lifecycle fx.Lifecycle) (winnow.Option, error) {
		lifecycle.Append(fx.StopHook(func() error {
			if conn, err := net.Dial("tcp", addr); err == nil {
				conn.Close()
				t.Error("the store is stopped while the service still listens")
			}
			return store.Close()
		}))
		return winnow.WithHistoryStore(store), nil
	}
	app := fxtest.New(t, winnow.Module, fx.Supply(cfg, editorsPicks{"alien", "up"}),
		fx.Module("editors", winnow.Provide(newPicksSource)), fx.Module("storage", winnow.Provide(newHistoryStore)))
	defer app.RequireStart().RequireStop()

	if page, err := testproc.API("http://"+addr).Feed("u42", 1); err != nil || len(page) != 1 {
		t.Fatalf("the page is %q, %v", page, err)
	}
	// Another feed on the module's store must find what was sent.
	other, err := pipeline.New("other", stages.Given(), stages.DropSeen(dedupclient.New(store)))
	if err != nil {
		t.Fatal(err)
	}
	page, err := other.Run(t.Context(), pipeline.Request{User: "u42", Candidates: []string{"alien", "up"}, Now: time.Now()})
	if err != nil || len(page.Items) != 1 || page.Items[0].ID != "up" {
		t.Errorf("got %+v, %v; want only up", page, err)
	}
}

func TestModuleReleasesItsDataWhenItCannotListen(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	cfg := winnow.Config{Data: t.TempDir(), Server: winnow.ServerConfig{HTTP: taken.Addr().String(), GRPC: winnow.Off}}
	if err := fxtest.New(t, winnow.Module, fx.Supply(cfg)).Start(t.Context()); err == nil {
		t.Fatal("it started on a port that is taken")
	}
	cfg.Server.HTTP = "localhost:0"
	fxtest.New(t, winnow.Module, fx.Supply(cfg)).RequireStart().RequireStop()
}

func TestModuleOrdersFeedsByName(t *testing.T) {
	var svc *winnow.Service
	cfg := winnow.Config{InMemory: true}
	feeds := winnow.Supply(fixedFeed("d", "1"), fixedFeed("b", "1"), fixedFeed("e", "1"), fixedFeed("a", "1"), fixedFeed("c", "1"))
	fxtest.New(t, fx.NopLogger, winnow.Module, fx.Supply(cfg), feeds, fx.Populate(&svc))
	defer svc.Close()
	var got []string
	for _, feed := range svc.Feeds().All() {
		got = append(got, feed.Pipeline.Name())
	}
	if fmt.Sprint(got) != "[a b c d e]" {
		t.Errorf("the feeds are %s", got)
	}
}

func TestModuleRefusesTwoStagesOfOneKind(t *testing.T) {
	app := fx.New(fx.NopLogger, winnow.Module, fx.Supply(winnow.Config{InMemory: true}), winnow.Supply(itemsStage(nil), itemsStage(nil)))
	if err := app.Err(); err == nil || !strings.Contains(err.Error(), "the stage items is given twice") {
		t.Errorf("got %v", err)
	}
}

func TestProvideRefusesWhatWouldBeIgnored(t *testing.T) {
	for _, wrong := range []any{nil, "home", func() {}, stages.Top, winnow.Feed("home", nil)} {
		err := fx.New(winnow.Provide(wrong), fx.NopLogger).Err()
		if err == nil || !strings.Contains(err.Error(), "returns a winnow.Option") {
			t.Errorf("%T: %v", wrong, err)
		}
	}
}

func TestModuleEndsTheApplicationWhenTheServiceStops(t *testing.T) {
	cfg := winnow.Config{InMemory: true, Server: winnow.ServerConfig{HTTP: "localhost:0", GRPC: winnow.Off}}
	var svc *winnow.Service
	app := fxtest.New(t, winnow.Module, fx.Supply(cfg), fx.Populate(&svc))
	defer app.RequireStart().RequireStop()

	if err := svc.Close(); err != nil {
		t.Fatal(err)
	}
	if signal := <-app.Wait(); signal.ExitCode != 1 {
		t.Errorf("the application ends with the code %d, want 1", signal.ExitCode)
	}
}
