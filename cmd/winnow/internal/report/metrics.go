package report

// totals are what one user got and did in one phase.
type totals struct {
	requests, failed, latency, rows float64
	served                          float64 // distinct items
	actions                         map[string]deeds
	// These are from before the experiment reached the user.
	earlier       map[string]deeds
	earlierEvents float64
}

// deeds are a user's events of one action.
type deeds struct {
	events        float64
	hits          float64 // distinct items that had been served
	valued, value float64 // the events that have a value, and its sum
}

func (d deeds) with(event *row) deeds {
	d.events++
	if event.Value != nil {
		d.valued++
		d.value += *event.Value
	}
	return d
}

// A metric is the sum of x over an arm's users, divided by the sum of y. Package experiment
// checks the names of goals, and has to know those of new metrics.
type metric struct {
	name string
	cost bool
	of   func(*totals) (x, y float64)
	// predictors returns the two measures of earlier behaviour that best foretell the metric.
	predictors func(*totals) (first, second float64)
}

func actionMetrics(action string, valued bool) []metric {
	counts := func(u *totals) (first, second float64) { return u.earlier[action].events, u.earlierEvents }
	metrics := []metric{
		{name: action + " per user", predictors: counts, of: func(u *totals) (x, y float64) { return u.actions[action].events, 1 }},
		{name: action + " per served item", predictors: counts, of: func(u *totals) (x, y float64) { return u.actions[action].hits, u.served }},
	}
	if !valued {
		return metrics
	}
	values := func(u *totals) (first, second float64) { return u.earlier[action].value, u.earlier[action].valued }
	return append(metrics,
		metric{name: action + " value per user", predictors: values, of: func(u *totals) (x, y float64) { return u.actions[action].value, 1 }},
		metric{name: action + " mean value", predictors: values, of: func(u *totals) (x, y float64) { return u.actions[action].value, u.actions[action].valued }},
	)
}

func requestMetrics() []metric {
	activity := func(u *totals) (first, second float64) { return u.earlierEvents, min(u.earlierEvents, 1) }
	return []metric{
		{name: "requests per user", predictors: activity, of: func(u *totals) (x, y float64) { return u.requests, 1 }},
		{name: "served items per user", predictors: activity, of: func(u *totals) (x, y float64) { return u.served, 1 }},
		{name: "mean latency in ms", cost: true, of: func(u *totals) (x, y float64) { return u.latency, u.requests }},
		// A failed request logs no rows, and must not make its arm look cheap.
		{name: "rows read per page", cost: true, of: func(u *totals) (x, y float64) { return u.rows, u.requests - u.failed }},
		{name: failureMetric, cost: true, of: func(u *totals) (x, y float64) { return u.failed, u.requests }},
	}
}

// A tally sums up the users of one arm.
type tally struct {
	name                    string
	control                 bool
	users, requests, failed int
	latency                 histogram
	metrics                 []metric
	ratios                  []ratio // one for each metric
}

func newTally(name string, metrics []metric) *tally {
	return &tally{name: name, latency: histogram{}, metrics: metrics, ratios: make([]ratio, len(metrics))}
}

func (t *tally) add(u *totals) {
	t.users++
	t.requests += int(u.requests)
	t.failed += int(u.failed)
	for i, m := range t.metrics {
		var o observation
		if o[0], o[1] = m.of(u); m.predictors != nil {
			o[2], o[3] = m.predictors(u)
		}
		t.ratios[i].add(o)
	}
}
