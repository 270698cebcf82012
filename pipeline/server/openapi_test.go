package server_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
)

// Schemathesis can only try what the description has. This test finds what it lacks, by
// comparing it with the paths and fields that the server's errors list.
func TestOpenAPIIsComplete(t *testing.T) {
	f := start(t, emptyFeed, server.WithToken(token))
	contains(t, f.send("GET", "/openapi.json", ""), "401 ")
	var description struct {
		Paths map[string]struct {
			Post *struct {
				RequestBody struct {
					Content map[string]struct{ Schema map[string]string }
				}
			}
		}
		Components struct {
			Schemas map[string]struct {
				Properties map[string]struct{ MaxItems, Maximum, MaxProperties int }
			}
		}
	}
	must(t, json.Unmarshal([]byte(strings.TrimPrefix(f.send("GET", "/openapi.json", "", bearer(token)), "200 ")), &description))
	listedAfter := func(words, answer string) []string {
		_, list, _ := strings.Cut(strings.TrimSuffix(answer, `"}}`), words)
		return slices.Sorted(strings.SplitSeq(list, ", "))
	}

	paths := listedAfter("there are ", f.send("GET", "/nope", "", bearer(token)))
	same(t, slices.Sorted(maps.Keys(description.Paths)), slices.DeleteFunc(paths, func(path string) bool { return path == "/openapi.json" }))
	for path, methods := range description.Paths {
		if methods.Post != nil {
			name := strings.TrimPrefix(methods.Post.RequestBody.Content["application/json"].Schema["$ref"], "#/components/schemas/")
			same(t, slices.Sorted(maps.Keys(description.Components.Schemas[name].Properties)), listedAfter("it may have ", f.post(path, `{"?":1}`, bearer(token))))
		}
	}

	feed := description.Components.Schemas["FeedRequest"].Properties
	same(t, []int{feed["limit"].Maximum, feed["seeds"].MaxItems, feed["candidates"].MaxItems, feed["attributes"].MaxProperties},
		[]int{pipeline.MaxLimit, pipeline.MaxSeeds, pipeline.MaxGivenCandidates, pipeline.MaxAttributes})
}
