package pipeline

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"
)

// A Catalogue knows which items must not be served, such as those that were deleted. A
// featureclient.Client is one.
//
// A pipeline obeys the catalogue in its [Config], and any that a stage names in its [Spec].
// No source can offer what they withhold, and no parameter changes that.
type Catalogue interface {
	// Withheld returns the items that must not be served at a time, or nil if there are none.
	// Each request calls it first, and again once the page is chosen. So it should answer from
	// memory, and it must return when ctx ends.
	// An error fails the request, unless it wraps [ErrStaleCatalogue].
	Withheld(ctx context.Context, at time.Time) (Set, error)
}

// CatalogueStage stands for the [Catalogue] in errors, in [Page.Degraded] and in [Page.Trail].
const CatalogueStage = "catalogue"

// ErrStaleCatalogue is returned by a [Catalogue] together with an answer that it could not
// bring up to date. The request goes on with that answer, and its page is degraded.
var ErrStaleCatalogue = errors.New("the catalogue could not be brought up to date")

// withholds reports whether the pipeline's [Catalogue] keeps an item out of this request.
// Sources need not ask, since [Candidates.Add] does.
func (r *Request) withholds(id ID) bool {
	for _, set := range r.withheld {
		if set.Contains(id) {
			return true
		}
	}
	return false
}

// obey adds a catalogue to those of the pipeline, unless it is nil or is there already.
func (p *Pipeline) obey(c Catalogue) {
	same := func(other Catalogue) bool { return identical(reflect.ValueOf(c), reflect.ValueOf(other)) }
	if c != nil && !slices.ContainsFunc(p.catalogues, same) {
		p.catalogues = append(p.catalogues, c)
	}
}

// askCatalogues notes in req what must not be served.
func (p *Pipeline) askCatalogues(ctx context.Context, req *Request) error {
	req.withheld, req.staleCatalogue = nil, false
	for _, c := range p.catalogues {
		set, err := c.Withheld(ctx, req.Now)
		if errors.Is(err, ErrStaleCatalogue) {
			req.staleCatalogue = true
		} else if err != nil {
			return &StageError{Stage: CatalogueStage, Err: err}
		}
		if set != nil {
			req.withheld = append(req.withheld, set)
		}
	}
	return nil
}

// rejectNewlyWithheld asks the catalogues again, and reports whether the page must be chosen anew.
// An item that was put after the request began can reach a source, though the first answer could
// not say that it is yet to be published.
func (r *run) rejectNewlyWithheld() (again bool, err error) {
	if len(r.catalogues) == 0 || r.req.staleCatalogue {
		return false, nil
	}
	latest := Request{Now: r.req.Now}
	if err := r.askCatalogues(r.ctx, &latest); err != nil || !slices.ContainsFunc(r.table.ids, latest.withholds) {
		return false, err
	}
	var withheld []ID
	for _, offered := range r.offers {
		if offered != nil {
			withheld = append(withheld, offered.ids...)
		}
	}
	r.reject(slices.DeleteFunc(withheld, func(id ID) bool { return !latest.withholds(id) }))
	if err := r.await(r.early); err != nil {
		return false, err
	}
	r.renewEvents()
	return true, nil
}

// catalogueSightings returns a sighting for each catalogue that withholds an item.
func (r *run) catalogueSightings(id ID) (sightings []Sighting) {
	for _, set := range r.req.withheld {
		if !set.Contains(id) {
			continue
		}
		sighting := Sighting{Stage: CatalogueStage, Kind: KindExcluder}
		if reasoned, ok := set.(ReasonedSet); ok {
			sighting.Reason = reasoned.Reason(id)
		}
		sightings = append(sightings, sighting)
	}
	return sightings
}
