package report

import (
	"testing"

	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

func TestAPageCountsOnceWhicheverAttemptDeliveredIt(t *testing.T) {
	w := &world{}
	attempt := func(at int, user string, arm exposure.Arm, failed, retried bool) {
		r := w.serve(at, user, arm, "a", "b")
		if r.RequestID, r.Failed, r.Retried = "page-1", failed, retried; failed {
			r.Items = nil
		}
	}
	control, treated := armOf("control", 0.5), armOf("treated", 0.5)
	attempt(0, "answer was lost", control, false, false)
	attempt(1, "answer was lost", control, false, true)
	attempt(0, "hung up", treated, true, false)
	attempt(1, "hung up", treated, false, true)
	attempt(2, "hung up", treated, false, true)

	report := w.report(t)
	served := find(report.Experiments[0], "served items per user")
	if report.Requests != 3 || report.RepeatedRequests != 0 || *served[0].Value != 2 || *served[1].Value != 2 {
		t.Errorf("got %d requests, %d repeats, and served items of %+v; want 3, 0, and 2 in each arm", report.Requests, report.RepeatedRequests, served)
	}
}
