package kube

import (
	"cmp"
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.dev/allot/api/v1alpha1"
	"allot.dev/allot/internal/model"
)

// verdictPatience is how long room is held for a Job to say whether it is over, once its last pod has left.
const verdictPatience = 5 * model.Second

// submittedFacts is what more is kept of a Job that `allot submit` made.
type submittedFacts struct {
	// outcome is nil until it is over, and template from then on.
	outcome   *model.Ending
	template  *corev1.Pod
	workers   int
	suspended bool
}

// A submission ties one job to such a Job for all its life: before it has pods, and between them.
// Any other job lasts only as long as its pods.
type submission struct {
	*submittedFacts
	job      *batchJobFacts
	id       model.JobID
	enrolled bool
	deleted  bool
	// failure is the latest of a pod, which has the exit status that a Job does not keep.
	failure model.Ending
	// idleSince is when the last pod of a run left.
	idleSince model.Time
	restarts  int
	// marked is nil until the scheduler ends the job by itself, and then has the pods that were told.
	marked map[types.UID]bool
}

func readSubmitted(from *batchv1.Job) *submittedFacts {
	if from.Labels[v1alpha1.KeySubmission] == "" || from.Annotations[v1alpha1.KeyGang] != "true" {
		return nil
	}
	facts := &submittedFacts{workers: int(model.Value(from.Spec.Parallelism, 1)), suspended: model.Value(from.Spec.Suspend, false)}
	for _, condition := range from.Status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		switch condition.Type {
		case batchv1.JobComplete, batchv1.JobSuccessCriteriaMet:
			facts.outcome = &model.Ending{State: model.Succeeded, ExitCode: new(0)}
		case batchv1.JobFailed, batchv1.JobFailureTarget:
			facts.outcome = &model.Ending{State: model.Failed, Cause: model.CauseExit, Message: clip("its Job failed: " + condition.Message)}
		default:
		}
	}
	if facts.outcome == nil {
		facts.template = &corev1.Pod{ObjectMeta: from.Spec.Template.ObjectMeta, Spec: from.Spec.Template.Spec}
		facts.template.Namespace, facts.template.Name = from.Namespace, from.Name
	}
	return facts
}

func lineageOfJob(name types.NamespacedName) lineage { return lineageOfGang(gangKey{jobGang, name}) }

// onSubmitted follows the Jobs that `allot submit` made. Either version may be nil.
func (c *cluster) onSubmitted(old, facts *batchJobFacts) {
	all := c.batchJobs.submissions
	if old != nil && old.submitted != nil && (facts == nil || facts.uid != old.uid || facts.submitted == nil) {
		l := lineageOfJob(old.NamespacedName)
		if s := all[l]; s != nil {
			s.deleted = true
			c.touchJob(c.jobs[s.id])
			c.backend.post(func(*cluster) { // Its jobs are settled first.
				if all[l] == s {
					delete(all, l)
				}
			})
		}
	}
	if facts == nil || facts.submitted == nil {
		return
	}
	l := lineageOfJob(facts.NamespacedName)
	s := all[l]
	if s == nil || s.deleted {
		s = &submission{id: c.backend.JobID(facts.NamespacedName, facts.uid)}
		all[l] = s
	}
	if s.job, s.submittedFacts = facts, facts.submitted; c.turn.Engine == nil {
		c.backend.post(func(c *cluster) { c.enrol(s) }) // The stored jobs come first.
	} else {
		c.enrol(s)
	}
}

// enrol makes the job before any pod can, so that its id is the one that the submitter was given.
func (c *cluster) enrol(s *submission) {
	if k := kinOfJob(s.job); !s.enrolled && !s.job.over && c.jobs[s.id] == nil {
		j := &job{id: s.id, kin: k}
		if spec, _ := c.foresee(j, s.job); spec.ID == "" {
			delete(c.batchJobs.submissions, k.lineage)
			return
		}
		if earlier := c.gangs[k.lineage]; earlier != nil {
			c.closeJob(earlier)
		}
		since := c.turn.Now
		if c.opened == 0 {
			since = min(since, s.job.created)
		}
		j = c.addJob(s.id, k.lineage, since)
		j.kin, c.gangs[k.lineage] = k, j
	}
	s.enrolled = true
	c.touchJob(c.jobs[s.id])
}

