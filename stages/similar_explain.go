package stages

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// explainSimilar gives a term for each seed that has the followed item among its neighbours.
func explainSimilar(req *pipeline.Request, id pipeline.ID, seeds []string, neighbours [][]featureclient.Entry) {
	req.Explain(func() (evidence pipeline.Evidence) {
		for i, list := range neighbours {
			for _, e := range list {
				if e.ID == id {
					near := closeness(e, list)
					basis := fmt.Sprintf("closeness %s ÷ %d", numberText(near), len(seeds))
					evidence.Terms = append(evidence.Terms, pipeline.Term{Name: seeds[i], IsItem: true, Basis: basis, Value: near / float64(len(seeds))})
				}
			}
		}
		note := fmt.Sprintf("The item is similar to %d of the %d that this source starts from.", len(evidence.Terms), len(seeds))
		if len(seeds) == 0 {
			note = "It has no item to start from."
		}
		evidence.Notes = []string{note}
		return evidence
	})
}

// recentTexts returns the ids of a user's recent items as text. A hash stands in for a text
// that cannot be read, since a failure to explain must not change the page.
func recentTexts(ctx context.Context, req *pipeline.Request, namer pipeline.Namer, recent []featureclient.Entry) []string {
	ids := make([]pipeline.ID, len(recent))
	for i, e := range recent {
		ids[i] = e.ID
	}
	texts, err := namer.Names(ctx, ids)
	if err != nil {
		req.Note("The ids of the user's recent items could not be read: %v.", err)
		texts = make([]string, len(ids))
	}
	for i, id := range ids {
		if texts[i] == "" {
			texts[i] = strconv.FormatUint(uint64(id), 10)
		}
	}
	return texts
}

// firstOfEach returns texts without their repeats.
func firstOfEach(texts []string) (distinct []string) {
	for _, text := range texts {
		if !slices.Contains(distinct, text) {
			distinct = append(distinct, text)
		}
	}
	return distinct
}
