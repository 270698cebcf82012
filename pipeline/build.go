package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// DefaultTimeout bounds a request whose context sets no earlier deadline.
const DefaultTimeout = 5 * time.Second

const maxSources = 64 // one bit each in a candidate's mask

// A Config holds a pipeline's settings. The zero Config is the default.
type Config struct {
	// Clock tells stages the time; the default is [time.Now]. Deadlines
	// always run on real time.
	Clock func() time.Time
	// Timeout bounds each request; the default is [DefaultTimeout].
	Timeout time.Duration
	// Params replaces the defaults of parameters.
	Params Params
	// Fields names the columns that each item is returned with, in [Item.Fields]. Some
	// stage must write each of them.
	Fields []string
	// Catalogue keeps deleted items out of the feed, whatever its stages. Those of package
	// stages that read features bring their own.
	Catalogue Catalogue
	// Pages keeps pages for retries, in a pipeline that has no [Recorder] to do so. With
	// neither, a retry is answered afresh.
	Pages PageStore
}

// A Pipeline answers feed requests. It is safe for concurrent use.
type Pipeline struct {
	name     string
	clock    func() time.Time
	timeout  time.Duration
	params   map[string]*ownedParam
	settings Params

	steps   []*step
	early   []*step   // loaders, excluders and sources
	sources []*step   // in the order of their bits
	waves   [][]*step // what acts on the batch; the steps of a wave overlap
	naming  *step
	lookups []*step // one for each optional source; see lookupStep
	effects []*step
	slots   map[string]*slot
	fields  []*slot

	catalogues       []Catalogue
	followsSharedSet bool      // some stage does
	recorder         *step     // nil if there is none
	pages            PageStore // nil if there is none

	runs sync.Pool
}

// A step is a stage in its place.
type step struct {
	wrapped
	pipeline *Pipeline
	index    int
	name     string
	kind     Kind
	uses     []use
	useOf    map[key]int
	after    []*step         // the loaders and excluders whose values it reads
	bit      uint64          // of a source
	scores   *slot           // of a source
	source   *step           // of a lookup
	licences []repeatLicence // of a source
	renamed  []*ownedParam   // its parameters whose declared names were taken

	params      []*ownedParam // all that it reads
	isFixed     bool          // it is mandatory
	readsScores bool
	setsOrder   bool
	scoreIsTime bool

	enabledParam, timeoutParam string
}

// A slot is where a request keeps what a key names.
type slot struct {
	key
	index  int
	writer *step       // the latest so far, while building
	value  valueTraits // of a Value
}

type use struct {
	*slot
	reads, writes bool
}

func (s *step) mustFind(k key) int {
	i, ok := s.useOf[k]
	if !ok {
		panic(fmt.Sprintf("%s %q is not in the stage's Reads or Writes", k.typ, k.name))
	}
	return i
}

// A BuildError is a stage that cannot stand where it was written.
type BuildError struct {
	Index int // in the list of stages, from 0
	Stage string
	Err   error
}

// Error implements error.
func (e *BuildError) Error() string { return fmt.Sprintf("stage %s: %v", e.Stage, e.Err) }

// Unwrap returns the cause.
func (e *BuildError) Unwrap() error { return e.Err }

// New builds a pipeline with the default [Config].
func New(name string, stages ...Stage) (*Pipeline, error) { return Config{}.New(name, stages...) }

// New builds a pipeline. It refuses a stage that reads what no earlier stage
// writes, a source written after the batch is first used, anything but an
// effect after an effect, and a scorer that would undo a selector's order.
func (c Config) New(name string, stages ...Stage) (*Pipeline, error) {
	p := &Pipeline{
		name:    name,
		clock:   c.Clock,
		timeout: cmp.Or(c.Timeout, DefaultTimeout),
		params:  map[string]*ownedParam{},
		slots:   map[string]*slot{},
	}
	if p.clock == nil {
		p.clock = time.Now
	}
	if err := p.build(stages, c); err != nil {
		return nil, fmt.Errorf("pipeline %s: %w", name, err)
	}
	return p, nil
}

// Name returns the pipeline's name.
func (p *Pipeline) Name() string { return p.name }

// Now reads the pipeline's clock.
func (p *Pipeline) Now() time.Time { return p.clock() }

// A StageInfo describes a stage as it stands in a pipeline.
type StageInfo struct {
	Name     string
	Kind     Kind
	Optional bool
	// ScoreIsTime is that of its [Spec].
	ScoreIsTime bool
}

