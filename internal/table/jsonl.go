package table

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/bytedance/sonic"
	"github.com/bytedance/sonic/ast"
)

func (r *Reader) nextObject() error {
	for {
		line, err := r.lines.next()
		if err != nil {
			return err
		}
		r.line = r.lines.number()
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		// Preorder stops after one value, so the whole line is checked first.
		if line[0] != '{' || !sonic.ValidString(line) {
			return r.Errorf("the line is not one JSON object: %s", whyInvalid(line))
		}
		r.names, r.cells = r.names[:0], r.cells[:0]
		clear(r.index)
		if err := ast.Preorder(line, &flattener{r: r}, &ast.VisitorOptions{OnlyNumber: true}); err != nil {
			return r.Errorf("%w", err)
		}
		if len(r.cells) > 0 {
			return nil
		}
	}
}

// whyInvalid borrows the words of encoding/json, which name the fault in a line.
func whyInvalid(line string) string {
	if err := json.Unmarshal([]byte(line), new(json.RawMessage)); err != nil {
		return err.Error()
	}
	return Quote(line)
}

// A flattener turns an object into cells. Nested keys are joined with dots,
// and the values inside an array make one list. Numbers keep their text.
type flattener struct {
	r      *Reader
	path   []string
	depth  int
	arrays int // how many are open
	list   []string
	size   int // of the names so far, which repeat their parents'
}

func (f *flattener) value(c cell) error {
	if f.arrays > 0 {
		f.list = append(f.list, c.text)
		return nil
	}
	r, name := f.r, strings.TrimSpace(strings.Join(f.path, "."))
	key := Key(name)
	if _, dup := r.index[key]; dup {
		return fmt.Errorf("more than one key is called %s; rename or remove one", Quote(name))
	}
	if len(r.cells) == MaxColumns {
		return errManyColumns
	}
	if f.size += len(name); f.size > maxRowBytes {
		return errLongRow
	}
	r.index[key] = len(r.cells)
	r.names, r.cells = append(r.names, name), append(r.cells, c)
	return nil
}

func (f *flattener) descend() error {
	if f.depth++; f.depth > maxDepth {
		return fmt.Errorf("the JSON is nested over the limit of %d levels", maxDepth)
	}
	return nil
}

func (f *flattener) OnNull() error       { return f.value(cell{}) }
func (f *flattener) OnBool(v bool) error { return f.value(cell{text: strconv.FormatBool(v)}) }

func (f *flattener) OnString(v string) error { return f.value(cell{text: v, kind: quoted}) }

func (f *flattener) OnInt64(_ int64, n json.Number) error { return f.value(cell{text: string(n)}) }

func (f *flattener) OnFloat64(_ float64, n json.Number) error { return f.value(cell{text: string(n)}) }

func (f *flattener) OnObjectBegin(int) error {
	f.path = append(f.path, "")
	return f.descend()
}

func (f *flattener) OnObjectKey(key string) error {
	f.path[len(f.path)-1] = key
	return nil
}

func (f *flattener) OnObjectEnd() error {
	f.depth--
	f.path = f.path[:len(f.path)-1]
	return nil
}

func (f *flattener) OnArrayBegin(int) error {
	f.arrays++
	return f.descend()
}

func (f *flattener) OnArrayEnd() error {
	f.depth--
	if f.arrays--; f.arrays > 0 {
		return nil
	}
	list := listCell(f.list)
	f.list = f.list[:0]
	return f.value(list)
}
