//go:build integration

package server_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/store/embedded"
)

// Schemathesis makes up valid and invalid requests from the served description, and checks
// each answer against it. The names here are those of the description's examples.
func TestIntegrationOpenAPI(t *testing.T) {
	store, err := embedded.Open("", embedded.InMemory())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	schema := featureclient.DefaultSchema()
	schema.Attributes = []featureclient.Attribute{{Name: "genre", Type: pipeline.TypeLabel}}
	schema.Families = []featureclient.Family{{Name: "taste", Entity: featureclient.User, Kind: featureclient.EntityFamily, Features: []featureclient.FamilyFeature{
		{Name: "spend", Type: pipeline.TypeFloat}, {Name: "profile", Type: pipeline.TypeVector, Dimension: 2},
	}}}
	features, err := featureclient.New(store, schema)
	must(t, err)
	writer, err := ingest.NewWriter(t.Context(), store, features)
	must(t, err)
	home := threeFeeds(t).All()[0].Pipeline // It has a field of each type.
	f := start(t, home, server.WithEvents(writer), server.WithUsers(writer), server.WithSets(writer), server.WithFeatures(features), server.WithToken(token))

	config, err := filepath.Abs("testdata/schemathesis.toml")
	must(t, err)
	cmd := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("WINNOW_TEST_SCHEMATHESIS"), "schemathesis"), "--config-file", config, "--no-color",
		"run", "http://"+f.HTTPAddr()+"/openapi.json", "--header", "Authorization: Bearer "+token)
	cmd.Dir = t.TempDir() // It leaves a cache behind.
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
	contains(t, string(out), "Tested: 13")
}
