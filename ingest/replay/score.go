package replay

import (
	"maps"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/winnowfeed/winnow/pipeline"
)

// A Result is how each contender did on the same requests.
type Result struct {
	Requests int `json:"requests"`
	Users    int `json:"users"`
	// First and Last are the times of the first and last requests.
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`
	Pipeline    Score     `json:"pipeline"`
	MostPopular Score     `json:"most_popular"`
	// Trending is the baseline of decayed counts, and Trend the setting that it had.
	Trending Score `json:"trending"`
	Trend    Trend `json:"trend"`
	Arms     []Arm `json:"arms,omitempty"`
	// Sources holds each of the feed's sources, by name. SourcesRecall is the recall of all of
	// them together, which no scorer can pass.
	Sources       []Source `json:"sources"`
	SourcesRecall float64  `json:"sources_recall"`
	// MissingColumns names the columns in which no candidate of any request had a value.
	MissingColumns []string `json:"missing_columns,omitempty"`
	// UnearnedLabels names the actions of the goal's labels that no event matched.
	UnearnedLabels []string `json:"unearned_labels,omitempty"`
	// Feed is the name of the feed that was judged. [Replay.Run] leaves it to its caller.
	Feed string `json:"feed"`
}

// An Arm is the score of one arm of an experiment.
type Arm struct {
	Experiment string `json:"experiment"`
	Name       string `json:"name"`
	Score
}

// An Interval is the ends of a 95% confidence interval, taken by user. It is nil
// if there is only one.
type Interval []float64

// A Score holds means over requests.
type Score struct {
	NDCG           float64  `json:"ndcg"`
	NDCGInterval   Interval `json:"ndcg_interval"`
	Recall         float64  `json:"recall"`
	RecallInterval Interval `json:"recall_interval"`
	// Viewed is the share of the items shown that the user had ever viewed.
	Viewed           float64  `json:"already_viewed"`
	ViewedInterval   Interval `json:"already_viewed_interval"`
	RowsRead         float64  `json:"rows_read"`
	RowsReadInterval Interval `json:"rows_read_interval"`
	// Coverage is the share of the items known at the last request that any page held.
	Coverage float64 `json:"coverage"`
	// Degraded counts, by stage, the requests in which it did not do its whole job.
	Degraded map[string]int `json:"degraded,omitempty"`
	// The ratios are of NDCG, and nil where the other's is 0.
	ToMostPopular *Ratio `json:"ratio_to_most_popular,omitempty"`
	ToTrending    *Ratio `json:"ratio_to_trending,omitempty"`
	ToControl     *Ratio `json:"ratio_to_control,omitempty"`

	ndcgByUser []float64 // the sums, in the order of the users' ids
}

// RatioTo compares the NDCG of two scores, which may come from two replays of the same events,
// span and goal. It returns nil if the other's is 0, or is of another number of users.
func (s Score) RatioTo(other Score) *Ratio {
	if len(s.ndcgByUser) != len(other.ndcgByUser) {
		return nil
	}
	if value, interval, ok := ratio(s.ndcgByUser, other.ndcgByUser); ok {
		return &Ratio{value, interval}
	}
	return nil
}

// A Ratio compares two contenders, user by user.
type Ratio struct {
	Value    float64  `json:"value"`
	Interval Interval `json:"interval"`
}

// The sums that a tally keeps for each user.
const (
	requests = iota
	ndcg
	recall
	shown
	repeated
	cold     // requests
	rowsRead // by those
	sumCount
)

// A tally is one contender's record.
type tally struct {
	users    map[string]*[sumCount]float64
	items    idSet
	degraded map[string]int
}

func newTally() *tally {
	return &tally{users: map[string]*[sumCount]float64{}, items: idSet{}, degraded: map[string]int{}}
}

func idsOf(page *pipeline.Page) []pipeline.ID {
	ids := make([]pipeline.ID, len(page.Items))
	for i, item := range page.Items {
		ids[i] = pipeline.IDOf(item.ID)
	}
	return ids
}

func (t *tally) addPage(v *visit, page *pipeline.Page, viewed idSet) {
	t.add(v, idsOf(page), viewed)
	if v.cold {
		t.users[v.user][rowsRead] += float64(page.RowsRead)
		t.users[v.user][cold]++
	}
	for _, stage := range page.Degraded {
		t.degraded[stage]++
	}
}

func (t *tally) add(v *visit, page []pipeline.ID, viewed idSet) {
	sums := t.users[v.user]
	if sums == nil {
		sums = new([sumCount]float64)
		t.users[v.user] = sums
	}
	hits := 0.0
	for _, id := range page {
		if t.items[id] = true; v.grades[id] > 0 {
			hits++
		}
		if viewed[id] {
			sums[repeated]++
		}
	}
	sums[requests]++
	sums[ndcg] += v.ndcg(page)
	sums[recall] += hits / float64(len(v.grades))
	sums[shown] += float64(len(page))
}

func (s *session) result() *Result {
	users := slices.Sorted(maps.Keys(s.viewed))
	of := func(t *tally, sum int) []float64 {
		values := make([]float64, len(users))
		for i, user := range users {
			values[i] = t.users[user][sum]
		}
		return values
	}
	score := func(t *tally) Score {
		sc, n := Score{Degraded: t.degraded, ndcgByUser: of(t, ndcg)}, of(t, requests)
		sc.NDCG, sc.NDCGInterval, _ = ratio(of(t, ndcg), n)
		sc.Recall, sc.RecallInterval, _ = ratio(of(t, recall), n)
		sc.RowsRead, sc.RowsReadInterval, _ = ratio(of(t, rowsRead), of(t, cold))
		sc.Viewed, sc.ViewedInterval, _ = ratio(of(t, repeated), of(t, shown))
		for id := range t.items {
			if s.known[id] {
				sc.Coverage++
			}
		}
		sc.Coverage /= float64(max(len(s.known), 1))
		return sc
	}
	r := &Result{
		Requests: len(s.visits), Users: len(users), First: s.visits[0].start, Last: s.visits[len(s.visits)-1].start,
		MostPopular: score(s.baseline), Trending: score(s.trending),
	}
	r.Trending.ToMostPopular = r.Trending.RatioTo(r.MostPopular)
	contender := func(t *tally) Score {
		sc := score(t)
		sc.ToMostPopular, sc.ToTrending = sc.RatioTo(r.MostPopular), sc.RatioTo(r.Trending)
		return sc
	}
	r.Pipeline = contender(s.feed)
	s.inspection.report(r)
	for _, label := range s.unearned {
		r.UnearnedLabels = append(r.UnearnedLabels, label.Action)
	}
	controls := map[string]*tally{}
	for i, arm := range s.Arms {
		if arm.Control {
			controls[arm.Experiment] = s.arms[i]
		}
	}
	for i, arm := range s.Arms {
		scored := Arm{arm.Experiment, arm.Name, contender(s.arms[i])}
		if control := controls[arm.Experiment]; control != nil && !arm.Control {
			scored.ToControl = scored.RatioTo(score(control))
		}
		r.Arms = append(r.Arms, scored)
	}
	return r
}

// ratio estimates Σx / Σy from each user's pair, none negative, by the delta method:
// one user's requests are alike, so users are what varies.
func ratio(x, y []float64) (value float64, interval Interval, ok bool) {
	var sumX, sumY, squares float64
	for i := range x {
		sumX, sumY = sumX+x[i], sumY+y[i]
	}
	if sumY == 0 {
		return 0, nil, false
	}
	value, n := sumX/sumY, float64(len(x))
	if n < 2 {
		return value, nil, true
	}
	for i := range x {
		residual := x[i] - value*y[i]
		squares += residual * residual
	}
	half := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975) * math.Sqrt(squares*n/(n-1)) / sumY
	return value, Interval{max(value-half, 0), value + half}, true
}
