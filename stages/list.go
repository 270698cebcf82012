package stages

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// List offers the entries of a list that a job of yours writes with
// [featureclient.Client.PutList]. In its name, {user} stands for the user's id.
// A list that was never written is empty.
func List(features Lists, name string) Source {
	s := newSource("list", features, func(ctx context.Context, req *pipeline.Request) (iter.Seq[featureclient.Entry], error) {
		entries, err := readList(ctx, features, name, req)
		return slices.Values(entries), err
	})
	s.spec.Err = checkListName(name)
	return s
}

func readList(ctx context.Context, features Lists, name string, req *pipeline.Request) ([]featureclient.Entry, error) {
	lists, err := features.Lists(ctx, strings.ReplaceAll(name, "{user}", req.User))
	if err != nil {
		return nil, err
	}
	return lists[0], nil
}

func checkListName(name string) error {
	switch {
	case name == "":
		return errors.New("the list has no name")
	case strings.HasPrefix(name, "{user}"):
		// Or a caller could read any list, by sending its name as the user.
		return errors.New("a list's name must have a prefix before {user}, as in picks/{user}")
	case strings.ContainsAny(strings.ReplaceAll(name, "{user}", ""), "{}"):
		return fmt.Errorf("the list's name %q has braces, but only {user} is filled in", name)
	}
	return nil
}
