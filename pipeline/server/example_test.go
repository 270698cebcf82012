package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

func Example() {
	ctx := context.Background()
	feed, err := pipeline.New("home", pipeline.SourceFunc(pipeline.Spec{Name: "picks"},
		func(_ context.Context, _ *pipeline.Request, out *pipeline.Candidates) error {
			out.AddText("318", 1)
			return nil
		}))
	if err != nil {
		log.Panic(err)
	}

	// A service calls srv.Run(ctx). Start suits a caller that needs the port.
	srv := server.New(feed, server.WithGRPC(":0"), server.WithHTTP(""))
	if err := srv.Start(ctx); err != nil {
		log.Panic(err)
	}
	defer srv.Shutdown(ctx) //nolint:errcheck // it fails only when ctx ends

	conn, err := grpc.NewClient(srv.GRPCAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	page, err := winnowv1.NewFeedServiceClient(conn).GetFeed(ctx, &winnowv1.GetFeedRequest{User: "u42"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(page.Items[0].Id, page.Items[0].Sources)
	// Output: 318 [picks]
}

func ExampleWithRoute() {
	ctx := context.Background()
	feed, err := pipeline.New("home", pipelinetest.Items("a", "b"))
	if err != nil {
		log.Panic(err)
	}
	next := func(w http.ResponseWriter, r *http.Request) {
		page, err := server.FeedFrom(r.Context()).Run(r.Context(), pipeline.Request{User: r.PathValue("user"), Limit: 1})
		if err != nil {
			server.WriteError(w, r, err)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]int{"items": len(page.Items)})
	}
	srv := server.New(feed, server.WithHTTP(":0"), server.WithGRPC(""),
		server.WithRoute("POST /v1/next/{user}", http.HandlerFunc(next)))
	if err := srv.Start(ctx); err != nil {
		log.Panic(err)
	}
	defer srv.Shutdown(ctx) //nolint:errcheck // it fails only when ctx ends

	resp, err := http.Post("http://"+srv.HTTPAddr()+"/v1/next/u42", "", nil)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(os.Stdout, resp.Body); err != nil {
		log.Panic(err)
	}
	// Output: {"items":1}
}
