package job

import (
	"fmt"
	"slices"

	"allot.dev/allot/internal/engine/state"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/sorted"
)

// ReleaseDependents lets the jobs that waited for ended ones into line, or cancels them.
func (l *Runner) ReleaseDependents() {
	for len(l.concluded) > 0 {
		first := l.concluded[0]
		l.concluded = l.concluded[1:]
		for _, j := range slices.Clone(first.Dependents) {
			l.Update(j, func() {
				j.Unmet = sorted.Without(j.Unmet, first)
				if first.State != model.Succeeded {
					l.Halt(j, brokenDependency(first.Spec.ID, first.State))
				}
			})
		}
	}
}

func brokenDependency(id model.JobID, ended model.State) model.Ending {
	return model.Ending{
		State: model.Cancelled, Cause: model.CauseDependency,
		Message: fmt.Sprintf("it was to run after job %s, which ended %s", id, ended),
	}
}

// Link makes a job wait for those of its dependencies that have not ended.
func (l *Runner) Link(j *state.Job) {
	for _, after := range j.Spec.After {
		if first := l.Jobs[after.Job]; first != nil && first.Seq < j.Seq && !slices.Contains(j.Unmet, first) {
			j.Unmet = append(j.Unmet, first)
			first.Dependents = sorted.Insert(first.Dependents, j, state.BySeq)
		}
	}
}

// Enrol puts a job that was admitted in line, or cancels it if a job that it was to follow has failed.
func (l *Runner) Enrol(j *state.Job, submitted model.Time) {
	j.Seq, j.Submitted, j.Since = l.NextTick(), submitted, submitted
	l.Add(j)
	l.TakeTurn(j, false)
	for g := 0; j.Needs != nil && g < len(j.Spec.Groups); g++ {
		l.Cluster.Observe(j.Needs.Shapes[g], j.Spec.Groups[g].Count)
	}
	l.Update(j, func() {
		l.SetState(j, model.Pending, model.Event{Priority: j.Spec.Priority})
		l.Link(j)
		for _, after := range j.Spec.After {
			if after.Ended.Ended() && after.Ended != model.Succeeded {
				l.Halt(j, brokenDependency(after.Job, after.Ended))
				return
			}
		}
	})
}
