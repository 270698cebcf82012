package main

import (
	"encoding/json"
	"net/http"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/stages"
)

// creatorsModule adds the feed of followed creators, and a route for the app's follow button.
var creatorsModule = fx.Module("creators", winnow.Supply(
	winnow.Feed("following", following),
	winnow.Route("GET /users/{user}/follows/{creator}", followsHandler),
))

// The app's backend keeps two sets of creators for each user, through POST /v1/sets.
const (
	followsPrefix = "follows/"
	mutesPrefix   = "mutes/"
)

// following shows the latest videos of the creators whom the user follows and has not muted.
func following(env winnow.Env) []pipeline.Stage {
	return []pipeline.Stage{
		stages.Following(env.Features, followsPrefix+"{user}", "creator"),
		stages.DropSeen(env.History),
		stages.Fetch(env.Features, title, creator),
		stages.NotInSet(env.Features, mutesPrefix+"{user}", creator),
		stages.WeightedSum(stages.Weight(pipeline.SourceScore("following"), 1)),
		stages.Top(),
		stages.MarkSent(env.History),
	}
}

// followsHandler runs behind the same token and limits as the feeds.
func followsHandler(svc *winnow.Service) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		followed, err := svc.Features().Set(r.Context(), followsPrefix+r.PathValue("user"))
		if err != nil {
			server.WriteError(w, r, err)
			return
		}
		follows := followed.Contains(pipeline.IDOf(r.PathValue("creator")))
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]bool{"follows": follows}) // It fails only if the caller has left.
	})
}
