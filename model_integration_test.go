//go:build integration

package winnow_test

import (
	"fmt"
	"testing"

	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationModel(t *testing.T) { runModel(t, modelConfig, 100_000, 50) }

func TestIntegrationModelOnCQL(t *testing.T) {
	section := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", storetest.CQL(t).Addr, storetest.Name(t))
	runModel(t, modelConfig+section, 3000, 4)
}
