package openfeature_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	of "github.com/open-feature/go-sdk/openfeature"
	"github.com/open-feature/go-sdk/openfeature/memprovider"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/experiment/openfeature"
)

func TestParametersComeFromAProvider(t *testing.T) {
	fixed := func(value any) memprovider.InMemoryFlag {
		return memprovider.InMemoryFlag{State: memprovider.Enabled, DefaultVariant: "v", Variants: map[string]any{"v": value}}
	}
	age := fixed("1h")
	evaluate := func(_ memprovider.InMemoryFlag, who of.FlattenedContext) (any, of.ProviderResolutionDetail) {
		if who[of.TargetingKey] == "ann" && who["country"] == "IN" {
			return "7d", of.ProviderResolutionDetail{Reason: of.SplitReason, Variant: "week"}
		}
		return "1h", of.ProviderResolutionDetail{Reason: of.SplitReason, Variant: "hour"}
	}
	age.ContextEvaluator = &evaluate
	provider := memprovider.NewInMemoryProvider(map[string]memprovider.InMemoryFlag{
		"age": age, "size": fixed(3), "weight": fixed(99.0), "model": fixed("b"),
	})
	if err := of.SetNamedProviderAndWait(t.Name(), provider); err != nil {
		t.Fatal(err)
	}
	defer of.Shutdown()

	var got string
	maxAge, size, weight := experiment.Duration("age", time.Hour), experiment.Int("size", 1), experiment.Float("weight", 0.5).Between(0, 1)
	model, absent := experiment.Text("model", "a"), experiment.Bool("absent", true)
	feed, err := pipeline.New("home", pipeline.SourceFunc(pipeline.Spec{Name: "source", Params: []pipeline.Param{maxAge, size, weight, model, absent}},
		func(_ context.Context, req *pipeline.Request, _ *pipeline.Candidates) error {
			got = fmt.Sprintln(maxAge.Get(req), size.Get(req), weight.Get(req), model.Get(req), absent.Get(req), req.Arms)
			return nil
		}))
	if err != nil {
		t.Fatal(err)
	}
	var logged strings.Builder
	source, err := openfeature.Source(of.NewClient(t.Name()), feed, slog.New(slog.NewTextHandler(&logged, nil)))
	if err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]string{
		"ann": "168h0m0s 3 0.5 b true [{age week 0 false false}]\n",
		"bob": "1h0m0s 3 0.5 b true [{age hour 0 true false}]\n",
	} {
		req := pipeline.Request{User: user, Attributes: map[string]string{"country": "IN", "targetingKey": "ann"}}
		if _, err := experiment.Apply(feed, source).Run(t.Context(), req); err != nil || got != want {
			t.Errorf("%s got %q, %v; want %q", user, got, err, want)
		}
	}
	if !strings.Contains(logged.String(), "99 is not from 0 to 1") {
		t.Errorf("the log holds %q", logged.String())
	}
	if _, err := openfeature.Source(of.NewClient(t.Name()), feed, nil, "sise"); err == nil {
		t.Error("an unknown parameter was accepted")
	}
}

func TestAProvidersOwnReasonsGiveArms(t *testing.T) {
	// The provider answers with the reason and the variant that the request asks for.
	evaluate := func(_ memprovider.InMemoryFlag, who of.FlattenedContext) (any, of.ProviderResolutionDetail) {
		return "7d", of.ProviderResolutionDetail{Reason: of.Reason(who["reason"].(string)), Variant: who["variant"].(string)}
	}
	flags := map[string]memprovider.InMemoryFlag{"age": {State: memprovider.Enabled, ContextEvaluator: &evaluate}}
	if err := of.SetNamedProviderAndWait(t.Name(), memprovider.NewInMemoryProvider(flags)); err != nil {
		t.Fatal(err)
	}
	defer of.Shutdown()
	feed, err := pipeline.New("home", pipeline.SourceFunc(pipeline.Spec{Name: "source", Params: []pipeline.Param{experiment.Duration("age", time.Hour)}},
		func(context.Context, *pipeline.Request, *pipeline.Candidates) error { return nil }))
	if err != nil {
		t.Fatal(err)
	}
	source, err := openfeature.Source(of.NewClient(t.Name()), feed, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ reasons, variant, want string }{
		{"SPLIT TARGETING_MATCH TARGETING_MATCH_SPLIT RULE_MATCH FALLTHROUGH CACHED STALE UNKNOWN novel", "week", "week"},
		{"SPLIT RULE_MATCH FALLTHROUGH", "", "7d"},
		{"STATIC static DEFAULT DISABLED OFF PREREQUISITE_FAILED OFFLINE", "week", ""},
		{"UNKNOWN CACHED", "", ""},
	} {
		for reason := range strings.FieldsSeq(c.reasons) {
			_, arms := source.Assign(t.Context(), &pipeline.Request{User: "ann", Attributes: map[string]string{"reason": reason, "variant": c.variant}})
			got := ""
			if len(arms) > 0 {
				got = arms[0].Name
			}
			if got != c.want {
				t.Errorf("%s with the variant %q: got the arm %q, want %q", reason, c.variant, got, c.want)
			}
		}
	}
}
