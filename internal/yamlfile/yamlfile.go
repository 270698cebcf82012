// Package yamlfile decodes YAML strictly, with every error at its file and line.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow/internal/duration"
)

// MaxSize is the largest file, in bytes.
const MaxSize = 4 << 20

// A Node is a part of a file. A field of this type is left undecoded, and one
// tagged `yaml:"-"` is set to the mapping that its struct came from.
//
// A field whose zero or empty list would only stand for its default is tagged
// `yaml:"key,nonzero"`, so that a file which says 0 is refused rather than overruled.
type Node struct {
	file string
	node *yaml.Node
}

// ReadText returns the bytes of the file at path.
func ReadText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(text) > MaxSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, MaxSize>>20)
	}
	return text, err
}

var placed = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s*)?(?:line (\d+): )?(.*)`)

// Parse parses text, which errors will call file.
func Parse(file string, text []byte) (Node, error) {
	var doc, second yaml.Node
	var plain any
	dec := yaml.NewDecoder(bytes.NewReader(text))
	err := dec.Decode(&doc)
	if errors.Is(err, io.EOF) {
		return Node{file, &yaml.Node{Kind: yaml.MappingNode, Line: 1}}, nil
	}
	if err == nil {
		err = doc.Decode(&plain) // finds repeated keys and runaway aliases
	}
	if err == nil {
		if err = dec.Decode(&second); errors.Is(err, io.EOF) || err == nil && second.Content[0].Tag == "!!null" {
			return Node{file: file}.at(doc.Content[0]), nil
		} else if err == nil {
			return Node{}, Node{file, &second}.Errorf("a second document begins here; the file must hold one")
		}
	}
	if err := secretToBlame(file, text); err != nil {
		return Node{}, err
	}
	line, message := 1, err.Error()
	if m := placed.FindStringSubmatch(message); m != nil {
		n, _ := strconv.Atoi(m[1]) // the parser leaves out line 1
		line, message = max(n, 1), m[2]
	}
	return Node{}, fmt.Errorf("%s:%d: %s%s", file, line, message, spacingHint(text, line))
}

// spacingHint names white space that an editor does not show, on the line of a syntax error or on
// the one before it. The parser's own message says nothing of that.
func spacingHint(text []byte, line int) string {
	lines := bytes.Split(text, []byte("\n"))
	for n := max(line-1, 1); n <= min(line, len(lines)); n++ {
		switch content := lines[n-1]; {
		case bytes.HasPrefix(bytes.TrimLeft(content, " "), []byte("\t")):
			return fmt.Sprintf("; line %d is indented with a tab, and YAML takes only spaces", n)
		case bytes.ContainsRune(content, '\u00a0'):
			return fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", n)
		}
	}
	return ""
}

func (n Node) at(node *yaml.Node) Node {
	for node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return Node{n.file, node}
}

// Exists reports whether the file has the node.
func (n Node) Exists() bool { return n.node != nil }

// File returns the name of the node's file.
func (n Node) File() string { return n.file }

// Scalar returns the node's text, if it is neither a list nor a mapping.
func (n Node) Scalar() (string, bool) { return n.node.Value, n.node.Kind == yaml.ScalarNode }

// Errorf returns an error at the node's place. A node that is not in any file
// adds nothing.
func (n Node) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if _, ok := errors.AsType[*placedError](err); ok || n.node == nil {
		return err
	}
	return &placedError{n.file, n.node.Line, err}
}

type placedError struct {
	file string
	line int
	err  error
}

func (e *placedError) Error() string { return fmt.Sprintf("%s:%d: %v", e.file, e.line, e.err) }
func (e *placedError) Unwrap() error { return e.err }

// Key returns the value of key in a mapping, or n itself if there is none. It
// is for placing an error as closely as can be.
func (n Node) Key(key string) Node {
	if n.node != nil && n.node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(n.node.Content, 2) {
			if pair[0].Value == key {
				return n.at(pair[1])
			}
		}
	}
	return n
}

// Has reports whether n is a mapping with the key.
func (n Node) Has(key string) bool { return n.Key(key).node != n.node }

// Blank reports whether the node is in the file, with no value.
func (n Node) Blank() bool { return n.node != nil && n.node.Tag == "!!null" }

// Decode fills the structs that dst points to, sharing out the keys of a mapping
// among them. It refuses a key that none has. Durations may count days.
func (n Node) Decode(dst ...any) error {
	values := make([]reflect.Value, len(dst))
	for i, d := range dst {
		values[i] = reflect.ValueOf(d).Elem()
	}
	return n.decodeStructs(values...)
}

// DecodeShort is Decode for a mapping that may also be written as the value of one key alone.
func (n Node) DecodeShort(key string, dst any) error {
	if _, short := n.Scalar(); !short || n.Blank() {
		return n.Decode(dst)
	}
	return n.decodeField(key, n.fieldsOf(reflect.ValueOf(dst).Elem())[key])
}

// DecodeKnown is Decode for one struct, passing over the keys that it lacks.
func (n Node) DecodeKnown(dst any) error {
	fields := n.fieldsOf(reflect.ValueOf(dst).Elem())
	return n.pairs(func(key, value Node) error {
		if field, ok := fields[key.node.Value]; ok {
			return value.decodeField(key.node.Value, field)
		}
		return nil
	})
}

// A field is where the value of a key goes.
type field struct {
	value   reflect.Value
	nonzero bool
}

func (n Node) fieldsOf(structs ...reflect.Value) map[string]field {
	fields := map[string]field{}
	for _, v := range structs {
		for declared, value := range v.Fields() {
			switch name, options, _ := strings.Cut(declared.Tag.Get("yaml"), ","); {
			case !declared.IsExported():
			case name == "-":
				if declared.Type == reflect.TypeFor[Node]() {
					value.Set(reflect.ValueOf(n))
				}
			default:
				fields[cmp.Or(name, strings.ToLower(declared.Name))] = field{value, options == "nonzero"}
			}
		}
	}
	return fields
}

func (n Node) decodeField(key string, f field) error {
	if err := n.decode(key, f.value); err != nil || !f.nonzero {
		return err
	}
	if f.value.Kind() == reflect.Slice && (f.value.Len() == 0 || n.node.Tag == "!!null") {
		return n.Errorf("%s cannot be empty; for its default, leave it out", key)
	}
	if f.value.IsZero() {
		return n.Errorf("%s cannot be 0; for its default, leave it out", key)
	}
	return nil
}

func (n Node) decodeStructs(structs ...reflect.Value) error {
	fields := n.fieldsOf(structs...)
	return n.pairs(func(key, value Node) error {
		field, ok := fields[key.node.Value]
		if !ok {
			return key.Errorf("unknown key %s; the keys here are %s", quote(key.node.Value), strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		return value.decodeField(key.node.Value, field)
	})
}

func (n Node) pairs(visit func(key, value Node) error) error {
	if n.node.Tag == "!!null" {
		return nil
	}
	if n.node.Kind != yaml.MappingNode {
		return n.Errorf("expected keys and values, found %s", n.describe())
	}
	for pair := range slices.Chunk(n.node.Content, 2) {
		if err := visit(n.at(pair[0]), n.at(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) decode(key string, v reflect.Value) error {
	switch {
	case v.Type() == reflect.TypeFor[Node]():
		v.Set(reflect.ValueOf(n))
	case n.node.Tag == "!!null" && v.Kind() == reflect.Pointer && v.Type().Elem().Kind() == reflect.Struct:
		v.Set(reflect.New(v.Type().Elem())) // a bare `tls:` asks for TLS
		return n.decodeStructs(v.Elem())
	case v.Type() == reflect.TypeFor[Secret]():
		s, err := n.secret(key) // even if null: `token:` must not leave a server open
		v.Set(reflect.ValueOf(s))
		return err
	case n.node.Tag == "!!null" && isScalar(v.Type()):
		return n.Errorf("%s has no value; give it one, or leave it out", key)
	case n.node.Tag == "!!null":
	case v.Kind() == reflect.Interface:
		plain, err := n.plain()
		if err == nil {
			err = plain.Decode(v.Addr().Interface())
		}
		if err != nil {
			return n.Errorf("%w", err)
		}
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := duration.Parse(n.node.Value)
		if err != nil {
			return n.Errorf("%s: %w", key, err)
		}
		v.SetInt(int64(d))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return n.decode(key, v.Elem())
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		return n.decodeStructs(v)
	case v.Kind() == reflect.Slice:
		items := n.node.Content
		if n.node.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n.node} // `actions: like` can only mean [like]
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			if n.at(item).node.Tag == "!!null" && v.Type().Elem().Kind() != reflect.Interface {
				return n.at(item).Errorf("%s has an empty entry; to mean the text null, put it in quotes", key)
			}
			if err := n.at(item).decode(key, v.Index(i)); err != nil {
				return err
			}
		}
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		v.Set(reflect.MakeMap(v.Type()))
		return n.pairs(func(key, value Node) error {
			element := reflect.New(v.Type().Elem()).Elem()
			err := value.decode(key.node.Value, element)
			v.SetMapIndex(reflect.ValueOf(key.node.Value).Convert(v.Type().Key()), element)
			return err
		})
	case v.Kind() == reflect.String && variable.MatchString(n.node.Value):
		text, err := n.expand()
		v.SetString(text)
		return err
	case (v.CanInt() || v.CanUint()) && n.node.Tag == "!!float", n.node.Decode(v.Addr().Interface()) != nil, v.CanFloat() && math.IsNaN(v.Float()):
		return n.Errorf("%s: expected %s, found %s", key, expected(v), n.describe())
	}
	return nil
}

// isScalar reports whether a field of the type holds one value. A section or a list may
// be left blank, as when all its lines are comments.
func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return isScalar(t.Elem())
	case reflect.Struct, reflect.Slice, reflect.Map, reflect.Interface:
		return false
	default:
		return true
	}
}

// plain returns a copy of a node that is to be decoded with no type to go by. As
// elsewhere, its text has variables expanded, and a date stays as it was written.
func (n Node) plain() (*yaml.Node, error) {
	out := *n.node
	out.Content = make([]*yaml.Node, len(n.node.Content))
	var err error
	for i, child := range n.node.Content {
		if out.Content[i], err = n.at(child).plain(); err != nil {
			return nil, err
		}
	}
	if out.Tag == "!!str" || out.Tag == "!!timestamp" {
		out.Tag = "!!str"
		out.Value, err = n.expand()
	}
	return &out, err
}

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// expand replaces each ${NAME} from the environment. That happens after parsing,
// so a value stays text whatever it holds.
func (n Node) expand() (text string, err error) {
	text = variable.ReplaceAllStringFunc(n.node.Value, func(ref string) string {
		name := ref[2 : len(ref)-1]
		value, set := os.LookupEnv(name)
		if !set {
			err = n.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return text, err
}

func expected(v reflect.Value) string {
	switch {
	case v.CanUint():
		return "a whole number that is not negative"
	case v.CanInt():
		return "a whole number"
	case v.CanFloat():
		return "a number"
	case v.Kind() == reflect.Bool:
		return "true or false"
	}
	return "text"
}

func (n Node) describe() string {
	switch n.node.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "keys and values"
	}
	return quote(n.node.Value)
}
