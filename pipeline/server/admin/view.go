package admin

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io/fs"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

//go:embed web
var web embed.FS

const (
	maxShown = 120 // characters of a value; the JSON has them all
	hues     = 6   // of sources, in web/page.css
)

type view struct {
	template *template.Template
	// policy allows the one style sheet, the icon and the form, and nothing else.
	policy string
}

// A screen is what the template is given.
type screen struct {
	Status *status
	Form   form
	Result *explanation
	Lookup string // the name of the [lookup] that is shown in place of a dry run
	Found  any    // its answer
	Err    error
}

// styleSheet joins the style sheets, in order of name. Reading what is embedded cannot fail.
func styleSheet() string {
	var all strings.Builder
	names, _ := fs.Glob(web, "web/*.css")
	for _, name := range names {
		text, _ := web.ReadFile(name)
		all.Write(text)
	}
	return all.String()
}

func newView() *view {
	pageCSS := styleSheet()
	digest := sha256.Sum256([]byte(pageCSS))
	return &view{
		template: template.Must(template.New("page.html").Funcs(template.FuncMap{
			"css":    func() template.CSS { return template.CSS(pageCSS) },
			"format": format, "percent": percent, "duration": duration, "share": share,
			"visible":   visible,
			"megabytes": func(n int) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) },
			"pair":      func(s screen, r *run) pane { return pane{r, s.Form, s.Result.Differences} },
		}).ParseFS(web, "web/*.html")),
		policy: "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) +
			"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	}
}

func (v *view) render(w http.ResponseWriter, code int, s screen) {
	var page bytes.Buffer
	if err := v.template.Execute(&page, s); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = page.WriteTo(w) // a caller that has left cannot be told
}

// A form is the query, as it was typed.
type form struct{ url.Values }

// Lines returns the text of a field that may repeat.
func (f form) Lines(name string) string { return strings.Join(f.Values[name], "\n") }

// Link returns path with the same query, and for a non-empty item, asking about that.
func (f form) Link(path, item string) string {
	query := url.Values{}
	maps.Copy(query, f.Values)
	maps.DeleteFunc(query, func(name string, _ []string) bool { return f.Lines(name) == "" })
	if item != "" {
		query.Set("item", item)
	}
	return path + "?" + query.Encode()
}

// FeedLink returns the path of the same question about another feed. Arms and parameters
// are left out, since they belong to one feed.
func (s screen) FeedLink(feed string) string {
	query := url.Values{"feed": {feed}}
	if s.Form.Get("user") == "" {
		return "./?" + query.Encode()
	}
	for _, name := range []string{"user", "item", "limit", "seeds", "candidates", "attributes"} {
		query[name] = s.Form.Values[name]
	}
	return form{query}.Link("explain", "")
}

// A pane is a run as the template draws it.
type pane struct {
	*run
	Form        form
	differences *differences // nil if the run is alone
}

// Compared reports whether another run stands beside this one.
func (p pane) Compared() bool { return p.differences != nil }

// Other names the other run, if that has a page in which items have their places.
func (p pane) Other() string {
	if !p.Compared() || p.differences.Incomplete {
		return ""
	}
	return strings.Trim("AB", p.Name)
}

// Hue tells the sources apart.
func (p pane) Hue(source string) int {
	var sources []string
	for _, c := range p.Timeline {
		if c.Kind == pipeline.KindSource {
			sources = append(sources, c.Stage)
		}
	}
	slices.Sort(sources)
	return max(slices.Index(slices.Compact(sources), source), 0) % hues
}

// Columns names the features to show, less the labels that stand beside each item anyway.
func (p pane) Columns() []string {
	if len(p.Items) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Items[0].Features)), func(name string) bool {
		return !slices.ContainsFunc(p.Items, func(it *item) bool { return !it.repeatsLabel(name) })
	})
}

// End is when the last stage ended.
func (p pane) End() (end float64) {
	for _, c := range p.Timeline {
		end = max(end, c.Start+c.Millis)
	}
	return end
}

// Width is a count's share of the widest level of the funnel.
func (p pane) Width(count int) string {
	return share(float64(count), float64(slices.MaxFunc(p.Funnel, func(a, b level) int { return a.Count - b.Count }).Count))
}

// Bar is a score's place in the range from 0, or the page's lowest, to its highest.
func (p pane) Bar(score number) string {
	var lo, hi float64
	for _, it := range p.Items {
		if s := float64(it.Score); !math.IsNaN(s) && !math.IsInf(s, 0) {
			lo, hi = min(lo, s), max(hi, s)
		}
	}
	return share(float64(score)-lo, hi-lo)
}

func (it *item) repeatsLabel(name string) bool {
	label, ok := it.Labels[name]
	return ok && it.Features[name] == label
}

// Title is "" for an item that has none.
func (it *item) Title() string {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(it.Labels))) {
		if isTitle(name) {
			return format(it.Labels[name])
		}
	}
	return ""
}

// Subtitle has the other labels.
func (it *item) Subtitle() map[string]string {
	others := maps.Clone(it.Labels)
	maps.DeleteFunc(others, func(name, text string) bool { return isTitle(name) && format(text) == it.Title() })
	return others
}

// Values has the features that are not labels too.
func (it *item) Values() map[string]any {
	values := maps.Clone(it.Features)
	maps.DeleteFunc(values, func(name string, _ any) bool { return it.repeatsLabel(name) })
	return values
}

// SourceScore is a source's score, or the time that it stands for.
func (it *item) SourceScore(source string) any {
	if at, ok := it.SourceTimes[source]; ok {
		return at
	}
	return it.Sources[source]
}

// Rise is how much higher the item stands than on the other page, and Fall how much lower.
func (it *item) Rise() int { return max(it.OtherRank-it.Rank, 0) }
func (it *item) Fall() int { return max(it.Rank-it.OtherRank, 0) }

// format writes a value of [cell] for the eye.
func format(value any) string {
	switch v := value.(type) {
	case nil:
		return "–"
	case number:
		switch f := float64(v); {
		case math.IsNaN(f):
			return "–"
		case math.Abs(f) < 1e15 && (f == math.Trunc(f) || math.Abs(f) >= 1000):
			return strconv.FormatFloat(f, 'f', 0, 64)
		case math.Abs(f) >= 0.01 && math.Abs(f) < 1000:
			return strconv.FormatFloat(f, 'f', 3, 64)
		default:
			return strconv.FormatFloat(f, 'g', 3, 64)
		}
	case time.Time:
		return v.UTC().Format("2006-01-02 15:04 MST")
	case []string:
		return fmt.Sprintf("list of %d", len(v))
	case []number:
		return fmt.Sprintf("vector of %d", len(v))
	case string:
		if short := fmt.Sprintf("%.*s", maxShown, v); short != v {
			return short + "…"
		}
	}
	return fmt.Sprint(value)
}

// share is an SVG length.
func share(part, whole float64) string {
	f := part / whole
	if !(f > 0) {
		return "0%"
	}
	return fmt.Sprintf("%.2f%%", 100*min(f, 1))
}

func percent(value any) string {
	f, _ := value.(float64)
	if n, ok := value.(number); ok {
		f = float64(n)
	}
	if math.IsNaN(f) {
		return "–"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*f), ".0") + "%"
}

func duration(ms float64) string {
	if ms < 1 {
		return fmt.Sprintf("%.0f µs", ms*1000)
	}
	return fmt.Sprintf("%.1f ms", ms)
}

// Before is how many candidates came to a level.
func (l level) Before() int { return l.Count + l.Dropped }

// Watched reports whether the breakers are known.
func (s *status) Watched() bool { return s.Breakers != nil }
