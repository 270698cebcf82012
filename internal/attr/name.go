package attr

import (
	"maps"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/pipeline"
)

// Key returns the form in which names are compared: trimmed, in lower case, with
// accents composed.
func Key(name string) string { return Text(strings.ToLower(Text(name))) }

// ForModel returns the index of the name that a model's feature stands for, or -1.
// The same spelling comes first, then the same [Key], and then the same but for
// spaces, which LightGBM saves as underscores.
func ForModel(feature string, names []string) int {
	if i := slices.Index(names, feature); i >= 0 {
		return i
	}
	key := Key(feature)
	if i := slices.IndexFunc(names, func(name string) bool { return Key(name) == key }); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(name string) bool { return strings.ReplaceAll(Key(name), " ", "_") == key })
}

// Declared holds the attributes that a schema declares for one entity. It says which
// spellings name one attribute: those with the same [Key], unless the schema declares
// each of them. The zero value declares nothing.
type Declared struct {
	types     map[string]pipeline.Type
	spellings map[string]string // the first that was declared, by key
}

// Add declares an attribute.
func (d *Declared) Add(name string, typ pipeline.Type) {
	if d.types == nil {
		d.types, d.spellings = map[string]pipeline.Type{}, map[string]string{}
	}
	d.types[name] = typ
	if key := Key(name); d.spellings[key] == "" {
		d.spellings[key] = name
	}
}

// Canonical returns the name that all spellings of an attribute share: the declared
// one, or else the key.
func (d Declared) Canonical(name string) string {
	if d.types[name] != 0 {
		return name
	}
	key := Key(name)
	if spelling, ok := d.spellings[key]; ok {
		return spelling
	}
	return key
}

// Type returns the declared type of an attribute in any spelling, or 0.
func (d Declared) Type(name string) pipeline.Type { return d.types[d.Canonical(name)] }

// Merge applies an edit to the values of a row. A value replaces the attribute under
// every spelling, and an empty one removes it.
func (d Declared) Merge(values, edit map[string]string) {
	if len(values) > 0 {
		edited := make(map[string]bool, len(edit))
		for name := range edit {
			edited[d.Canonical(name)] = true
		}
		maps.DeleteFunc(values, func(name, _ string) bool { return edited[d.Canonical(name)] })
	}
	for name, text := range edit {
		values[name] = Text(text)
	}
}

// A Picker finds some attributes in one row after another. It is for one goroutine.
type Picker struct {
	declared Declared
	names    []string
	wanted   map[string][]int // indexes of names, by canonical name
	places   map[string][]int // the same, by each spelling met so far
	texts    [][]byte
	exact    []bool // which texts were under the very name that was asked for
}

// Picker returns a picker of the named attributes.
func (d Declared) Picker(names ...string) *Picker {
	p := &Picker{
		declared: d, names: names, wanted: map[string][]int{}, places: map[string][]int{},
		texts: make([][]byte, len(names)), exact: make([]bool, len(names)),
	}
	for i, name := range names {
		canonical := d.Canonical(name)
		p.wanted[canonical] = append(p.wanted[canonical], i)
	}
	return p
}

// Pick returns the text of each attribute as a part of row, and nil where there is
// none. The result is valid until the next call.
//
// A row from an earlier release can hold several spellings of one attribute. The
// spelling that was asked for then wins, and after it the last, which is the one in
// lower case.
func (p *Picker) Pick(row []byte) ([][]byte, error) {
	clear(p.texts)
	clear(p.exact)
	err := Scan(row, func(name, text []byte) {
		places, met := p.places[string(name)]
		if !met {
			places = p.wanted[p.declared.Canonical(string(name))]
			p.places[string(name)] = places
		}
		for _, i := range places {
			if !p.exact[i] {
				p.texts[i], p.exact[i] = text, p.names[i] == string(name)
			}
		}
	})
	return p.texts, err
}
