package winnow_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
)

// adminStatus is the part of status.json that the service itself fills in.
type adminStatus struct {
	Health  struct{ State, Summary string }
	Process struct {
		Reloaded      time.Time
		ConfigRefused string `json:"config_refused"`
		Built         float64
	}
	Events struct {
		Quarter struct {
			Events, Repeats, Dead int
			Lag                   float64 `json:"lag_p50_ms"`
		} `json:"last_15_minutes"`
		Topic *struct{ Backlog int }
	}
}

func adminStatusOf(t *testing.T, svc *winnow.Service) (s adminStatus) {
	t.Helper()
	code, reply, err := callHTTP("http://"+svc.AdminAddr()+"/status.json", "", nil)
	if noError(t, err); code != http.StatusOK {
		t.Fatalf("status.json: %d %s", code, reply)
	}
	noError(t, json.Unmarshal([]byte(reply), &s))
	return s
}

func TestHealthCountsRequestsAndEventsFromEveryDoor(t *testing.T) {
	svc := startService(t, winnow.Config{InMemory: true}, fixedFeed("home", "1"))
	idsOf(t, svc, "home")
	_, _, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/feed", "", map[string]string{"user": "ann"})
	noError(t, err)
	event := ingest.Event{User: "ann", Item: "1", Action: "view", Time: time.Now().Add(-time.Hour)}
	_, err = svc.Events().Write(t.Context(), []ingest.Event{event, event})
	noError(t, err)
	_, _, err = callHTTP("http://"+svc.HTTPAddr()+"/v1/events", "", map[string]any{"events": []map[string]string{{"user": "bob", "item": "1", "action": "view"}}})
	noError(t, err)

	s := adminStatusOf(t, svc)
	if want := "Healthy: 2 requests and 3 events in the last minute."; s.Health.Summary != want || s.Process.Built != 1 {
		t.Errorf("the status is %+v, want %q with everything built", s, want)
	}
	if events := s.Events.Quarter; events.Repeats != 1 || events.Lag < 0.9*3600e3 || events.Lag > 1.1*3600e3 {
		t.Errorf("the events are %+v, want 1 repeat and a median lag of an hour", events)
	}
}

func TestHealthShowsWhyAConfigWasRefused(t *testing.T) {
	cfg, path := configFile(t, homeOffering(1))
	svc := startService(t, cfg, itemsStage(nil))
	saveFile(t, path, "feeds:\n  home: {pipeline: [{stage: itmes}]}\n")
	refusal := svc.Reload(t.Context())
	if s := adminStatusOf(t, svc); refusal == nil || s.Health.State != "troubled" || !strings.Contains(s.Process.ConfigRefused, "itmes") {
		t.Errorf("after the refusal %v, the status is %+v", refusal, s)
	}
	saveFile(t, path, homeOffering(2))
	noError(t, svc.Reload(t.Context()))
	if s := adminStatusOf(t, svc); s.Health.State != "healthy" || s.Process.Reloaded.IsZero() {
		t.Errorf("after a good reload the status is %+v", s)
	}
}
