// Package search retrieves candidates from OpenSearch or Elasticsearch, by a query of
// your own.
//
// Connect with [NewClient], and put a [Source] in the pipeline.
//
// A request's values enter the query as JSON values, and only where the engine takes
// them as data. With [Pools], the engine orders all matches by intent pool and then by
// score. That order follows the request's own [stages.Intent], however stale the
// engine's copy of the pools is.
//
// Everything here is safe for concurrent use.
package search

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/breaker"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/stages"
)

// A Config describes a search. Index and Query are required.
type Config struct {
	// Name is the stage's, and begins its parameters. The default is "search".
	Name string
	// Index is the index or alias to search. A document's _id is the item's id.
	Index string
	// Query is the JSON that a search has under "query". These objects in it stand for
	// values of the request:
	//
	//	{"$request": "user"}
	//	{"$request": "limit"}    how many hits are wanted, as for the k of a knn
	//	{"$attribute": "city"}
	//	{"$attribute": "max_age", "type": "number", "default": 99}
	//	{"$vector": "taste"}     a vector that a loader sets, such as [stages.PoolRecent]
	//
	// A request that lacks such a vector, or has one of zeros, is offered nothing.
	Query string
	// Tiebreak is a sortable field with a different value in each document. The default
	// is "id". If it holds the item's [pipeline.ID] as a number, the engine orders equal
	// scores as the pipeline does. A hybrid query does without it.
	Tiebreak string
	// Limit (200) is how many candidates to offer, and Timeout (500 ms) the time for each
	// call. They are the defaults of the parameters <name>.limit and .call_timeout.
	Limit   int
	Timeout time.Duration
	// MaxHits is the most hits in one call: the index's max_result_window, by default 10,000.
	MaxHits int
	// Pools, if set, has the engine order by pool. The pipeline needs a [stages.Intent].
	Pools *Pools
}

type source struct {
	Config
	client  *Client
	spec    pipeline.Spec
	query   any
	vectors map[string]pipeline.Value[[]float32] // those in query
	hybrid  bool                                 // the query is OpenSearch's hybrid
	path    string
	breaker *breaker.Breaker
	limit   experiment.Param[int]
	timeout experiment.Param[time.Duration]
}

// Source offers the best matches that the user may be shown: it reads past those that are
// excluded. Its [pipeline.SourceScore] is the query's own score. If the engine gives part
// of an answer, that part is offered and the page is marked as degraded.
func Source(client *Client, c Config) pipeline.Source {
	c.Name, c.Tiebreak, c.MaxHits = cmp.Or(c.Name, "search"), cmp.Or(c.Tiebreak, "id"), cmp.Or(c.MaxHits, 10_000)
	s := &source{
		Config: c, client: client, breaker: breaker.New("index " + c.Index),
		path: "/" + url.PathEscape(c.Index) + "/_search?filter_path=timed_out,_shards,hits.hits._id,hits.hits.sort",
		limit: experiment.Int(c.Name+".limit", cmp.Or(c.Limit, 200)).Between(0, pipeline.MaxCandidates).
			About("candidates that the source offers; 0 turns it off"),
		timeout: experiment.Duration(c.Name+".call_timeout", cmp.Or(c.Timeout, 500*time.Millisecond)).
			Between(time.Millisecond, time.Hour).About("time for a call to the search engine"),
	}
	s.spec = pipeline.Spec{Name: c.Name, Params: []pipeline.Param{s.limit, s.timeout}}
	if c.Pools != nil {
		s.spec.Reads = []pipeline.Key{stages.IntentKey()}
	}
	switch {
	case c.Index == "":
		s.spec.Err = errors.New("it names no index")
	case c.MaxHits < 0:
		s.spec.Err = errors.New("the most hits in a call is negative")
	default:
		s.query, s.spec.Err = parseQuery(c.Query)
	}
	if root, _ := s.query.(object); root["hybrid"] != nil {
		s.hybrid, s.path = true, s.path+",hits.hits._score"
		if c.Pools != nil {
			s.spec.Err = errors.New("pools cannot order a hybrid query, which the engine takes only unwrapped; order by pool after the search")
		}
	}
	s.vectors = vectorsIn(s.query)
	for _, name := range slices.Sorted(maps.Keys(s.vectors)) {
		s.spec.Reads = append(s.spec.Reads, s.vectors[name])
	}
	return s
}

func (s *source) Spec() pipeline.Spec { return s.spec }

func (s *source) Retrieve(ctx context.Context, req *pipeline.Request, out *pipeline.Candidates) error {
	want := s.limit.Get(req)
	if want == 0 {
		out.SwitchedOff()
		req.Note("It is off, since its limit is 0.")
		return nil
	}
	if s.lacksVector(req) {
		req.Note("The request has no vector to search with.")
		return nil
	}
	want = out.Widen(max(want, req.Limit))
	if s.hybrid {
		return s.retrieveHybrid(ctx, req, out, want)
	}
	order, err := s.orderFor(ctx, req)
	if err != nil {
		return err
	}
	// Which hits are excluded is learnt only by offering them, so each call asks for spares.
	for at := (cursor{size: min(2*want, s.MaxHits)}); ; {
		found, err := s.next(ctx, req, order, at)
		if err != nil {
			return stopAfter(ctx, req, out, err)
		}
		hits, partial := found.Hits.Hits, found.partial()
		if partial != nil {
			req.Degrade(partial)
		}
		for _, h := range hits {
			if out.Len() == want {
				out.HoldBack()
				return nil
			}
			if order != nil {
				if _, h.score = splitScore(h.score); h.score == maxScore {
					req.Degrade(fmt.Errorf("a score is over %.0g, the most that can be ordered within a pool", maxScore))
				}
			}
			out.AddText(h.ID, h.score)
		}
		if len(hits) < at.size || partial != nil {
			return nil //nolint:nilerr // reported by Degrade
		}
		if out.Len() == want {
			out.HoldBack()
			return nil
		}
		at = cursor{after: hits[len(hits)-1].Sort, read: at.read + len(hits), size: min(4*at.size, s.MaxHits)}
	}
}

