package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// A side is a request, and the arms that it is to run in.
type side struct {
	request pipeline.Request
	source  experiment.Source // nil without experiments
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", pipeline.ErrInvalid, fmt.Errorf(format, args...))
}

// parse returns one side, or two if the query asks for a comparison.
func (h *handler) parse(rawQuery string) ([]side, error) {
	query, err := parseQuery(rawQuery,
		[]string{"feed", "user", "item", "limit", "arm", "vs_arm"}, []string{"seeds", "candidates", "attributes", "params", "vs_params"})
	if err != nil {
		return nil, err
	}
	req, err := parseRequest(query)
	if err != nil {
		return nil, err
	}
	req.Feed = h.feed.Name() // Experiments go by it.
	a, err := h.parseSide(req, query.Get("arm"), query["params"])
	if err != nil {
		return nil, err
	}
	if query.Get("vs_arm") == "" && strings.TrimSpace(strings.Join(query["vs_params"], "")) == "" {
		return []side{a}, nil
	}
	b, err := h.parseSide(a.request, cmp.Or(query.Get("vs_arm"), query.Get("arm")), query["vs_params"])
	return []side{a, b}, err
}

// parseQuery reads a query that may have each field of once a single time, and each of lines many times.
func parseQuery(rawQuery string, once, lines []string) (url.Values, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, invalid("the query: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch values := query[name]; {
		case !slices.Contains(once, name) && !slices.Contains(lines, name):
			return nil, invalid("unknown field %.40q; there are %s", name, strings.Join(slices.Concat(once, lines), ", "))
		case slices.Contains(once, name) && len(values) > 1:
			return nil, invalid("%s is given %d times", name, len(values))
		case !utf8.ValidString(strings.Join(values, " ")):
			return nil, invalid("%s is not valid UTF-8", name)
		}
	}
	return query, nil
}

// wholeNumber reads a field that may be left out.
func wholeNumber(query url.Values, name string, byDefault, least, most int) (int, error) {
	text := query.Get(name)
	if text == "" {
		return byDefault, nil
	}
	n, err := strconv.Atoi(withoutStrays(text))
	if err != nil || n < least || n > most {
		return 0, invalid("%s is %.40q, and must be a whole number from %d to %d", name, text, least, most)
	}
	return n, nil
}

func parseRequest(query url.Values) (req pipeline.Request, err error) {
	req = pipeline.Request{User: query.Get("user"), Follow: query.Get("item"), DryRun: true, Detail: pipeline.DetailAll}
	if err := pipeline.CheckID(req.User); err != nil {
		return req, invalid("user %w", err)
	}
	if err := pipeline.CheckID(req.Follow); err != nil && req.Follow != "" {
		return req, invalid("item %w", err)
	}
	if req.Limit, err = wholeNumber(query, "limit", 0, 1, pipeline.MaxLimit); err != nil {
		return req, err
	}
	req.Seeds, req.Candidates = idLines(query["seeds"]), idLines(query["candidates"])
	req.Attributes, err = pairs("attribute", query["attributes"])
	return req, err
}

// parseSide lays overrides over those that req has.
func (h *handler) parseSide(req pipeline.Request, arm string, overrides []string) (side, error) {
	texts, err := pairs("parameter", overrides)
	if err != nil {
		return side{}, err
	}
	params := pipeline.Params{}
	maps.Copy(params, req.Params)
	for name, text := range texts {
		params[name] = parseValue(text, h.feed.Setting(name))
	}
	if err := h.feed.Check(params); err != nil {
		return side{}, invalid("%w", err)
	}
	req.Params = params
	if arm == "" {
		return side{req, h.Experiments}, nil
	}
	set := h.set()
	var known []string
	for _, v := range set.Variants() {
		if known = append(known, armName(v.Arm)); armName(v.Arm) == arm {
			forced, _ := set.Force(req.User, v.Experiment, v.Name)
			return side{req, forced}, nil
		}
	}
	return side{}, invalid("unknown arm %.80q; there are %s", arm, cmp.Or(strings.Join(known, ", "), "none"))
}

// set returns the experiments whose arms can be forced.
func (h *handler) set() *experiment.Set {
	switch source := h.Experiments.(type) {
	case *experiment.Set:
		return source.For(h.feed.Name())
	case *experiment.Live:
		return source.Current().For(h.feed.Name())
	}
	return &experiment.Set{}
}

func armName(arm pipeline.Arm) string { return arm.Experiment + "/" + arm.Name }

// idLines reads an id from each line that is not blank. Commas do not separate ids, since
// an id may hold one.
func idLines(texts []string) (ids []string) {
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		if id := strings.TrimSpace(line); id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// pairs reads lines of name=value.
func pairs(what string, texts []string) (map[string]string, error) {
	all := map[string]string{}
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		name, value, ok := strings.Cut(line, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return nil, invalid("the %s %.40q is not of the form name=value", what, line)
		}
		if _, again := all[name]; again {
			return nil, invalid("the %s %.40q is given twice", what, name)
		}
		all[name] = strings.TrimSpace(value)
	}
	return all, nil
}

// parseValue reads text as a config file would, for a parameter whose value is now
// setting. The parameter then checks it.
func parseValue(text string, setting any) any {
	if _, isText := setting.(string); isText {
		if unquoted, err := strconv.Unquote(text); err == nil {
			return unquoted
		}
		return text
	}
	if text == "true" || text == "false" {
		return text == "true"
	}
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	return text
}
