package expression

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/winnowfeed/winnow/pipeline"
)

// A kind is a term's type, as an error names it.
type kind string

const (
	number    kind = "a number"
	condition kind = "true or false"
	text      kind = "text"
	list      kind = "a list"
)

// A term is a checked part of a formula.
type term struct {
	kind   kind
	floats vector[float64] // of a number or a condition
	ints   vector[int64]   // of an int column or constant, so that ids compare exactly
	texts  vector[string]
	list   pipeline.Column[[]pipeline.ID]
	isUser bool // it is request.user, which also compares with ids that are numbers
	varies bool // from row to row
	size   int
}

// A compiler keeps its first error, and then goes on with empty terms.
type compiler struct {
	source   file.Source
	declared []Declaration
	spec     *pipeline.Spec
	lets     map[string]term
	used     map[string]bool              // of the lets
	values   map[ast.Node]vector[float64] // of each number and condition so far
	size     int                          // terms so far
	reads    int                          // of them, those that vary from row to row

	perRequest bool // the formula is a Condition, and has no candidates to read
}

// compile checks and translates a formula. c has the declarations and the mode.
func compile(c compiler, name, formula string, want kind) *program {
	p := &program{spec: pipeline.Spec{Name: name}}
	if len(formula) > MaxLength || strings.TrimSpace(formula) == "" {
		p.spec.Err = fmt.Errorf("the formula must have from 1 to %d bytes, besides spaces", MaxLength)
		return p
	}
	tree, err := parser.Parse(formula)
	if p.spec.Err = err; err == nil {
		c.source, c.spec, c.lets, c.used = tree.Source, &p.spec, map[string]term{}, map[string]bool{}
		c.values = map[ast.Node]vector[float64]{}
		p.root = c.want(want, tree.Node).floats
		p.parts = c.appendParts(nil, tree.Node, false)
	}
	return p
}

func (c *compiler) fail(at ast.Node, format string, args ...any) term {
	if c.spec.Err == nil {
		c.spec.Err = (&file.Error{Location: at.Location(), Message: fmt.Sprintf(format, args...)}).Bind(c.source)
	}
	return term{}
}

func (c *compiler) want(k kind, node ast.Node) term {
	t := c.term(node)
	if t.kind != k {
		return c.fail(node, "expected %s, but %.60s is %s", k, node, t.kind)
	}
	return t
}

func (c *compiler) term(node ast.Node) term {
	size, reads := c.size, c.reads
	if c.size++; c.spec.Err != nil {
		return term{}
	}
	t := c.translate(node)
	if c.size > MaxTerms {
		return c.fail(node, "the formula is over the limit of %d terms", MaxTerms)
	}
	if c.perRequest && t.kind == condition {
		t.floats = decided(node, t.floats)
	}
	t.size, t.varies = c.size-size, c.reads > reads
	if each := t.floats; each != nil && !t.varies { // compute it once, not for each row
		t.floats = uniform(func(f *frame) float64 {
			defer f.floats.pop()
			return each(f, f.floats.push(1))[0]
		})
	}
	c.values[node] = t.floats
	return t
}

func (c *compiler) translate(node ast.Node) term {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return term{kind: number, floats: constant(float64(n.Value)), ints: constant(int64(n.Value))}
	case *ast.FloatNode:
		return term{kind: number, floats: constant(n.Value)}
	case *ast.BoolNode:
		return term{kind: condition, floats: constant(truth(n.Value))}
	case *ast.StringNode:
		return term{kind: text, texts: constant(n.Value)}
	case *ast.NilNode:
		return c.fail(n, "in place of nil, use missing(x) or default(x, y)")
	case *ast.IdentifierNode, *ast.MemberNode:
		return c.name(n)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.BuiltinNode:
		return c.call(n, n.Name, n.Arguments)
	case *ast.CallNode:
		return c.call(n, n.Callee.String(), n.Arguments)
	case *ast.ConditionalNode:
		when, yes := c.want(condition, n.Cond), c.scalar(n.Exp1)
		no := c.want(yes.kind, n.Exp2)
		if yes.kind == text {
			return term{kind: text, texts: choose(when.floats, yes.texts, no.texts)}
		}
		t := term{kind: yes.kind, floats: choose(when.floats, yes.floats, no.floats)}
		if yes.ints != nil && no.ints != nil {
			t.ints = choose(when.floats, yes.ints, no.ints)
		}
		return t
	case *ast.VariableDeclaratorNode:
		if _, taken := c.lets[n.Name]; taken {
			return c.fail(n, "%s is already defined", n.Name)
		}
		c.lets[n.Name] = c.term(n.Value)
		defer delete(c.lets, n.Name)
		c.used[n.Name] = false
		t := c.term(n.Expr)
		if !c.used[n.Name] {
			return c.fail(n, "%s is defined and never used", n.Name)
		}
		return t
	}
	return c.fail(node, "%.60s cannot be used in a formula", node)
}

