package sim

import (
	"testing"

	"allot.dev/allot/internal/model"
)

func TestOnlyRivalsAreGivenTimeForPastUseToFade(t *testing.T) {
	alone, rivals := patience(parse(t, "jobs: [{user: a}, {user: a}]")), patience(parse(t, "jobs: [{user: a}, {user: b}]"))
	if alone > 3*model.Day || rivals-alone != 4*model.DefaultPolicy().HalfLife {
		t.Errorf("got %s alone, and %s with rivals", alone, rivals)
	}
}

func TestManyRenewalsAreNotRestless(t *testing.T) {
	result, _ := play(t, parse(t, "nodes: [{name: n, gpu: 1}]\njobs: [{gpu: 1, runtime: 1500m, timeLimit: 1m, renewals: 2000}]"), Options{})
	if result.Ending != Finished || result.Total.Succeeded != 1 {
		t.Errorf("got %s and %+v", result.Ending, result.Total)
	}
}
