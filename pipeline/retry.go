package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Retries is in [Page.Degraded] when the [PageStore] failed, so that the page may differ from
// that of an earlier or a later attempt at the same request.
const Retries = "retries"

// A PageStore keeps the pages of requests that have an ID of the caller's, so that a retry
// gets the same page. stages.ServedPages returns one.
type PageStore interface {
	// Attempt waits until no other attempt at the request is under way, and returns the page
	// that an earlier one stored, or nil. Later attempts wait until end is called.
	Attempt(ctx context.Context, req *Request) (earlier *Page, end func(), err error)
	// Store keeps the page of a request.
	Store(ctx context.Context, req *Request, page *Page) error
}

// A Recorder is an [Effect] that records a page as delivered, as stages.MarkSent does. It
// stores [Request.PageToStore] in the same write, and is the [PageStore] of its pipeline.
//
// Once it has succeeded the user will not be offered those items again, so the page is
// returned whatever happens next. A later effect that fails only makes it degraded.
type Recorder interface {
	Effect
	PageStore
}

// PageToStore returns the page that a [Recorder] should keep, or nil if the request has no ID
// of the caller's and so cannot be retried.
func (r *Request) PageToStore(ctx context.Context) *Page {
	page := r.task.toStore
	if page != nil {
		page.nameLists(ctx, Request{})
	}
	return page
}

// answerOnce answers a request that has an ID of the caller's.
func (p *Pipeline) answerOnce(ctx context.Context, req Request) (*Page, error) {
	earlier, end, storeErr := p.attempt(ctx, &req)
	if storeErr != nil && p.recorderIsRequired(&req) {
		return nil, &StageError{Stage: p.recorder.name, Err: storeErr}
	}
	if storeErr == nil {
		defer end()
	}
	if earlier != nil {
		earlier.Retried = true
		earlier.dropWithheld(&req)
		return earlier, nil
	}

	page, err := p.runStages(ctx, req)
	if err != nil {
		return nil, err
	}
	if storeErr == nil && !p.recorderRan(page) {
		storeErr = p.store(ctx, &req, page)
	}
	if storeErr != nil {
		page.degrade(Retries, storeErr)
	}
	return page, nil
}

// dropWithheld removes from a stored page the items that have been deleted or have expired since.
func (p *Page) dropWithheld(req *Request) {
	before := len(p.Items)
	p.Items = slices.DeleteFunc(p.Items, func(item Item) bool { return req.withholds(IDOf(item.ID)) })
	leftShort := len(p.Items) < before && !p.Exhausted
	if (leftShort || req.staleCatalogue) && !slices.Contains(p.Degraded, CatalogueStage) {
		p.Degraded = append(p.Degraded, CatalogueStage)
	}
}

func (p *Pipeline) attempt(ctx context.Context, req *Request) (earlier *Page, end func(), err error) {
	defer Recover(&err)
	ctx, cancel := context.WithTimeout(ctx, p.pageStoreTimeout(ctx, req))
	defer cancel()
	return p.pages.Attempt(ctx, req)
}

func (p *Pipeline) store(ctx context.Context, req *Request, page *Page) (err error) {
	defer Recover(&err)
	ctx, cancel := context.WithTimeout(ctx, p.pageStoreTimeout(ctx, req))
	defer cancel()
	return p.pages.Store(ctx, req, page)
}

// pageStoreTimeout leaves time to make a page if the request can do without the store.
func (p *Pipeline) pageStoreTimeout(ctx context.Context, req *Request) time.Duration {
	deadline, _ := ctx.Deadline()
	if p.recorderIsRequired(req) {
		return time.Until(deadline)
	}
	return time.Until(deadline) / 2
}

func (p *Pipeline) recorderIsRequired(req *Request) bool {
	return p.recorder != nil && !p.recorder.optional && req.Params[p.recorder.enabledParam] != false
}

func (p *Pipeline) recorderRan(page *Page) bool {
	return p.recorder != nil && slices.ContainsFunc(page.Trace, func(s Span) bool { return s.Stage == p.recorder.name && !s.Off })
}

// findPageStore prefers the pipeline's first recorder to the store in its config.
func (p *Pipeline) findPageStore(configured PageStore) {
	p.pages = configured
	for _, s := range p.effects {
		if recorder, ok := s.Stage.(Recorder); ok {
			p.recorder, p.pages = s, recorder
			return
		}
	}
}

// runEffects applies the effects to the chosen items.
func (r *run) runEffects(items []Item) error {
	for i, s := range r.effects {
		r.page = items
		if err := r.runWave(r.effects[i : i+1]); err != nil {
			return err
		}
		if s == r.recorder && r.latest[s.index].succeeded && i < len(r.effects)-1 {
			r.recorded = r.finishPage(slices.Clone(items))
		}
	}
	return nil
}

// pageToStore returns the page as the recorder is to keep it.
func (r *run) pageToStore() *Page {
	page := &Page{RequestID: r.req.ID, Feed: r.name, Items: slices.Clone(r.page)}
	r.report(page)
	return page
}

// rescue returns the page that was recorded before err ended the request. It names as
// degraded the effect that failed and those that never ran.
func (r *run) rescue(err error) *Page {
	failed := r.effects[slices.Index(r.effects, r.recorder)+1].name
	if stageErr, ok := errors.AsType[*StageError](err); ok {
		failed, err = stageErr.Stage, stageErr.Err
	}
	page := r.recorded
	page.degrade(failed, err)
	for _, s := range r.effects {
		switch t := r.latest[s.index]; {
		case t == nil:
			page.degrade(s.name, fmt.Errorf("it did not run, because %s failed", failed))
		case t.span.Err != nil:
			page.degrade(s.name, t.span.Err)
		}
	}
	return page
}

// degrade names a part of the work that failed after the page was finished.
func (p *Page) degrade(name string, cause error) {
	if !slices.Contains(p.Degraded, name) {
		p.Degraded = append(p.Degraded, name)
		p.Trace = append(p.Trace, Span{Stage: name, Kind: KindEffect, Err: cause})
	}
}