// scalar compiles anything but a list.
func (c *compiler) scalar(node ast.Node) term {
	t := c.term(node)
	if t.kind == list {
		return c.fail(node, "%s is a list, which only in and len take", node)
	}
	return t
}

// path returns the parts of a.b["c"], or nil if node is not of that form.
func path(node ast.Node) []string {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return []string{n.Value}
	case *ast.MemberNode:
		if last, ok := n.Property.(*ast.StringNode); ok {
			if parts := path(n.Node); parts != nil {
				return append(parts, last.Value)
			}
		}
	}
	return nil
}

func (c *compiler) name(node ast.Node) term {
	parts := path(node)
	if parts == nil {
		return c.fail(node, "%.60s is not a name: only quoted text can stand in brackets", node)
	}
	whole, rest := strings.Join(parts, "."), strings.Join(parts[1:], ".")
	if t, ok := c.lets[whole]; ok {
		c.used[whole] = true
		c.size, c.reads = c.size+t.size, c.reads+int(truth(t.varies))
		return t
	}
	_, isColumn := find[pipeline.Key](c.declared, whole)
	switch {
	case isColumn && (whole == "score" || whole == "now"):
		return c.fail(node, "%s has two meanings here: write $env[%[1]q] for the column, or %[1]s() for the built-in value", whole)
	case isColumn && rest != "" && (parts[0] == "request" || parts[0] == "params"):
		return c.fail(node, "%s has two meanings here: write $env[%[1]q] for the column, or rename the column", whole)
	case whole == "score":
		return c.score(node)
	case whole == "now":
		return now()
	case rest == "":
	case parts[0] == "request":
		return c.request(node, rest)
	case parts[0] == "params":
		return c.param(node, rest)
	case parts[0] == "$env":
		return c.column(node, rest)
	}
	return c.column(node, whole)
}

func (c *compiler) score(node ast.Node) term {
	if c.perRequest {
		return c.fail(node, "a condition is about the whole request, so it cannot use the score")
	}
	c.reads++
	c.spec.ReadsScores = true
	return term{kind: number, floats: func(f *frame, buf []float64) []float64 { return f.batch.Scores()[:len(buf)] }}
}

func now() term {
	return term{kind: number, floats: uniform(func(f *frame) float64 { return float64(f.req.Now.UnixMilli()) / 1000 })}
}

func find[T Declaration](declared []Declaration, name string) (found T, ok bool) {
	for _, d := range declared {
		if t, ok := d.(T); ok && d.Name() == name {
			return t, true
		}
	}
	return found, false
}

func (c *compiler) column(node ast.Node, name string) term {
	if c.perRequest {
		return c.fail(node, "a condition is about the whole request, so it cannot use the column %s; an attribute is request.%[1]s, and text goes in quotes", name)
	}
	typ := pipeline.TypeFloat
	if key, ok := find[pipeline.Key](c.declared, name); ok {
		typ = cmp.Or(key.Type(), typ)
	}
	if key := pipeline.KeyOf(name, typ); !slices.Contains(c.spec.Reads, key) {
		c.spec.Reads = append(c.spec.Reads, key)
	}
	c.reads++
	switch typ {
	case pipeline.TypeFloat:
		return term{kind: number, floats: column(pipeline.Float(name))}
	case pipeline.TypeInt:
		ints := column(pipeline.Int(name))
		return term{kind: number, ints: ints, floats: apply(ints, func(n int64) float64 { return float64(n) })}
	case pipeline.TypeLabel:
		return term{kind: text, texts: column(pipeline.Label(name))}
	case pipeline.TypeList:
		return term{kind: list, list: pipeline.List(name)}
	}
	return c.fail(node, "%s is a %s, which a formula cannot use", name, typ)
}

func (c *compiler) param(node ast.Node, name string) term {
	p, ok := find[pipeline.Param](c.declared, name)
	if !ok {
		return c.fail(node, "the parameter %s has no default: declare it with the stage", name)
	}
	c.spec.Params = append(c.spec.Params, p)
	switch p.Default().(type) {
	case float64:
		return term{kind: number, floats: setting(name, func(x float64) float64 { return x })}
	case int:
		return term{
			kind: number, floats: setting(name, func(n int) float64 { return float64(n) }),
			ints: setting(name, func(n int) int64 { return int64(n) }),
		}
	case time.Duration:
		return term{kind: number, floats: setting(name, time.Duration.Seconds)}
	case bool:
		return term{kind: condition, floats: setting(name, truth)}
	case string:
		return term{kind: text, texts: setting(name, func(s string) string { return s })}
	}
	return c.fail(node, "the parameter %s is a %T, which a formula cannot use", name, p.Default())
}

func setting[P any, T element](name string, convert func(P) T) vector[T] {
	return uniform(func(f *frame) T { return convert(f.req.Params[name].(P)) })
}
