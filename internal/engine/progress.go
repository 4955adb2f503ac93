package engine

import "allot.dev/allot/internal/model"

// ReportProgress takes a back end's word on a job that holds room, and ignores it for one that does not or is stopping.
// A run that stays partly bound, or short of running workers, is rolled back and tried again after a pause.
func (e *Engine) ReportProgress(now model.Time, id model.JobID, progress model.Progress) {
	e.advance(now)
	if j := e.state.Jobs[id]; j != nil && j.Active() {
		e.runner.ReportProgress(j, progress)
	}
}
