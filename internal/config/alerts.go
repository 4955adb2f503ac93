package config

import (
	"cmp"

	"allot.dev/allot/internal/model"
)

// Alerts are the thresholds of the alerts. A duration of never turns its alert off.
type Alerts struct {
	// Webhook hears of alerts in place of the server's.
	Webhook string `json:"webhook"`

	FragmentationGap *model.Portion  `json:"fragmentationGap"`
	FragmentationFor *model.Duration `json:"fragmentationFor"`
	// Fairness is how far from 1 a fairness ratio may be.
	Fairness    *model.Portion  `json:"fairness"`
	FairnessFor *model.Duration `json:"fairnessFor"`
	Checkpoint  *model.Duration `json:"checkpoint"`
	// Evictions within EvictionsIn are a storm. Nil follows the size of the cluster.
	Evictions     *int            `json:"evictions"`
	EvictionsIn   *model.Duration `json:"evictionsIn"`
	ReleaseWithin *model.Duration `json:"releaseWithin"`
	HeadroomFor   *model.Duration `json:"headroomFor"`
	IdleFor       *model.Duration `json:"idleFor"`
	GPUMemoryFor  *model.Duration `json:"gpuMemoryFor"`
}

// WithDefaults returns a with a value for every threshold that it leaves out, but Evictions.
func (a Alerts) WithDefaults() Alerts {
	a.FragmentationGap = cmp.Or(a.FragmentationGap, new(model.Portion(150)))
	a.FragmentationFor = cmp.Or(a.FragmentationFor, new(10*model.Minute))
	a.Fairness = cmp.Or(a.Fairness, new(model.Portion(200)))
	a.FairnessFor = cmp.Or(a.FairnessFor, new(model.Hour))
	a.Checkpoint = cmp.Or(a.Checkpoint, new(60*model.Second))
	a.EvictionsIn = cmp.Or(a.EvictionsIn, new(10*model.Minute))
	a.ReleaseWithin = cmp.Or(a.ReleaseWithin, new(model.Minute))
	a.HeadroomFor = cmp.Or(a.HeadroomFor, new(model.Hour))
	a.IdleFor = cmp.Or(a.IdleFor, new(model.Duration(0)))
	a.GPUMemoryFor = cmp.Or(a.GPUMemoryFor, new(model.Duration(0)))
	return a
}

func (a *Alerts) check(complain complaint) {
	checkWebhook(a.Webhook, complain)
	if model.Value(a.Evictions, 1) < 1 {
		complain("evictions", "evictions is %d; write 1 or more, or turn the alert off with evictionsIn: never", *a.Evictions)
	}
	if model.Value(a.EvictionsIn, 1) == 0 {
		complain("evictionsIn", "nothing happens in 0s; write a duration such as 10m, or never")
	}
	if model.Value(a.FairnessFor, 1) == 0 {
		complain("fairnessFor", "a ratio needs some time; write a duration such as 1h, or never")
	}
}
