package search

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/pipeline"
)

type object = map[string]any

// textPlaces matches the paths, less their list indexes, at which an engine takes text
// as a value. Everywhere else text might be read again as syntax, a script or a name.
// It is anchored at the root, so that a field's name cannot pass for a clause.
var textPlaces = regexp.MustCompile(strings.NewReplacer("\n", "", "\t", "", "FIELD", "[^/]+").Replace(`
	^(/(
		bool/(must|should|filter|must_not)|constant_score/filter|(dis_max|hybrid)/queries|boosting/(positive|negative)|
		function_score/(query|functions/filter)|(script_score|nested|has_child|has_parent)/query|knn(/FIELD)?/filter
	))*/(
		(term|prefix)/FIELD(/value)?|terms/FIELD(/id)?|ids/values|range/FIELD/(gt|gte|lt|lte)|
		match(_phrase|_phrase_prefix|_bool_prefix)?/FIELD(/query)?|(multi_match|combined_fields)/query|
		more_like_this/(like|unlike)(/_id)?|geo_distance/FIELD|distance_feature/origin|
		function_score(/functions)?/(gauss|exp|linear)/FIELD/origin|function_score(/functions)?/random_score/seed|
		(script|script_score|function_score(/functions)?/script_score)/script/params/.+
	)$`))

// A slot is a place in the query for a value of the request. limit is how many hits are wanted.
type slot func(req *pipeline.Request, limit int) (any, error)

// A vectorSlot is a place in the query for a vector of the request.
type vectorSlot struct{ pipeline.Value[[]float32] }

// parseQuery returns the query's tree, with a slot for each placeholder.
func parseQuery(text string) (any, error) {
	var root object
	if err := jsonCodec().UnmarshalFromString(text, &root); err != nil {
		return nil, fmt.Errorf("the query is not a JSON object: %w", err)
	}
	if _, whole := root["query"]; whole || len(root) != 1 {
		return nil, errors.New(`the query must be one clause, such as {"bool": ...}: what a search has under "query"`)
	}
	return compile(root, "")
}

func compile(node any, path string) (_ any, err error) {
	switch node := node.(type) {
	case string:
		if strings.HasPrefix(node, "{{") && strings.HasSuffix(node, "}}") {
			return nil, fmt.Errorf(`the query at %s: %q is not filled in; write {"$attribute": "name"} or {"$request": "user"}`, path, node)
		}
	case []any:
		for i := range node {
			if node[i], err = compile(node[i], path); err != nil {
				return nil, err
			}
		}
	case object:
		if name, _ := node["$vector"].(string); name != "" && len(node) == 1 {
			return vectorSlot{pipeline.NewValue[[]float32](name)}, nil
		}
		keys := slices.Sorted(maps.Keys(node))
		if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "$") }) {
			s, isText, err := newSlot(node)
			if err == nil && isText && !textPlaces.MatchString(path) {
				err = errors.New("the engine may parse a request's text there; " +
					`use term, match, prefix, range or a script's params, or give it "type": "number"`)
			}
			if err != nil {
				return nil, fmt.Errorf("the query at %s: %w", path, err)
			}
			return s, nil
		}
		for _, key := range keys {
			if node[key], err = compile(node[key], path+"/"+url.PathEscape(key)); err != nil {
				return nil, err
			}
		}
	}
	return node, nil
}

func newSlot(node object) (_ slot, isText bool, _ error) {
	if len(node) == 1 {
		switch node["$request"] {
		case "user":
			return func(req *pipeline.Request, _ int) (any, error) { return req.User, nil }, true, nil
		case "limit":
			return func(_ *pipeline.Request, limit int) (any, error) { return limit, nil }, false, nil
		}
	}
	name, _ := node["$attribute"].(string)
	for key := range node {
		if name == "" || key != "$attribute" && key != "type" && key != "default" {
			return nil, false, errors.New(`a placeholder is {"$request": "user" or "limit"}, {"$vector": name}, or {"$attribute": name} with "type" and "default" if wanted`)
		}
	}
	kind, typed := node["type"]
	if isText = !typed || kind == "text"; !isText && kind != "number" {
		return nil, false, fmt.Errorf("the type is %v, not text or number", kind)
	}
	fallback, optional := node["default"]
	if _, isNumber := fallback.(json.Number); optional && !isText && !isNumber {
		return nil, false, fmt.Errorf("the default of %q is not a number", name)
	}
	return func(req *pipeline.Request, _ int) (any, error) {
		text, given := req.Attributes[name]
		switch {
		case !given && optional:
			return fallback, nil
		case !given:
			return nil, fmt.Errorf("%w: the request needs the attribute %q", pipeline.ErrInvalid, name)
		case isText:
			return text, nil
		}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil { // which a float might round
			return n, nil
		}
		if x, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(x) && !math.IsInf(x, 0) {
			return x, nil
		}
		return nil, fmt.Errorf("%w: the attribute %q is %.40q, not a number", pipeline.ErrInvalid, name, text)
	}, isText, nil
}

// vectorsIn returns the vectors that a query's tree takes, by name.
func vectorsIn(node any) map[string]pipeline.Value[[]float32] {
	vectors := map[string]pipeline.Value[[]float32]{}
	switch node := node.(type) {
	case vectorSlot:
		vectors[node.Name()] = node.Value
	case []any:
		for _, child := range node {
			maps.Copy(vectors, vectorsIn(child))
		}
	case object:
		for _, child := range node {
			maps.Copy(vectors, vectorsIn(child))
		}
	}
	return vectors
}

// bind returns a copy of a query's tree with its slots filled.
func bind(node any, req *pipeline.Request, limit int) (_ any, err error) {
	switch node := node.(type) {
	case slot:
		return node(req, limit)
	case vectorSlot:
		vector, _ := node.Get(req)
		return vector, nil
	case []any:
		list := make([]any, len(node))
		for i, child := range node {
			if list[i], err = bind(child, req, limit); err != nil {
				return nil, err
			}
		}
		return list, nil
	case object:
		fields := make(object, len(node))
		for key, child := range node {
			if fields[key], err = bind(child, req, limit); err != nil {
				return nil, err
			}
		}
		return fields, nil
	}
	return node, nil
}
