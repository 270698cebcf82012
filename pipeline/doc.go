// Package pipeline runs feed requests through stages.
//
// Build one with [New] and call [Pipeline.Run]. Package stages has ready-made stages,
// and adapters such as [FilterFunc] make one of a function. [Feeds] serves several
// pipelines, each by its name.
//
// A pipeline is a list of stages, checked when it is built. Each is of one kind:
//
//	Loader    reads something about the request
//	Excluder  names the items that may not be offered
//	Source    offers candidates
//	Hydrator  fills columns
//	Filter    drops candidates
//	Scorer    scores candidates
//	Selector  picks and orders them, given the best first
//	Effect    acts on the finished page
//
// # Guarantees
//
// A page holds each item at most once, no more items than were asked for, and
// none that an excluder named. Higher scores come first, NaN last, and equal
// scores in the order of their ids.
//
// Stages act as if run in the order written. Loaders, excluders and sources run
// at the same time, and so do neighbouring hydrators, unless one reads what
// another writes.
//
// A stage other than an effect may be called more than once for a request: when the page
// comes up short, or a concurrent request took some of its items (see [SharedSet]).
//
// A stage is required unless wrapped in [Optional]. An optional stage that fails
// or runs out of time leaves no mark but its name in [Page.Degraded]. A panic
// fails the one request, optional or not: a bug never fails open.
//
// [Pipeline.Run] returns at its deadline whether or not the stages do. A stage
// that is still running then keeps memory that no other request will use.
//
// # Concurrency
//
// A Pipeline is safe for concurrent use, so a stage is called from many
// goroutines at once. It must not keep its arguments after it returns nil: their
// memory serves the next request.
package pipeline
