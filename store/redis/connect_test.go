//go:build integration

package redis_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/redis"
)

func TestIntegrationAllowDownWaitsForAServerButNotForAPassword(t *testing.T) {
	addr := testproc.FreeAddr(t)
	config := redis.Config{Hosts: []string{addr}, Password: "right", AllowDown: true}
	s := open(t, config)
	_, readErr := s.ReadCells(t.Context(), "table", []pipeline.ID{1}, []uint32{1})
	writeErr := s.WriteCells(t.Context(), "table", []featureclient.Cell{{ID: 1}})
	for _, err := range []error{readErr, writeErr, s.DeleteCells(t.Context(), "table", 1), s.Ping(t.Context())} {
		if !errors.Is(err, pipeline.ErrUnavailable) {
			t.Errorf("with no server: got %v", err)
		}
	}

	serve(t, addr, "--requirepass", "right")
	eventually(t, "the store connects", func() bool { return s.Ping(t.Context()) == nil })
	config.Password = "wrong"
	if _, err := redis.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), "WRONGPASS") {
		t.Errorf("with a wrong password: got %v", err)
	}
}
