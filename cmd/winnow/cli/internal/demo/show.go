package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/bytedance/sonic"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

const request = `{"user":"u42","limit":5}`

// Show prints two pages from a running service, and says how to ask for more.
func Show(ctx context.Context, out io.Writer, svc *winnow.Service) error {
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
	fmt.Fprint(table, "\nServing until Ctrl-C")
	if addr := svc.GRPCAddr(); addr != "" {
		fmt.Fprintf(table, ", with gRPC on %s", addr)
	}
	fmt.Fprintf(table, ". For the next page:\n\n  curl %s -d '%s'\n", url, request)
	return table.Flush()
}

// askForPage goes through the listener, as the curl line will.
func askForPage(ctx context.Context, url string) ([]pipeline.Item, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(request))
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
