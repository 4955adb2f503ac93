package config

import (
	"testing"

	"allot.dev/allot/internal/model"
)

func TestACordonWithTimesIsAWindow(t *testing.T) {
	var got []*model.Window
	for _, e := range parse(t, `nodes: [{name: n, count: 2}]
events: [{cordon: n, from: 10h, until: 12h}, {at: 1h, cordon: n-0, until: 2h}, {at: 3h, cordon: n-1}]`).Events {
		got = append(got, e.Window)
	}
	const hour = model.Time(model.Hour)
	night := &model.Window{From: 10 * hour, Until: 12 * hour}
	equal(t, []*model.Window{night, night, {From: hour, Until: 2 * hour}, nil}, got)
}

func TestBadWindows(t *testing.T) {
	for event, want := range map[string]string{
		"cordon: n, from: 2h":                    "a window must end",
		"cordon: n, from: 2h, until: never":      "a window must end",
		"cordon: n, from: 2h, until: 2h":         "raise until",
		"cordon: n, from: never, until: 2h":      "raise until",
		"cordon: n, at: 3h, until: 2h":           "raise until",
		"cordon: n, at: 3h, from: 2h, until: 4h": "before the window is announced",
		"cordon: n, from: 2h, until: soon":       "not a duration",
		"down: n, until: 2h":                     "until does not go with down",
	} {
		_, err := Parse("f.yaml", []byte("nodes: [{name: n}]\nevents: [{"+event+"}]"))
		wantFaults(t, err, "2: "+want)
	}
}
