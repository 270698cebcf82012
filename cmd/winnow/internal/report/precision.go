package report

import "time"

// units are the precisions that events' times may have, finest first. The store and Kafka keep
// milliseconds, so no time is taken to be finer than that.
var units = [...]time.Duration{time.Millisecond, time.Second, time.Minute, time.Hour, 24 * time.Hour}

// A precision finds out how the times of one action were rounded down. It counts them by the
// units of which they are whole multiples.
type precision [len(units)]int

func isWhole(t time.Time, unit time.Duration) bool { return t.Truncate(unit).Equal(t) }

func (p *precision) add(t time.Time) {
	for i := 0; i < len(units) && (i == 0 || isWhole(t, units[i])); i++ {
		p[i]++
	}
}

// of returns the length of the span, from t on, in which an event dated t may have happened.
//
// A whole second is always taken for a rounded time, since a mistake costs so little. One such
// time in 60 is also a whole minute by chance, so a coarser unit needs far more than its share,
// and more than one user's burst of events on the hour could give it. That still finds one client's rounding among the exact times of others.
func (p *precision) of(t time.Time) time.Duration {
	span := units[0]
	for i := 1; i < len(units) && isWhole(t, units[i]); i++ {
		if i == 1 || 4*p[i] > p[i-1] && 100*p[i] > p[1] {
			span = units[i]
		}
	}
	return span
}
