package expression

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"golang.org/x/text/unicode/norm"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
)

var (
	functions = map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "round": math.Round, "sqrt": math.Sqrt,
		"exp": math.Exp, "tanh": math.Tanh, "sin": math.Sin, "cos": math.Cos,
		"log": above(0, math.Log), "log2": above(0, math.Log2), "log10": above(0, math.Log10), "log1p": above(-1, math.Log1p),
		"sigmoid": func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
	}
	otherFunctions = []string{"clamp", "default", "duration", "float", "len", "max", "min", "missing", "now", "pow", "score"}
	powerAndMod    = map[string]func(a, b float64) float64{"**": math.Pow, "^": math.Pow, "%": math.Mod}
	textTests      = map[string]func(a, b string) bool{"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix}
	decisive       = map[string]float64{"and": 0, "&&": 0, "or": 1, "||": 1}
)

func above(bound float64, f func(float64) float64) func(float64) float64 {
	return func(x float64) float64 {
		if x <= bound {
			return math.NaN()
		}
		return f(x)
	}
}

func numberOf(v vector[float64]) term { return term{kind: number, floats: v} }

func conditionOf(v vector[float64]) term { return term{kind: condition, floats: v} }

func (c *compiler) unary(n *ast.UnaryNode) term {
	switch n.Operator {
	case "+":
		return c.want(number, n.Node)
	case "-":
		t := numberOf(arithmetic["-"].of(constant(0.0), c.want(number, n.Node).floats))
		if literal, ok := n.Node.(*ast.IntegerNode); ok { // so that a negative id compares exactly
			t.ints = constant(-int64(literal.Value))
		}
		return t
	}
	return conditionOf(arithmetic["-"].of(constant(1.0), c.want(condition, n.Node).floats))
}

func (c *compiler) binary(n *ast.BinaryNode) term {
	op := n.Operator
	c.refuseEmpty(n.Left, n.Right)
	if k, ok := arithmetic[op]; ok {
		return numberOf(k.of(c.want(number, n.Left).floats, c.want(number, n.Right).floats))
	}
	if f, ok := powerAndMod[op]; ok {
		return numberOf(combine(c.want(number, n.Left).floats, c.want(number, n.Right).floats, f))
	}
	if d, ok := decisive[op]; ok {
		return conditionOf(logic(d).of(c.want(condition, n.Left).floats, c.want(condition, n.Right).floats))
	}
	if test, ok := textTests[op]; ok {
		return conditionOf(combine(c.want(text, n.Left).texts, c.want(text, n.Right).texts, func(a, b string) float64 {
			return truth(test(norm.NFC.String(a), norm.NFC.String(b))) // as labels are stored, but a space here is meant
		}))
	}
	switch {
	case op == "??":
		return c.orElse(n.Left, n.Right)
	case op == "in":
		return c.in(n.Left, n.Right)
	case op == "matches":
		// A pattern from a request would be a program, not data.
		pattern, err := regexp.Compile(norm.NFC.String(c.quoted(n.Right)))
		if err != nil {
			return c.fail(n.Right, "%v", err)
		}
		return conditionOf(apply(c.want(text, n.Left).texts, func(s string) float64 { return truth(pattern.MatchString(norm.NFC.String(s))) }))
	case comparison[string](op) == nil:
		return c.fail(n, "the operator %s cannot be used in a formula", op)
	}
	x, y := c.scalar(n.Left), c.scalar(n.Right)
	if op == "==" || op == "!=" {
		if x.isUser && y.kind == number {
			x = userAsNumber()
		} else if y.isUser && x.kind == number {
			y = userAsNumber()
		}
	}
	switch {
	case x.kind != y.kind:
		return c.fail(n, "%.60s is %s, but %.60s is %s", n.Left, x.kind, n.Right, y.kind)
	case x.kind == text:
		compare := comparison[string](op)
		return conditionOf(combine(x.texts, y.texts, func(a, b string) float64 { return compare(attr.Comparable(a), attr.Comparable(b)) }))
	case x.ints != nil && y.ints != nil:
		return conditionOf(combine(x.ints, y.ints, comparison[int64](op)))
	default:
		return conditionOf(combine(x.floats, y.floats, comparison[float64](op)))
	}
}

// refuseEmpty refuses "" as an operand. It is how missing text is held, so a test against
// it would be missing for every candidate, and a filter would drop them all.
func (c *compiler) refuseEmpty(operands ...ast.Node) {
	for _, node := range operands {
		if s, ok := node.(*ast.StringNode); ok && s.Value == "" {
			c.fail(node, "empty text counts as missing; test for it with missing(x)")
		}
	}
}

func (c *compiler) quoted(node ast.Node) string {
	if s, ok := node.(*ast.StringNode); ok {
		return s.Value
	}
	c.fail(node, "expected quoted text")
	return ""
}

