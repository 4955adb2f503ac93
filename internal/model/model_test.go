package model

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"allot.dev/allot/internal/resource"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]Duration{
		"90s": 90 * Second, "1h30m": 90 * Minute, "3d": 72 * Hour, "1.5h": 90 * Minute, "250ms": 250, "0": 0, "never": Forever,
	} {
		got, err := ParseDuration(text)
		back, _ := ParseDuration(got.String())
		if err != nil || got != want || back != want {
			t.Errorf("%q = %d, written %q, %v; want %d", text, got, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"90": "with a unit", "": "with a unit", "1w": "with a unit", "h": "with a unit", "1..2s": "with a unit", "-1s": "negative", "40000d": "100 years",
	} {
		if _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestEventLine(t *testing.T) {
	line, _ := json.Marshal(Event{
		Time: 600_000, Job: "b", Queue: "vision", State: Preempting, Cause: CauseReclaim, For: "c",
		Workers: []Placement{{Node: "n-0", GPUs: []int{4, 5, 6, 7}}},
	})
	const want = `{"t":600,"job":"b","queue":"vision","state":"Preempting","reason":"reclaim","for":"c","workers":[{"node":"n-0","gpus":[4,5,6,7]}]}`
	if string(line) != want {
		t.Errorf("got %s", line)
	}
}

func TestBudgetWindows(t *testing.T) {
	for _, c := range []struct {
		per                  Period
		zone, at, start, end string
	}{
		{Daily, "Europe/Paris", "2026-03-29T12:00:00Z", "2026-03-28T23:00:00Z", "2026-03-29T22:00:00Z"},
		{Weekly, "UTC", "2026-12-27T23:59:59Z", "2026-12-21T00:00:00Z", "2026-12-28T00:00:00Z"},
		{Monthly, "Asia/Shanghai", "2026-12-31T16:00:00Z", "2026-12-31T16:00:00Z", "2027-01-31T16:00:00Z"},
		// Here the clocks skip midnight.
		{Daily, "America/Sao_Paulo", "2018-11-04T02:30:00Z", "2018-11-03T03:00:00Z", "2018-11-04T03:00:00Z"},
	} {
		budget := Budget{Per: c.per}
		if err := budget.TimeZone.UnmarshalText([]byte(c.zone)); err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(time.RFC3339, c.at)
		start, end := budget.Window(TimeOf(at))
		if from, to := start.Clock().UTC().Format(time.RFC3339), end.Clock().UTC().Format(time.RFC3339); from != c.start || to != c.end {
			t.Errorf("%s in %s at %s: %s to %s", c.per, c.zone, c.at, from, to)
		}
	}
}

// A field that With forgets would be dropped by every override.
func TestOverridesCarryEveryField(t *testing.T) {
	var full QueueSettings
	for _, field := range reflect.ValueOf(&full).Elem().Fields() {
		switch field.Kind() {
		case reflect.Pointer:
			field.Set(reflect.New(field.Type().Elem()))
		case reflect.Slice:
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		case reflect.Map:
			field.Set(reflect.ValueOf(resource.List{resource.GPU: 1}))
		default:
			field.SetString("x")
		}
	}
	if got := (QueueSettings{}).With(full); !reflect.DeepEqual(got, full) {
		t.Errorf("an override lost a field: %+v", got)
	}
	if got := full.With(QueueSettings{}); !reflect.DeepEqual(got, full) {
		t.Errorf("an empty override changed a field: %+v", got)
	}
}