// stopAfter ends a retrieval in which a call has failed. If earlier calls gave candidates, and
// there is time to use them, the page is only degraded.
func stopAfter(ctx context.Context, req *pipeline.Request, out *pipeline.Candidates, failure error) error {
	if out.Len() == 0 || ctx.Err() != nil {
		return failure
	}
	req.Degrade(failure)
	return nil
}

// lacksVector reports whether the query takes a vector that says nothing of the request.
// An engine would refuse it, or match at random.
func (s *source) lacksVector(req *pipeline.Request) bool {
	for _, key := range s.vectors {
		vector, _ := key.Get(req)
		if !slices.ContainsFunc(vector, func(x float32) bool { return x != 0 }) {
			return true
		}
	}
	return false
}

// orderFor returns nil if the query's own order will do.
func (s *source) orderFor(ctx context.Context, req *pipeline.Request) (*order, error) {
	if s.Pools == nil {
		return nil, nil
	}
	intent, ok := stages.IntentKey().Get(req)
	if !ok {
		return nil, nil
	}
	stored := s.Pools.visit(req, intent)
	if signals(intent) == 0 {
		return nil, nil
	}
	if stored == nil && s.breaker.State() == breaker.Closed {
		limited, cancel := context.WithTimeout(ctx, s.timeout.Get(req)/2)
		defer cancel()
		stored, _ = s.Pools.load(limited, req.User) // The search does without, and Sync reports it.
	}
	o := &order{pools: s.Pools, user: req.User, intent: intent}
	return o, o.build(ctx, stored)
}

// A cursor is a place in the matches, and how many to read from there.
type cursor struct {
	after      []json.RawMessage
	read, size int
}

// next returns the hits at a cursor.
func (s *source) next(ctx context.Context, req *pipeline.Request, o *order, at cursor) (*result, error) {
	query, err := bind(s.query, req, at.read+at.size)
	if err != nil {
		return nil, err
	}
	if o == nil {
		return s.call(ctx, req, query, at)
	}
	found, err := s.call(ctx, req, o.wrap(query), at)
	if !o.misled(found, err) {
		return found, err
	}
	s.Pools.remember(req.User, nil)
	if err := o.build(ctx, nil); err != nil {
		return nil, err
	}
	return s.call(ctx, req, o.wrap(query), at) // The earlier hits were right, so the cursor holds.
}

func (s *source) call(ctx context.Context, req *pipeline.Request, query any, at cursor) (*result, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout.Get(req))
	defer cancel()
	deadline, _ := ctx.Deadline()
	body := object{
		"query": query, "size": at.size, "_source": false, "track_total_hits": false,
		// The engine stops early enough to send what it has.
		"timeout": fmt.Sprintf("%dms", max(1, time.Until(deadline).Milliseconds()*3/4)),
	}
	if !s.hybrid {
		body["sort"] = []object{{"_score": "desc"}, {s.Tiebreak: "asc"}}
	}
	if at.after != nil {
		body["search_after"] = at.after
	}
	var found result
	var refused error
	err := s.breaker.Do(ctx, func(ctx context.Context) error {
		err := s.client.Do(ctx, http.MethodPost, s.path, body, &found)
		// One caller's value, or one user's document, must not open the breaker for all.
		if e, ok := errors.AsType[*Error](err); ok && !errors.Is(e, pipeline.ErrUnavailable) {
			refused = err
			return nil
		}
		if err != nil {
			return err
		}
		return found.readScores(!s.hybrid)
	})
	if err = cmp.Or(err, refused); err != nil {
		return nil, fmt.Errorf("searching %s: %w", s.Index, err)
	}
	return &found, nil
}

type result struct {
	TimedOut bool `json:"timed_out"`
	Shards   *struct {
		Total, Successful int
		Failures          []struct{ Reason cause }
	} `json:"_shards"`
	Hits struct{ Hits []hit }
}

type hit struct {
	ID    string          `json:"_id"`
	Score json.RawMessage `json:"_score"`
	Sort  []json.RawMessage
	score float64
}

func (r *result) readScores(sorted bool) error {
	if r.Shards == nil {
		return errors.New("the answer is not that of a search")
	}
	for i := range r.Hits.Hits {
		h := &r.Hits.Hits[i]
		if sorted {
			if len(h.Sort) != 2 {
				return fmt.Errorf("the hit %.40q has no sort values", h.ID)
			}
			h.Score = h.Sort[0]
		}
		var err error
		if h.score, err = strconv.ParseFloat(string(h.Score), 32); err != nil {
			return fmt.Errorf("the score of %.40q: %w", h.ID, err)
		}
	}
	return nil
}

// partial says why matches may be missing, or returns nil.
func (r *result) partial() error {
	// A shard with no live copy is not always counted as failed.
	switch lost := r.Shards.Total - r.Shards.Successful; {
	case len(r.Shards.Failures) > 0:
		why := r.Shards.Failures[0].Reason
		return fmt.Errorf("%d of %d shards failed: %.100s: %.300q", lost, r.Shards.Total, why.Type, why.Reason)
	case lost > 0:
		return fmt.Errorf("%d of %d shards did not answer", lost, r.Shards.Total)
	case r.TimedOut:
		return errors.New("the engine ran out of time, and sent what it had")
	}
	return nil
}
