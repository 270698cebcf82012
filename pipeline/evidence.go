package pipeline

import (
	"fmt"
	"slices"
)

// Evidence is a stage's own account of what it did with the item in [Request.Follow].
type Evidence struct {
	// Notes are sentences for an operator to read.
	Notes []string
	// Terms add up to the number that the stage gave the item, such as its score.
	Terms []Term
	// Link is the function that turns the sum of the terms into that number, written as in
	// "sigmoid(sum)". It is empty if the sum is the number.
	Link string
}

// A Term is one part of a sum.
type Term struct {
	// Name says what the part is due to, such as a feature.
	Name string
	// IsItem says that Name is the id of an item, such as one that the followed item is similar to.
	IsItem bool
	// Basis is what the value was worked out from, as in "0.5 × 12". It may be empty.
	Basis string
	Value float64
}

// Followed returns the item in [Request.Follow], or false if the request follows none. A stage
// asks it before it gathers evidence, so that other requests pay nothing.
func (r *Request) Followed() (id ID, ok bool) {
	if r.Follow == "" {
		return 0, false
	}
	return IDOf(r.Follow), true
}

// Followed returns the row of the item in [Request.Follow], or false if the request follows
// none or the batch lacks it. The row is then -1.
func (b *Batch) Followed() (row int, ok bool) { return b.followed - 1, b.followed > 0 }

// Note adds a sentence to the stage's [Evidence]. It does nothing in a request that follows no
// item. Like [Request.Explain], it is not safe for concurrent use.
func (r *Request) Note(format string, args ...any) {
	if r.Follow != "" {
		note := fmt.Sprintf(format, args...)
		r.Explain(func() Evidence { return Evidence{Notes: []string{note}} })
	}
}

// Explain adds what gather returns to the stage's [Evidence]. The engine calls gather once the
// page is chosen, so that a costly explanation cannot make the stage miss its timeout, and so
// change the page that it explains. It may read the stage's request and batch, and must not block.
func (r *Request) Explain(gather func() Evidence) {
	if r.Follow != "" {
		r.task.explanations = append(r.task.explanations, gather)
	}
}

// withEvidence returns a copy of sightings in which the stages' explanations are worked out.
func withEvidence(sightings []Sighting) []Sighting {
	sightings = slices.Clone(sightings)
	for i := range sightings {
		s := &sightings[i]
		for _, gather := range s.explanations {
			more := gather()
			s.Notes, s.Terms = slices.Concat(s.Notes, more.Notes), slices.Concat(s.Terms, more.Terms)
			if more.Link != "" {
				s.Link = more.Link
			}
		}
		s.explanations = nil // A page is plain data.
	}
	return sightings
}
