package tune

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow/internal/duration"
)

// headerStart begins the comment at the top of a tuned config.
const headerStart = "# Written by winnow tune."

// A document is a config as YAML nodes, which can be changed without losing its comments.
type document struct {
	file *yaml.Node
	root *yaml.Node // the mapping at the top
}

func parseDocument(text []byte) (*document, error) {
	var file yaml.Node
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	if len(file.Content) == 0 || file.Content[0].Kind != yaml.MappingNode {
		file = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	own := withoutAliases(&file)
	return &document{own, own.Content[0]}, nil
}

// withoutAliases returns a copy of node in which each alias is written out, so that a change in
// one place changes no other.
func withoutAliases(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	own := *node
	own.Anchor, own.Content = "", nil
	for _, child := range node.Content {
		own.Content = append(own.Content, withoutAliases(child))
	}
	return &own
}

func (d *document) text() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(d.file), encoder.Close())
	return text.Bytes(), err
}

// setHeader puts a comment at the top, in place of the one that an earlier run wrote.
func (d *document) setHeader(lines string) {
	paragraphs := slices.DeleteFunc(strings.Split(d.file.HeadComment, "\n\n"), func(paragraph string) bool {
		return paragraph == "" || strings.HasPrefix(paragraph, headerStart)
	})
	header := headerStart + "\n# " + strings.ReplaceAll(lines, "\n", "\n# ")
	d.file.HeadComment = strings.Join(append([]string{header}, paragraphs...), "\n\n")
}

// get follows keys down from a mapping. It returns an empty node where there is none.
func get(node *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 {
		return node
	}
	if i := indexOf(node, keys[0]); i >= 0 {
		return get(node.Content[i], keys[1:]...)
	}
	return &yaml.Node{}
}

// indexOf returns where a mapping has the value of key, or -1.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

func has(mapping *yaml.Node, key string) bool { return indexOf(mapping, key) >= 0 }

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	if i := indexOf(mapping, key); i >= 0 {
		mapping.Content[i] = value
	} else {
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	}
}

// section returns the mapping under key, for the caller to change. It makes one if there is none.
func section(mapping *yaml.Node, key string) *yaml.Node {
	if get(mapping, key).Kind != yaml.MappingNode {
		set(mapping, key, &yaml.Node{Kind: yaml.MappingNode})
	}
	own := get(mapping, key)
	mapping.Style, own.Style = 0, 0 // A line for each key leaves room for comments.
	return own
}

// format writes a value as a config does.
func format(value any) string {
	if d, ok := value.(time.Duration); ok {
		return duration.Format(d)
	}
	return fmt.Sprint(value)
}

func scalar(value any) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: format(value)} }

// mentions reports whether any text under node contains name.
func mentions(node *yaml.Node, name string) bool {
	return strings.Contains(node.Value, name) || slices.ContainsFunc(node.Content, func(n *yaml.Node) bool { return mentions(n, name) })
}

// kindOf returns the kind of a stage, which may be written bare.
func kindOf(stage *yaml.Node) string { return cmp.Or(get(stage, "stage").Value, stage.Value) }

// isTopLevel reports whether the feed is the one that the top of the config describes.
func (t *tuner) isTopLevel() bool {
	return !has(get(t.doc.root, "feeds"), t.feed.Name()) && t.feed.Name() == cmp.Or(get(t.doc.root, "name").Value, "default")
}

// stages returns the feed's stages, or none if they are built in or written in Go.
func (t *tuner) stages() []*yaml.Node {
	if t.isTopLevel() {
		return get(t.doc.root, "pipeline").Content
	}
	return get(t.doc.root, "feeds", t.feed.Name(), "pipeline").Content
}

// setParam writes a parameter of the feed, with a comment that says what it was.
func (t *tuner) setParam(name string, value any) {
	was, feed := format(t.feed.Setting(name)), t.doc.root
	if was == format(value) {
		return
	}
	// A config with one feed may have that feed's settings at the top.
	if !t.isTopLevel() && !has(feed, "params") && !has(feed, "fields") {
		feed = section(section(feed, "feeds"), t.feed.Name())
	}
	node := scalar(value)
	node.LineComment = "# was " + was
	set(section(feed, "params"), name, node)
	t.changes = append(t.changes, fmt.Sprintf("%s: %s, was %s", name, node.Value, was))
}
