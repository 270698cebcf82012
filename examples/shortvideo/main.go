// Shortvideo is the feed service of a short-video app, put together with fx. It serves the
// feeds home, following, related and rerank on one history. See README.md.
package main

import (
	_ "embed"
	"flag"
	"log"
	"log/slog"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"

	"github.com/winnowfeed/winnow"
)

//go:embed local.yaml
var localConfig []byte

// app is all of the service but its config.
var app = fx.Options(winnow.Module, discoveryModule, creatorsModule, languagesModule, qualityModule, accountsModule, safetyModule, endlessModule, sponsoredModule)

func main() {
	path := flag.String("config", "", "config file; without one, local.yaml with a generated catalogue")
	flag.Parse()

	cfg, err := winnow.ParseConfig("local.yaml", localConfig)
	catalogue := generatedCatalogue
	if *path != "" {
		cfg, err = winnow.LoadConfig(*path)
		catalogue = fx.Options() // Generated videos must stay out of a real store.
	}
	if err != nil {
		log.Fatal(err)
	}
	fx.New(app, catalogue, fx.Supply(cfg), fx.WithLogger(errorsOnly)).Run()
}

// errorsOnly keeps fx from logging each step of the start.
func errorsOnly() fxevent.Logger {
	logger := &fxevent.SlogLogger{Logger: slog.Default()}
	logger.UseLogLevel(slog.LevelDebug)
	return logger
}
