package yamlfile

import "reflect"

// Section returns the value of key in a mapping. Unlike [Node.Key], it returns a node
// that does not exist if there is none.
func (n Node) Section(key string) Node {
	if !n.Has(key) {
		return Node{}
	}
	return n.Key(key)
}

// Keys returns the keys of a mapping, in the order of the file.
func (n Node) Keys() []string {
	var keys []string
	for i := 0; n.Exists() && i < len(n.node.Content); i += 2 {
		keys = append(keys, n.node.Content[i].Value)
	}
	return keys
}

// Equal reports whether two nodes say the same, whatever their comments, their layout
// and the order of their keys.
func (n Node) Equal(other Node) bool {
	if !n.Exists() || !other.Exists() {
		return n.Exists() == other.Exists()
	}
	var a, b any
	return n.node.Decode(&a) == nil && other.node.Decode(&b) == nil && reflect.DeepEqual(a, b)
}
