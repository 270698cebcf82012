package cli

import (
	_ "embed" // for demo.yaml
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/cmd/winnow/cli/internal/demo"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

//go:embed demo.yaml
var demoConfig []byte

const (
	demoAdminAddr = "127.0.0.1:8081"
	// These experiments cover nobody. They give the admin page an arm to force.
	demoDrafts = `
experiments:
  - name: taste
    coverage: 0
    arms:
      - {name: control, weight: 0.5}
      - {name: crowd, weight: 0.5, params: {weight.source.similar: 1.6, weight.likes_7d: 0.22}}`
)

func (a *app) demoCommand() *cobra.Command {
	listen := listenFlags{admin: demoAdminAddr}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Serve a small generated catalogue from memory, and print two pages",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if listen.http == "" {
				return errors.New("the demo needs the JSON API; give --http an address")
			}
			cfg, err := winnow.ParseConfig("demo.yaml", demoConfig)
			if err != nil {
				return err
			}
			cfg.InMemory, cfg.Server.Admin = true, demoAdminAddr
			listen.apply(cmd, &cfg.Server)
			drafts := winnow.WithParams(func(feed *pipeline.Pipeline) (experiment.Source, error) {
				return experiment.Parse("drafts", []byte(demoDrafts), feed)
			})
			svc, err := winnow.Open(cmd.Context(), cfg, append([]winnow.Option{drafts}, a.options(cmd)...)...)
			if err != nil {
				return err
			}
			defer svc.Close()
			items, events := demo.Generate(time.Now())
			if err := svc.Events().PutItems(cmd.Context(), items); err != nil {
				return err
			}
			if _, err := svc.Events().Write(cmd.Context(), events); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Generated %d articles and %d events.\n", len(items), len(events))
			return runService(cmd.Context(), svc, func() error { return demo.Show(cmd.Context(), cmd.OutOrStdout(), svc) })
		},
	}
	listen.addTo(cmd)
	return cmd
}
