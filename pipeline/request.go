package pipeline

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Limits on a request.
const (
	DefaultLimit       = 20     // items in a page when the request names no limit
	MaxLimit           = 1000   // items in a page
	MaxAttributes      = 100    // attributes, each name and value at most MaxIDLength bytes
	MaxSeeds           = 50     // ids in [Request.Seeds]
	MaxGivenCandidates = 10_000 // ids in [Request.Candidates]
)

// A Request asks for a page. Stages get it with its defaults filled in, and
// must not change it.
type Request struct {
	// ID names the request in logs. It is random if empty. A request with the User, Feed
	// and ID of an earlier one is a retry, and gets the same page: see [PageStore].
	ID string
	// Feed names the feed to ask. It may be left out where there is only one.
	Feed string
	// User is whom the page is for. A user that nothing knows is fine.
	User string
	// Limit is the most items to return; 0 means [DefaultLimit].
	Limit int
	// Seeds are the ids of items that the page should be like, for a source such as
	// stages.SimilarToSeeds. There are at most [MaxSeeds].
	Seeds []string
	// Candidates are the ids of items that the caller wants ranked, which stages.Given
	// offers. There are at most [MaxGivenCandidates].
	Candidates []string
	// Attributes is context from the caller, such as a country or a device.
	Attributes map[string]string
	// Now is the time that every stage goes by. If zero, the pipeline's
	// clock is read once.
	Now time.Time
	// DryRun skips the effects, so that nothing is marked sent. It is left out of
	// traces and metrics too.
	DryRun bool
	// Params overrides parameters for this request.
	Params Params
	// Arms are the experiment arms that those overrides come from.
	Arms []Arm
	// Budget, from 0 to 1, is the share of their usual candidates that sources offer;
	// 0 means all. It is how a server sheds work under load.
	Budget float64
	// Detail asks for more than the items to be returned.
	Detail Detail
	// Follow is the id of an item whose fate [Page.Trail] is to tell. It implies [DetailAll].
	Follow string

	task           *task
	withheld       []Set // by the pipeline's catalogues
	staleCatalogue bool
	retryable      bool // the caller gave the ID, and the page is to be stored
}

// An Arm is a user's place in an experiment.
type Arm struct {
	Experiment, Name string
	// Weight is the share of the experiment's users that the arm should get, or 0
	// if that is not known.
	Weight float64
	// Control marks the arm that the others are compared with.
	Control bool
	// Forced marks a user who was put there by name, not by chance.
	Forced bool
}

// Defer runs f when the request ends, however it ends, or at once if it has
// ended. It is how a stage lets go of a lock. f must not block.
func (r *Request) Defer(f func()) {
	run := r.task.run
	run.mu.Lock()
	ended := run.ended
	if !ended {
		run.deferred = append(run.deferred, f)
	}
	run.mu.Unlock()
	if ended {
		f()
	}
}

// Recycle runs f once no stage of the request can be running, and never if that
// cannot be known. It is how a stage returns shared memory to a pool.
func (r *Request) Recycle(f func()) { r.task.recycle = append(r.task.recycle, f) }

// Degrade reports that the stage did only part of its job. Its results are
// used, and the page names it as degraded. Filters take the values that it left missing
// for unread, unless it says which are with [Data.MarkUnread].
func (r *Request) Degrade(cause error) { r.task.partial = cause }

// checkIDs checks one of a request's lists of item ids.
func checkIDs(list string, ids []string, limit int) error {
	if len(ids) > limit {
		return fmt.Errorf("there are %d %s, over the limit of %d", len(ids), list, limit)
	}
	for i, id := range ids {
		if err := CheckID(id); err != nil {
			return fmt.Errorf("%s[%d] %w", list, i, err)
		}
	}
	return nil
}

// prepare checks req and fills in its defaults.
func (p *Pipeline) prepare(req *Request) (err error) {
	if req.Feed != "" && req.Feed != p.name {
		return unknownFeed(req.Feed, p.name)
	}
	req.Feed = p.name
	if err := CheckID(req.User); err != nil {
		return fmt.Errorf("user %w", err)
	}
	if req.Limit < 0 || req.Limit > MaxLimit {
		return fmt.Errorf("limit is %d, and must be from 0 to %d", req.Limit, MaxLimit)
	}
	if !(0 <= req.Budget && req.Budget <= 1) {
		return fmt.Errorf("the budget is %v, and must be from 0 to 1", req.Budget)
	}
	if len(req.Attributes) > MaxAttributes {
		return fmt.Errorf("there are %d attributes, over the limit of %d", len(req.Attributes), MaxAttributes)
	}
	for name, value := range req.Attributes {
		if max(len(name), len(value)) > MaxIDLength {
			return fmt.Errorf("attribute %.40q is over the limit of %d bytes", name, MaxIDLength)
		}
	}
	if err := checkIDs("seeds", req.Seeds, MaxSeeds); err != nil {
		return err
	}
	if err := checkIDs("candidates", req.Candidates, MaxGivenCandidates); err != nil {
		return err
	}
	if req.Params, err = p.resolve(req.Params); err != nil {
		return err
	}
	// A stage that is left behind may read these after the caller has moved on.
	req.Attributes = maps.Clone(req.Attributes)
	req.Seeds, req.Candidates = slices.Clone(req.Seeds), slices.Clone(req.Candidates)
	req.retryable = req.ID != "" && !req.DryRun && p.pages != nil
	if req.ID == "" {
		req.ID = rand.Text()
	}
	if req.Limit == 0 {
		req.Limit = DefaultLimit
	}
	if req.Budget == 0 {
		req.Budget = 1
	}
	if req.Follow != "" {
		req.Detail = DetailAll
	}
	if req.Now.IsZero() {
		req.Now = p.Now()
	}
	return nil
}
