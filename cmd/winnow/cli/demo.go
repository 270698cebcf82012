package cli

import (
	"context"
	_ "embed" // for demo.yaml
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/bytedance/sonic"
	"github.com/spf13/cobra"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

//go:embed demo.yaml
var demoConfig []byte

const (
	demoRequest   = `{"user":"u42","limit":5}`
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
			items, events := generate(time.Now())
			if err := svc.Events().PutItems(cmd.Context(), items); err != nil {
				return err
			}
			if _, err := svc.Events().Write(cmd.Context(), events); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Generated %d articles and %d events.\n", len(items), len(events))
			return runService(cmd.Context(), svc, func() error { return showDemo(cmd.Context(), cmd.OutOrStdout(), svc) })
		},
	}
	listen.addTo(cmd)
	return cmd
}

func showDemo(ctx context.Context, out io.Writer, svc *winnow.Service) error {
	url := "http://" + svc.HTTPAddr() + "/v1/feed"
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for n := 1; n <= 2; n++ {
		items, err := askForPage(ctx, url)
		if err != nil {
			return err
		}
		ids := make([]pipeline.ID, len(items))
		for i, item := range items {
			ids[i] = pipeline.IDOf(item.ID)
		}
		titles := &pipeline.Data{Name: "title", Type: pipeline.TypeLabel}
		if err := svc.Features().Read(ctx, featureclient.Item, ids, time.Now(), titles); err != nil {
			return err
		}
		fmt.Fprintf(table, "\nPage %d for u42\n", n)
		for i, item := range items {
			fmt.Fprintf(table, "  %s\t%.2f\t%s\t%s\n", item.ID, item.Score, titles.Labels[i], strings.Join(item.Sources, ", "))
		}
	}
	if addr := svc.AdminAddr(); addr != "" {
		fmt.Fprintf(table, "\nTo see why a user gets a page, open the admin page:\n\n  http://%s/explain?user=u42\n", addr)
	}
	if os.Getenv(winnow.TokenVariable) != "" {
		url += ` -H "Authorization: Bearer $` + winnow.TokenVariable + `"`
	}
	fmt.Fprintf(table, "\nServing until Ctrl-C, with gRPC on %s. For the next page:\n\n  curl %s -d '%s'\n", svc.GRPCAddr(), url, demoRequest)
	return table.Flush()
}

// askForPage goes through the listener, as the curl line will.
func askForPage(ctx context.Context, url string) ([]pipeline.Item, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(demoRequest))
	if err != nil {
		return nil, err
	}
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+os.Getenv(winnow.TokenVariable))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, resp.Status)
	}
	var page struct{ Items []pipeline.Item }
	err = sonic.ConfigStd.NewDecoder(resp.Body).Decode(&page)
	return page.Items, err
}
