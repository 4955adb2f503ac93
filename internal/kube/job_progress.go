package kube

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"allot.dev/allot/internal/model"
)

// progress is how far one run of a job has come.
type progress struct {
	// stageSeen is when it first waited for the next stage of its start-up.
	stageSeen model.Time
	// stalled says that too few pods are bound, and that a binding has failed or was cut short.
	stalled                                 bool
	wasBound, headSucceeded, toldOfRollback bool

	// bindError is the last refusal of a binding. It outlasts the run.
	bindError string
}

// reportProgress tells the engine how far a job that holds room has come. The engine's time-outs go by the last
// report, so whatever could stop one must touch the job.
func (c *cluster) reportProgress(j *job, q quorum) {
	if len(j.seats) == 0 {
		return
	}
	report := model.Progress{
		Needed:      q.need,
		Bound:       j.countSeats(func(s *seat) bool { return s.stays() && s.pod.bound() }),
		Running:     j.countSeats(func(s *seat) bool { return s.stays() && s.pod.phase == corev1.PodRunning }),
		Gang:        j.gang.kind != "",
		GangTimeout: c.settings.GangTimeout, StartTimeout: c.settings.StartTimeout,
	}
	if group := c.podGroups[j.gang]; group != nil {
		report.OwnTimeout = model.Duration(group.spec.ScheduleTimeoutSeconds) * model.Second
	}
	if report.Bound >= q.need {
		j.stalled, j.wasBound, j.bindError = false, true, ""
	} else if j.stalled || j.bindError != "" || j.halfBound() {
		j.stalled, report.Stalled = true, cmp.Or(j.bindError, "there is no room for the rest")
	}
	if report.Whole = report.Running >= q.need && j.countSeats((*seat).stays) == len(j.seats); report.Whole {
		c.undisplace(j)
		if !j.headSucceeded {
			j.ending = model.Ending{} // Whoever failed has been replaced, or was spare.
		}
	}
	c.turn.ReportProgress(c.turn.Now, j.id, report)
}

// halfBound reports whether a restart cut the gang's binding short: pods wait that existed when the others were bound.
func (j *job) halfBound() bool {
	if j.wasBound || j.hold != nil {
		return false
	}
	var last model.Time
	for _, s := range j.seats {
		if s.pod != nil && s.pod.node != "" {
			last = max(last, s.pod.boundAt)
		}
	}
	return j.hasMember(func(p *pod) bool { return p.waits() && p.created <= last })
}

// tellOfRollback gives each pod one Event, whether or not it is evicted.
func (c *cluster) tellOfRollback(j *job, message string) {
	if j.toldOfRollback {
		return
	}
	j.toldOfRollback = true
	for _, p := range j.byAge() {
		c.tell(p, corev1.EventTypeWarning, "RolledBack", message)
	}
}
