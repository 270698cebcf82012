package exposure

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/bytedance/sonic"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// Version is the format of the records that this package writes.
const Version = 1

// A Record is one page that was delivered, and is one line of JSON.
type Record struct {
	Version    int               `json:"v"`
	RequestID  string            `json:"request_id"`
	Time       time.Time         `json:"time"`
	Feed       string            `json:"feed,omitempty"`
	User       string            `json:"user"`
	Seeds      []string          `json:"seeds,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Arms       []Arm             `json:"arms,omitempty"`
	// Goals holds, by name, those of the experiments in Arms that have any.
	Goals map[string]experiment.Goals `json:"goals,omitempty"`
	// Revisions holds theirs too, if they come from a file; see [experiment.RevisionsFrom].
	Revisions map[string]string `json:"revisions,omitempty"`
	Degraded  []string          `json:"degraded,omitempty"`
	LatencyMS float64           `json:"latency_ms"`
	RowsRead  int               `json:"rows_read"`
	// Failed marks a request that got an error instead of a page.
	Failed bool `json:"failed,omitempty"`
	// Retried marks a page that an earlier attempt at the request made, and so has no features.
	// That attempt may have failed after it stored the page, and then only this record has the items.
	Retried bool   `json:"retried,omitempty"`
	Items   []Item `json:"items"`
}

// An Arm is a [pipeline.Arm].
type Arm struct {
	Experiment string  `json:"experiment"`
	Name       string  `json:"name"`
	Weight     float64 `json:"weight,omitempty"`
	Control    bool    `json:"control,omitempty"`
	Forced     bool    `json:"forced,omitempty"`
}

// An Item is an entry of the page.
type Item struct {
	ID string `json:"id"`
	// Position counts from 1.
	Position int `json:"position"`
	// Score is nil if it was not a finite number.
	Score   *float64 `json:"score"`
	Sources []string `json:"sources"`
	// Features holds each column by name, and nil where it was missing or not finite.
	// A list is its elements as text, and a vector its numbers.
	Features map[string]any `json:"features"`
}

// NewRecord describes the page, made with [pipeline.DetailColumns], that answered
// req. A nil page is a failure.
func NewRecord(req pipeline.Request, page *pipeline.Page, latency time.Duration) *Record {
	r := &Record{
		Version: Version, RequestID: req.ID, Time: req.Now.UTC(), Feed: req.Feed, User: req.User, Seeds: req.Seeds, Attributes: req.Attributes,
		LatencyMS: float64(latency.Microseconds()) / 1000, Failed: page == nil, Items: []Item{},
	}
	arms := req.Arms
	if page != nil && page.Retried {
		r.Retried, arms = true, page.Arms // The experiments may have changed since it was made.
	}
	for _, arm := range arms {
		r.Arms = append(r.Arms, Arm(arm))
	}
	if page == nil {
		return r
	}
	r.RequestID, r.Feed, r.Degraded, r.RowsRead = page.RequestID, page.Feed, page.Degraded, page.RowsRead
	for row, item := range page.Items {
		out := Item{ID: item.ID, Position: row + 1, Sources: item.Sources, Features: make(map[string]any, len(page.Columns))}
		if finite(item.Score) {
			out.Score = &item.Score
		}
		for i := range page.Columns {
			out.Features[page.Columns[i].Name] = page.Columns[i].Value(row)
		}
		r.Items = append(r.Items, out)
	}
	return r
}

// ofArms returns those entries of a map by experiment that belong to the arms, or nil.
func ofArms[T any](all map[string]T, arms []Arm) (own map[string]T) {
	for _, arm := range arms {
		if value, ok := all[arm.Experiment]; ok {
			if own == nil {
				own = map[string]T{}
			}
			own[arm.Experiment] = value
		}
	}
	return own
}

var (
	errNoRecord = errors.New("this is not an exposure record")
	errCutShort = fmt.Errorf("%w: the line is cut short", errNoRecord)
)

// ParseRecord decodes one line of the log.
func ParseRecord(line []byte) (*Record, error) {
	r := &Record{}
	switch err := codec.Unmarshal(line, r); {
	case err != nil:
		return nil, whyUnreadable(line)
	case r.Version == 0 || r.User == "" || r.Time.IsZero():
		return nil, fmt.Errorf("%w: it lacks v, user or time", errNoRecord)
	case r.Version != Version:
		return nil, fmt.Errorf("the record's format version is %d, and this program reads %d", r.Version, Version)
	}
	return r, nil
}

// whyUnreadable asks the standard decoder, whose errors name the field and do not quote the line.
func whyUnreadable(line []byte) error {
	switch err := json.NewDecoder(bytes.NewReader(line)).Decode(&Record{}); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case err != nil:
		return fmt.Errorf("%w: %w", errNoRecord, err)
	}
	return fmt.Errorf("%w: a line must hold one JSON object in UTF-8, and end in a line feed", errNoRecord)
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

var codec = sonic.Config{CopyString: true, ValidateString: true}.Froze()
