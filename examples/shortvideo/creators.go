package main

import (
	"context"
	"encoding/json"
	"net/http"

	"go.uber.org/fx"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/server"
	"github.com/winnowfeed/winnow/stages"
)

// creatorsModule adds the feed of followed creators, and a route that lists them.
var creatorsModule = fx.Module("creators", winnow.Supply(
	winnow.Feed("following", following),
	winnow.Route("GET /users/{user}/follows", followsHandler),
))

// The app's backend keeps two kinds of list up to date, through POST /v1/lists.
const (
	followsPrefix = "follows/" // a user's creators, best first
	uploadsPrefix = "uploads/" // a creator's videos, scored by when they were published
)

// These limits bound the work of one request.
const (
	maxCreators      = 500
	videosPerCreator = 20
)

// following shows the latest videos of the creators whom the user follows.
func following(env winnow.Env) []pipeline.Stage {
	return []pipeline.Stage{
		followedUploads{env.Features},
		stages.DropSeen(env.History),
		stages.Fetch(env.Features, title, creator),
		stages.WeightedSum(stages.Weight(pipeline.SourceScore("followed"), 1)),
		stages.Top(),
		stages.MarkSent(env.History),
	}
}

// followedUploads is a source that offers each followed creator's latest unseen videos.
type followedUploads struct{ features *featureclient.Client }

func (followedUploads) Spec() pipeline.Spec { return pipeline.Spec{Name: "followed"} }

func (s followedUploads) Retrieve(ctx context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
	creators, err := followedBy(ctx, s.features, req.User)
	if err != nil {
		return err
	}
	listNames := make([]string, len(creators))
	for i, name := range creators {
		listNames[i] = uploadsPrefix + name
	}
	uploads, err := s.features.Lists(ctx, listNames...)
	if err != nil {
		return err
	}
	out.NameWith(s.features)
	for _, videos := range uploads {
		enough := out.Len() + videosPerCreator
		for _, video := range videos {
			out.Add(video.ID, video.Score) // A video that the user has seen is not added.
			if out.Len() == enough {
				break
			}
		}
	}
	return nil
}

// followedBy returns the names of the creators whom user follows.
func followedBy(ctx context.Context, features *featureclient.Client, user string) ([]string, error) {
	lists, err := features.Lists(ctx, followsPrefix+user)
	if err != nil {
		return nil, err
	}
	ids := make([]pipeline.ID, min(len(lists[0]), maxCreators))
	for i := range ids {
		ids[i] = lists[0][i].ID
	}
	return features.Names(ctx, ids)
}

// followsHandler runs behind the same token and limits as the feeds.
func followsHandler(svc *winnow.Service) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		creators, err := followedBy(r.Context(), svc.Features(), r.PathValue("user"))
		if err != nil {
			server.WriteError(w, r, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string][]string{"creators": creators}) // It fails only if the caller has left.
	})
}
