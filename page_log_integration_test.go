//go:build integration

package winnow_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationLookupsOnReplicasOfCQL(t *testing.T) {
	ctx := t.Context()
	stores := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}", storetest.CQL(t).Addr, storetest.Name(t))
	cfg, _ := configFile(t, "data: store\n"+stores+markedAndUnmarked)
	_, err := winnow.Migrate(ctx, cfg)
	noError(t, err)
	writer := startService(t, cfg)
	stock(t, writer)
	cfg.Data = ""
	reader := startService(t, cfg)

	request := servePage(t, reader, "unmarked", "ann")
	wantServed(t, reader, "request_id="+request, 1)
	wantServed(t, writer, "request_id="+request, 0)
	wantServed(t, writer, "user=ann&request_id="+request, 1)

	// The reader writes one page only after the other replica has deleted its user.
	late := dedupclient.NewLoggedRow("ann", "late", time.Now(), []byte("a page"))
	noError(t, writer.DeleteUsers(ctx, []string{"ann"}))
	noError(t, reader.History().Append(ctx, []dedupclient.Row{late}))
	wantServed(t, reader, "user=ann", 0)
	wantServed(t, reader, "request_id="+request, 0)
	servePage(t, reader, "unmarked", "ann")
	wantServed(t, reader, "user=ann", 1)

	var found struct {
		Items    []struct{ ID string }
		Searched int
		Complete bool
	}
	askAdmin(t, reader, "/items.json?title=video+237", &found)
	if got, want := fmt.Sprint(found), fmt.Sprintf("{[{237}] %d true}", catalogueSize); got != want {
		t.Errorf("the search gives %s, want %s", got, want)
	}
}