// Stages describes the stages, in the order written.
func (p *Pipeline) Stages() []StageInfo {
	var all []StageInfo
	for _, s := range p.steps {
		if s != p.naming && s.source == nil {
			all = append(all, StageInfo{s.name, s.kind, s.optional, s.scoreIsTime})
		}
	}
	return all
}

func (p *Pipeline) build(stages []Stage, c Config) error {
	if p.timeout < 0 {
		return errors.New("the timeout is negative")
	}
	for i, stage := range stages {
		s := &step{wrapped: wrap(stage), pipeline: p, index: i, name: fmt.Sprint(i + 1), useOf: map[key]int{}}
		if err := p.add(s); err != nil {
			return &BuildError{i, s.name, err}
		}
	}
	if len(p.sources) == 0 {
		return errors.New("there is no source")
	}
	if err := p.checkOrderHolds(); err != nil {
		return err
	}
	for _, s := range p.sources {
		if s.optional {
			lookup := lookupStep(s, len(p.steps))
			p.steps, p.lookups = append(p.steps, lookup), append(p.lookups, lookup)
		}
	}
	p.naming = &step{wrapped: wrap(EffectFunc(Spec{}, nameItems)), pipeline: p, index: len(p.steps), name: "item_names", kind: KindEffect}
	p.steps = append(p.steps, p.naming)
	p.findPageStore(c.Pages)
	if err := p.findFields(c.Fields); err != nil {
		return err
	}
	p.obey(c.Catalogue)
	if err := p.settle(c.Params); err != nil {
		return err
	}
	p.fixMandatoryParams()
	return nil
}

func (p *Pipeline) add(s *step) error {
	if s.Stage == nil {
		return errors.New("it is nil")
	}
	spec := s.specWithConditions()
	name := cmp.Or(s.rename, spec.Name)
	if name == "" {
		return errors.New("it has no name")
	}
	s.name = name
	for n := 2; slices.ContainsFunc(p.steps, func(o *step) bool { return o.name == s.name }); n++ {
		s.name = fmt.Sprintf("%s_%d", name, n)
	}
	if spec.Err != nil {
		return spec.Err
	}
	if s.timeout < 0 {
		return errors.New("its timeout is negative")
	}
	kinds := kindsOf(s.Stage)
	if len(kinds) != 1 {
		return fmt.Errorf("a %T must be of exactly one kind, and is of %v", s.Stage, kinds)
	}
	s.kind = kinds[0]
	s.enabledParam, s.timeoutParam = s.name+".enabled", s.name+".timeout"
	if err := p.declareParams(s, spec); err != nil {
		return err
	}
	if spec.ReadsScores && !slices.ContainsFunc(p.steps, func(o *step) bool { return o.kind == KindScorer }) {
		return errors.New("it uses the score so far, but no scorer comes before it")
	}
	s.setsOrder, s.readsScores, s.isFixed = spec.SetsOrder, spec.ReadsScores, s.isMandatory(spec)
	s.scoreIsTime = spec.ScoreIsTime
	p.obey(spec.Catalogue)
	if slices.Contains(spec.Reads, nil) || slices.Contains(spec.Writes, nil) {
		return errors.New("one of its Reads or Writes is nil")
	}
	for _, k := range spec.Reads {
		if err := p.read(s, key{k.Name(), k.Type()}, traitsOf(k)); err != nil {
			return err
		}
	}
	for _, k := range spec.Writes {
		if err := p.write(s, key{k.Name(), k.Type()}, traitsOf(k)); err != nil {
			return err
		}
	}
	if spec.LimitsRepeatsOf != "" {
		if err := p.licenseRepeats(s, spec.LimitsRepeatsOf); err != nil {
			return err
		}
	}
	p.followsSharedSet = p.followsSharedSet || spec.FollowsSharedSet
	p.steps = append(p.steps, s)
	return p.place(s)
}

