package replay

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/tile"
)

// maxGrade is the highest label that LightGBM's rankers take by default.
const maxGrade = 30

// A Goal says which events make their item relevant, and how relevant. The zero Goal gives
// every event the grade 1.
type Goal struct {
	// MinValue takes only events that have a value of at least this.
	MinValue *float64
	// Labels, if there are any, takes only the events that match one. An item gets the
	// highest grade that any of its events earned.
	Labels []Label
}

// A Label gives a grade to some events.
type Label struct {
	// Action is the action of those events, in any letter case.
	Action string
	// MinValue, if set, takes only events that have a value of at least this.
	MinValue *float64
	// Grade is the item's gain in NDCG, and its label in training rows. It is from 1 to 30.
	Grade int
}

// ParseLabels reads a list such as "click,like=2,rate:4.5=3". Each entry is an action, then
// perhaps a colon and a least value, then perhaps a grade, which is otherwise 1.
func ParseLabels(text string) ([]Label, error) {
	var labels []Label
	for entry := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		label := Label{Grade: 1}
		action, grade, graded := strings.Cut(entry, "=")
		if graded {
			label.Grade, _ = strconv.Atoi(strings.TrimSpace(grade)) // A failure gives a grade that is refused below.
		}
		// A colon that no number follows is part of the action's name.
		if colon := strings.LastIndex(action, ":"); colon >= 0 {
			if least, err := strconv.ParseFloat(strings.TrimSpace(action[colon+1:]), 64); err == nil {
				action, label.MinValue = action[:colon], &least
			}
		}
		label.Action = strings.TrimSpace(action)
		if !label.valid() || strings.ContainsAny(action, "<>") {
			return nil, fmt.Errorf("the label %q is not ACTION, ACTION=GRADE or ACTION:MIN_VALUE=GRADE, with a whole grade from 1 to %d", entry, maxGrade)
		}
		labels = append(labels, label)
	}
	return labels, nil
}

func (l Label) valid() bool {
	return l.Action != "" && 1 <= l.Grade && l.Grade <= maxGrade && (l.MinValue == nil || !math.IsNaN(*l.MinValue))
}

func (g Goal) validate() error {
	for _, label := range g.Labels {
		if !label.valid() {
			return fmt.Errorf("the label of the action %q needs an action, and a grade from 1 to %d", label.Action, maxGrade)
		}
	}
	return nil
}

// grade returns 0 for an event that does not meet the goal.
func (g Goal) grade(e ingest.Event) int {
	if !reaches(e, g.MinValue) {
		return 0
	}
	if len(g.Labels) == 0 {
		return 1
	}
	grade := 0
	for _, label := range g.Labels {
		if label.matches(e) {
			grade = max(grade, label.Grade)
		}
	}
	return grade
}

func (l Label) matches(e ingest.Event) bool {
	return reaches(e, l.MinValue) && tile.FoldAction(l.Action) == tile.FoldAction(e.Action)
}

func reaches(e ingest.Event, least *float64) bool {
	return least == nil || e.HasValue && e.Value >= *least
}

// describe reads on from "an event".
func (g Goal) describe() string {
	if len(g.Labels) == 0 && g.MinValue != nil {
		return fmt.Sprintf("with a value of at least %v: see --min-value, and value in --columns", *g.MinValue)
	}
	return "that earns a label: see --labels and --min-value, and action and value in --columns"
}
