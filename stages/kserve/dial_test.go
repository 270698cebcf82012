package kserve

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

func TestANameIsLookedUpUntilTheConnectionCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int32
		names := manual.NewBuilderWithScheme("pods")
		names.ResolveNowCallback = func(resolver.ResolveNowOptions) { lookups.Add(1) }
		r, err := pollingBuilder{names}.Build(resolver.Target{}, nil, resolver.BuildOptions{})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Second)
		r.Close()
		time.Sleep(time.Hour)
		if lookups.Load() != 3 {
			t.Errorf("%d lookups in 100 seconds, want 3", lookups.Load())
		}
	})
}
