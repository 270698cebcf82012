package expression

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/winnowfeed/winnow/pipeline"
)

// requestFields are names that a reader would take for a field of the request, in lower
// case and without underscores. As attributes they would be missing with no word said.
var requestFields = []string{"user", "userid", "id", "requestid", "limit", "now", "dryrun", "attributes"}

// request compiles request.NAME.
func (c *compiler) request(node ast.Node, name string) term {
	if name == "user" {
		return term{kind: text, isUser: true, texts: uniform(func(f *frame) string { return f.req.User })}
	}
	attribute, explicit := strings.CutPrefix(name, "attributes.")
	first, _, _ := strings.Cut(name, ".")
	if !explicit && slices.Contains(requestFields, strings.ToLower(strings.ReplaceAll(first, "_", ""))) {
		return c.fail(node, "a formula has no request.%s: the user's id is request.user, and an attribute of this name is request.attributes.%[1]s", name)
	}
	if c.perRequest && (name == "seeds" || name == "candidates") {
		return c.fail(node, "a condition can only count these, with len(request.%s); an attribute of this name is request.attributes.%[1]s", name)
	}
	if c.perRequest && name == "feed" {
		return c.fail(node, "a stage belongs to one feed, so a condition has no request.feed; an attribute of this name is request.attributes.feed")
	}
	return term{kind: text, texts: uniform(func(f *frame) string { return f.req.Attributes[attribute] })}
}

// requestListLength compiles the argument of len, if it is request.seeds or request.candidates.
func requestListLength(node ast.Node) (length vector[float64], ok bool) {
	switch strings.Join(path(node), ".") {
	case "request.seeds":
		return uniform(func(f *frame) float64 { return float64(len(f.req.Seeds)) }), true
	case "request.candidates":
		return uniform(func(f *frame) float64 { return float64(len(f.req.Candidates)) }), true
	}
	return nil, false
}

// userAsNumber is request.user, to test for equality with a column of numeric ids. A
// user whose id is not a whole number in its plain form gets a value that no id has.
func userAsNumber() term {
	const noID = pipeline.MissingInt + 1
	id := func(f *frame) int64 {
		if n, err := strconv.ParseInt(f.req.User, 10, 64); err == nil && strconv.FormatInt(n, 10) == f.req.User {
			return n
		}
		return noID
	}
	return term{kind: number, ints: uniform(id), floats: uniform(func(f *frame) float64 {
		if n := id(f); n != noID {
			return float64(n)
		}
		return math.Inf(-1)
	})}
}