func (p *Pipeline) read(s *step, k key, value valueTraits) error {
	sl, ok := p.slots[k.name]
	switch {
	case !ok:
		return fmt.Errorf("it reads %q, which no earlier stage writes; they write %s", k.name, listOf(maps.Keys(p.slots)))
	case sl.typ != k.typ:
		return fmt.Errorf("it reads %q as %s, but stage %s writes it as %s", k.name, k.typ, sl.writer.name, sl.typ)
	case value.goType != nil && value.goType != sl.value.goType:
		return fmt.Errorf("it reads %q as %v, but stage %s writes it as %v", k.name, value.goType, sl.writer.name, sl.value.goType)
	case value.resource != nil && !identical(reflect.ValueOf(value.resource), reflect.ValueOf(sl.value.resource)):
		return fmt.Errorf("it reads %q from stage %s, which was given a different %T; give both stages the same one", k.name, sl.writer.name, value.resource)
	case k.typ == typeValue:
		s.after = append(s.after, sl.writer)
	case s.kind.early():
		return fmt.Errorf("it reads the column %q, but a %s runs before there are candidates", k.name, s.kind)
	}
	s.use(sl).reads = true
	return nil
}

func (p *Pipeline) write(s *step, k key, value valueTraits) error {
	allowed := !s.kind.early() && s.kind != KindEffect
	if k.typ == typeValue {
		allowed = s.kind == KindLoader || s.kind == KindExcluder
	}
	if !allowed || k.typ == 0 {
		return fmt.Errorf("a %s cannot write the %s %q", s.kind, k.typ, k.name)
	}
	sl, err := p.claim(s, k)
	if err != nil {
		return err
	}
	sl.value = value
	s.use(sl).writes = true
	return nil
}

// claim makes s the writer of k. A column may be rewritten; a value may not,
// since loaders keep no order among themselves.
func (p *Pipeline) claim(s *step, k key) (*slot, error) {
	sl, ok := p.slots[k.name]
	if !ok {
		sl = &slot{key: k, index: len(p.slots)}
		p.slots[k.name] = sl
	} else if sl.typ != k.typ || k.typ == typeValue {
		return nil, fmt.Errorf("it writes %q as %s, which stage %s already writes as %s", k.name, k.typ, sl.writer.name, sl.typ)
	}
	sl.writer = s
	return sl, nil
}

func (s *step) use(sl *slot) *use {
	if _, ok := s.useOf[sl.key]; !ok {
		s.useOf[sl.key] = len(s.uses)
		s.uses = append(s.uses, use{slot: sl})
	}
	return &s.uses[s.useOf[sl.key]]
}

// place decides when s runs.
func (p *Pipeline) place(s *step) (err error) {
	last := len(p.waves) - 1
	switch {
	case s.kind == KindEffect:
		p.effects = append(p.effects, s)
	case len(p.effects) > 0:
		return fmt.Errorf("it follows the effect %s; effects come last", p.effects[0].name)
	case s.kind == KindSource:
		if last >= 0 {
			return fmt.Errorf("its candidates would escape the earlier stage %s; sources come first", p.waves[0][0].name)
		}
		if len(p.sources) == maxSources {
			return fmt.Errorf("a pipeline has at most %d sources", maxSources)
		}
		s.bit = 1 << len(p.sources)
		s.scores, err = p.claim(s, SourceScore(s.name).key)
		p.sources, p.early = append(p.sources, s), append(p.early, s)
	case s.kind.early():
		p.early = append(p.early, s)
	case last >= 0 && !slices.ContainsFunc(p.waves[last], s.follows):
		p.waves[last] = append(p.waves[last], s)
	default:
		p.waves = append(p.waves, []*step{s})
	}
	return err
}

// follows reports whether s must wait for the earlier step.
func (s *step) follows(earlier *step) bool {
	return s.kind != KindHydrator || earlier.kind != KindHydrator || s.readsFrom(earlier)
}

// readsFrom reports whether s reads something that the earlier step writes.
func (s *step) readsFrom(earlier *step) bool {
	return slices.ContainsFunc(earlier.uses, func(u use) bool {
		i, ok := s.useOf[u.key]
		return ok && u.writes && s.uses[i].reads
	})
}

// checkOrderHolds refuses a selector whose order the next scorer would replace before
// anything has depended on it.
func (p *Pipeline) checkOrderHolds() error {
	for i, s := range p.steps {
		if !s.setsOrder {
			continue
		}
		later := p.steps[i+1:]
		next := slices.IndexFunc(later, func(o *step) bool { return o.kind == KindScorer || o.kind == KindSelector })
		if next >= 0 && later[next].kind == KindScorer && !slices.ContainsFunc(later, func(o *step) bool { return o.readsFrom(s) }) {
			return &BuildError{i, s.name, fmt.Errorf("the scorer %s would undo its order; put it after the last scorer", later[next].name)}
		}
	}
	return nil
}

func listOf(names iter.Seq[string]) string {
	return cmp.Or(strings.Join(slices.Sorted(names), ", "), "none")
}