func (c *compiler) orElse(value, standIn ast.Node) term {
	c.refuseEmpty(standIn)
	x := c.scalar(value)
	if c.perRequest && x.kind == condition {
		return c.fail(value, "in a condition a test is never missing; give the default to the value that is tested")
	}
	y := c.want(x.kind, standIn)
	if x.kind == text {
		return term{kind: text, texts: coalesce(x.texts, y.texts)}
	}
	t := term{kind: x.kind, floats: coalesce(x.floats, y.floats)}
	if x.ints != nil && y.ints != nil {
		t.ints = coalesce(x.ints, y.ints)
	}
	return t
}

// in looks for a value among those written in brackets, or in a list column.
func (c *compiler) in(value, among ast.Node) term {
	array, ok := among.(*ast.ArrayNode)
	if !ok {
		return conditionOf(inColumn(c.want(text, value).texts, c.want(list, among).list))
	}
	x, quoted := c.scalar(value), map[string]bool{}
	c.refuseEmpty(array.Nodes...)
	found := constant(0.0)
	for _, node := range array.Nodes {
		if s, ok := node.(*ast.StringNode); ok && x.kind == text {
			quoted[attr.Comparable(s.Value)] = true
			continue
		}
		equal := &ast.BinaryNode{Operator: "==", Left: value, Right: node}
		equal.SetLocation(node.Location())
		found = logic(1).of(found, c.term(equal).floats)
	}
	if len(quoted) > 0 {
		found = logic(1).of(found, apply(x.texts, func(s string) float64 { return truth(quoted[attr.Comparable(s)]) }))
	}
	return conditionOf(found)
}

func inColumn(x vector[string], lists pipeline.Column[[]pipeline.ID]) vector[float64] {
	return func(f *frame, buf []float64) []float64 {
		defer f.texts.pop()
		values := x(f, f.texts.push(len(buf)))
		for i, ids := range lists.In(f.batch)[:len(buf)] {
			if buf[i] = math.NaN(); ids != nil && values[i] != "" {
				buf[i] = truth(slices.Contains(ids, pipeline.IDOf(attr.Text(values[i]))))
			}
		}
		return buf
	}
}

func lengths(lists pipeline.Column[[]pipeline.ID]) vector[float64] {
	return func(f *frame, buf []float64) []float64 {
		for i, ids := range lists.In(f.batch)[:len(buf)] {
			if buf[i] = math.NaN(); ids != nil {
				buf[i] = float64(len(ids))
			}
		}
		return buf
	}
}

func (c *compiler) call(n ast.Node, name string, args []ast.Node) term {
	arg := func(i int) vector[float64] { return c.want(number, args[i]).floats }
	switch count := len(args); {
	case functions[name] != nil && count == 1:
		return numberOf(apply(arg(0), functions[name]))
	case name == "pow" && count == 2:
		return numberOf(combine(arg(0), arg(1), math.Pow))
	case (name == "min" || name == "max") && count >= 2:
		v, pick := arg(0), map[string]func(a, b float64) float64{"min": math.Min, "max": math.Max}[name]
		for i := range args[1:] {
			v = combine(v, arg(i+1), pick)
		}
		return numberOf(v)
	case name == "clamp" && count == 3:
		return numberOf(combine(combine(arg(0), arg(1), math.Max), arg(2), math.Min))
	case name == "default" && count == 2:
		return c.orElse(args[0], args[1])
	case name == "missing" && count == 1:
		return conditionOf(coalesce(presence(c.term(args[0])), constant(1.0)))
	case name == "float" && count == 1:
		return numberOf(toFloat(c.scalar(args[0])))
	case name == "len" && count == 1:
		if count, ok := requestListLength(args[0]); ok {
			return numberOf(count)
		}
		return numberOf(lengths(c.want(list, args[0]).list))
	case name == "now" && count == 0:
		return now()
	case name == "score" && count == 0:
		return c.score(n)
	case name == "duration" && count == 1:
		d, err := duration.Parse(c.quoted(args[0]))
		if err != nil {
			return c.fail(args[0], "%v", err)
		}
		return numberOf(constant(d.Seconds()))
	}
	known := append(slices.Collect(maps.Keys(functions)), otherFunctions...)
	if slices.Sort(known); slices.Contains(known, name) {
		return c.fail(n, "%s cannot take %d arguments", name, len(args))
	}
	return c.fail(n, "unknown function %.60s; the functions are %s", name, strings.Join(known, ", "))
}

// presence is 0 where t has a value, and otherwise missing.
func presence(t term) vector[float64] {
	switch t.kind {
	case text:
		return apply(t.texts, func(string) float64 { return 0 })
	case list:
		t.floats = lengths(t.list)
	}
	return apply(t.floats, func(float64) float64 { return 0 })
}

func toFloat(t term) vector[float64] {
	if t.kind != text {
		return t.floats
	}
	return apply(t.texts, func(s string) float64 {
		if x, ok := attr.Float(s); ok {
			return x
		}
		return math.NaN()
	})
}
