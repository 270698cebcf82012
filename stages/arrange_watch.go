package stages

import (
	"slices"

	"github.com/winnowfeed/winnow/pipeline"
)

// A ruleWatch finds out which rules of an [Arrange] moved the followed item. It only observes
// what rules do to the layout, so a user's own rule needs no code for it.
type ruleWatch struct {
	page    *Layout
	row     int // of the followed item
	effects []ruleEffect
	chooser *ruleEffect // of the last rule that changed the choice for the next slot, or nil
}

// A ruleEffect is what one rule has done to the followed item. Slots count from 1.
type ruleEffect struct {
	name      string
	shift     int   // places down, from sorting or dropping rows
	removed   bool  // the rule has dropped it, or is withholding it
	removedAt int   // its index in the layout's rows until then
	keptFrom  []int // the slots that went to worse candidates
	gave      int   // the slot that it got ahead of better candidates, or 0
	aheadOf   int   // how many those were
}

// watchRules returns a watch, and the rules to use in place of the given ones.
func watchRules(page *Layout, row int, rules []Rule) (*ruleWatch, []Rule) {
	w := &ruleWatch{page: page, row: row, effects: make([]ruleEffect, len(rules))}
	watched := slices.Clone(rules)
	for i, rule := range rules {
		w.effects[i].name = rule.spec.Name
		watched[i].begin = func(*Layout) RuleState { return w.begin(rule, &w.effects[i]) }
	}
	return w, watched
}

// begin begins a rule, and wraps those of its functions that can move a row.
func (w *ruleWatch) begin(rule Rule, effect *ruleEffect) (state RuleState) {
	explored := w.page.explore != nil
	w.during(effect, func() { state = rule.begin(w.page) })
	if !explored {
		w.page.explore = w.choosing(effect, w.page.explore)
	}
	state.Choose = w.choosing(effect, state.Choose)
	if start := state.Start; start != nil {
		state.Start = func() { w.during(effect, start) }
	}
	if placed := state.Placed; placed != nil {
		state.Placed = func(row int) { w.during(effect, func() { placed(row) }) }
	}
	return state
}

// during credits a rule with what becomes of the followed item while act runs.
func (w *ruleWatch) during(effect *ruleEffect, act func()) {
	before := slices.Index(w.page.rows, w.row)
	act()
	switch after := slices.Index(w.page.rows, w.row); {
	case before >= 0 && after >= 0:
		effect.shift += after - before
	case before >= 0:
		effect.removed, effect.removedAt = true, before
	case after >= 0 && effect.removed:
		effect.removed, effect.shift = false, effect.shift+after-effect.removedAt
	}
}

// choosing wraps a function that chooses a row, unless that is nil.
func (w *ruleWatch) choosing(effect *ruleEffect, choose func([]int, int) int) func([]int, int) int {
	if choose == nil {
		return nil
	}
	return func(suitable []int, choice int) int {
		chosen := choose(suitable, choice)
		if chosen != choice {
			w.chooser = effect
		}
		return chosen
	}
}

// picked is told of the row that is about to take the next slot.
func (w *ruleWatch) picked(row int) {
	rest, slot, chooser := w.page.Remaining(), w.page.slot+1, w.chooser
	w.chooser = nil
	switch better := rest[:slices.Index(rest, row)]; {
	case row == w.row && len(better) > 0:
		if chooser == nil {
			chooser = w.preferring(row, better[0])
		}
		if chooser != nil {
			chooser.gave, chooser.aheadOf = slot, len(better)
		}
	case slices.Contains(better, w.row):
		if against := w.preferring(row, w.row); against != nil {
			chooser = against
		}
		if chooser != nil {
			chooser.keptFrom = append(chooser.keptFrom, slot)
		}
	}
}

// preferring returns the effect of the first rule that one row suits and the other does not, or nil.
func (w *ruleWatch) preferring(winner, loser int) *ruleEffect {
	for i, rule := range w.page.rules {
		if rule.Suits != nil && rule.Suits(winner) && !rule.Suits(loser) {
			return &w.effects[i]
		}
	}
	return nil
}

// report notes what each rule did, once the page is full.
func (w *ruleWatch) report(req *pipeline.Request) {
	for _, e := range w.effects {
		switch {
		case e.removed:
			req.Note("The rule %s left no slot for it.", e.name)
		case e.shift > 0:
			req.Note("The rule %s moved it down by %d.", e.name, e.shift)
		case e.shift < 0:
			req.Note("The rule %s moved it up by %d.", e.name, -e.shift)
		}
		switch n := len(e.keptFrom); {
		case n == 1:
			req.Note("The rule %s kept it out of slot %d.", e.name, e.keptFrom[0])
		case n > 1:
			req.Note("The rule %s kept it out of %d slots, from slot %d to slot %d.", e.name, n, e.keptFrom[0], e.keptFrom[n-1])
		}
		if e.gave > 0 {
			req.Note("The rule %s gave it slot %d, ahead of %d that ranked higher.", e.name, e.gave, e.aheadOf)
		}
	}
}
