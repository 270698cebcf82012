package files

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

// requestAttributes holds the columns of events that stand for attributes of a request.
type requestAttributes struct {
	names  []string
	fields []*field
	values map[userInstant][]string // in the order of names
}

type userInstant struct {
	user string
	at   time.Time // in UTC, so that equal instants are equal keys
}

func newRequestAttributes(columns []string) (*requestAttributes, error) {
	if len(columns) > pipeline.MaxAttributes {
		return nil, fmt.Errorf("a request has at most %d attributes", pipeline.MaxAttributes)
	}
	r := &requestAttributes{values: map[userInstant][]string{}}
	for _, entry := range columns {
		name, column, renamed := strings.Cut(entry, "=")
		if !renamed {
			column = name
		}
		name, column = strings.TrimSpace(name), strings.TrimSpace(column)
		if name == "" || column == "" || slices.Contains(r.names, name) {
			return nil, fmt.Errorf("attributes: %q is not a new NAME or NAME=COLUMN, such as device=deviceType", entry)
		}
		f := newField(name, column, false)
		f.flag = "--attributes"
		r.names, r.fields = append(r.names, name), append(r.fields, f)
	}
	return r, nil
}

// read keeps the cells of the current row, which is that of e.
func (r *requestAttributes) read(e ingest.Event) error {
	if len(r.fields) == 0 {
		return nil
	}
	values := make([]string, len(r.fields))
	for i, f := range r.fields {
		if !f.seen || f.Missing() {
			continue
		}
		if values[i] = f.keep(f.Text()); len(values[i]) > pipeline.MaxIDLength {
			return f.Errorf("an attribute of a request has at most %d bytes", pipeline.MaxIDLength)
		}
	}
	// A user's events of one instant may disagree. The choice must not depend on the order of rows.
	key := userInstant{e.User, e.Time.UTC()}
	if slices.Compare(values, r.values[key]) > 0 {
		r.values[key] = values
	}
	return nil
}

// RequestAttributes returns the cells that [Inputs.Attributes] named, from the user's event at an
// instant. It leaves out those that are missing.
func (d *Dataset) RequestAttributes(user string, at time.Time) map[string]string {
	if d.requests == nil || len(d.requests.names) == 0 {
		return nil
	}
	attributes := map[string]string{}
	for i, value := range d.requests.values[userInstant{user, at.UTC()}] {
		if value != "" {
			attributes[d.requests.names[i]] = value
		}
	}
	return attributes
}
