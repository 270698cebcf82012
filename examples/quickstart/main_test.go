package main

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline/server"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func TestServesAFeedOverGRPC(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	addr, dir, done := testproc.FreeAddr(t), t.TempDir(), make(chan error)
	go func() { done <- serve(ctx, dir, server.WithGRPC(addr), server.WithHTTP("")) }()
	defer func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	}()

	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = winnowv1.NewIngestServiceClient(conn).WriteEvents(ctx, &winnowv1.WriteEventsRequest{Events: []*winnowv1.Event{
		{User: "u1", Item: "intro", Action: "view"},
		{User: "u2", Item: "tour", Action: "view"},
		{User: "u3", Item: "tour", Action: "view"},
		{User: "u4", Item: "faq", Action: "view"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range [][]string{{"tour", "intro"}, nil} {
		page, err := winnowv1.NewFeedServiceClient(conn).GetFeed(ctx, &winnowv1.GetFeedRequest{User: "u4"})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, item := range page.GetItems() {
			got = append(got, item.GetId())
		}
		if !slices.Equal(got, want) {
			t.Errorf("page is %q, want %q", got, want)
		}
	}
}