// verdict is how the Job has ended, if it has.
func (s *submission) verdict() *model.Ending {
	switch {
	case s.outcome != nil && s.outcome.State == model.Failed && s.failure.State != "":
		return &s.failure
	case s.outcome == nil && (s.deleted || s.job.over):
		return &model.Ending{State: model.Cancelled, Cause: model.CauseCancel, Message: "its Job was deleted"}
	}
	return s.outcome
}

// followSubmitted lets the Job, and not its pods, say when a submitted job is over.
// It reports whether that has settled the job for now.
func (c *cluster) followSubmitted(j *job) (settled bool) {
	s := c.batchJobs.submissions[j.lineage]
	if s == nil || j.owner.uid != "" && j.owner.uid != s.job.uid {
		return false
	}
	record, known := c.turn.Job(j.id)
	active := j.hasMember(func(p *pod) bool { return !p.leaving() })
	if s.restarts = record.Runs; j.countSeats((*seat).stays) > 0 {
		s.restarts--
	}
	if j.ending.State == model.Failed {
		s.failure = j.ending
	}
	ending := record.Ending != nil && record.Ending.State.Ended()
	verdict := s.verdict()
	if verdict == nil && s.marked == nil && (ending || !known && j.offered != nil) {
		s.marked = map[types.UID]bool{}
	}
	if verdict == nil && s.marked != nil {
		c.markEnded(s, j)
	}
	switch {
	case !known && (verdict != nil || s.marked != nil):
		return j.offered == nil && len(j.members) > 0 // Stragglers of a job that is over begin no new one.
	case verdict != nil && !active && !ending:
		c.halt(j, *verdict)
	case verdict != nil || ending:
	case len(j.members)+len(j.seats) == 0:
		c.awaitPods(s, j)
		return true
	case !active && record.Ending == nil && j.displacedAt == 0 && len(j.seats) > 0:
		return c.awaitVerdict(s, j)
	case !active && len(j.members) == 0:
		j.displacedAt = c.turn.Now // However long the pods took to go, their Job will replace them.
	}
	s.idleSince = 0
	return false
}

func (c *cluster) awaitPods(s *submission, j *job) {
	var spec model.JobSpec
	if j.offered != nil {
		spec = j.offered.Spec
	} else {
		spec, _ = c.foresee(j, s.job) // A fault is shown once there are pods.
	}
	j.hold = s.whyNoPods()
	c.propose(j, model.Offer{Spec: spec, Gate: j.hold})
}

func (s *submission) whyNoPods() *model.Reason {
	what, advice := "has no pods yet", "if that lasts, see whether a ResourceQuota holds them back, or 'kubectl describe job'"
	switch {
	case s.suspended:
		what, advice = "is suspended", "set its spec.suspend to false"
	case s.restarts > 0:
		what = "has yet to replace its pods, which it does after a back-off"
	}
	reason := awaiting("its Job %s %s", s.job.Name, what)
	reason.Advice = advice
	return reason
}

// awaitVerdict gives the Job a moment. One that says nothing is backing off before a retry.
func (c *cluster) awaitVerdict(s *submission, j *job) (waits bool) {
	s.idleSince = cmp.Or(s.idleSince, c.turn.Now)
	if due := s.idleSince.Add(verdictPatience); c.turn.Now < due {
		c.remind(j, due)
		return true
	}
	if s.idleSince = 0; j.ending.State != model.Succeeded {
		c.displace(j)
	}
	return false
}

// markEnded has the Job fail, for a job that the scheduler ended: at its time limit, say. It has no right to the Job itself.
func (c *cluster) markEnded(s *submission, j *job) {
	for p := range j.members {
		if s.marked[p.uid] {
			continue
		}
		s.marked[p.uid] = true
		api, id, unplaced := c.backend.api, s.id, p.waits()
		c.backend.sendAbout(p.podFacts, "the Job of an ended job could not be made to fail",
			func(ctx context.Context, pod *object) error { return api.markEnded(ctx, pod, id, unplaced) })
	}
}
