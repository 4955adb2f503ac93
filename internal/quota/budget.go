package quota

import (
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// budget is the GPU time that a queue has spent, as of its history's time.
type budget struct {
	spent model.GPUTime
	// period caches the budget's window, which takes a calendar to find.
	periodStart, periodEnd model.Time
}

// Spent returns the GPU time that q has used in the present period of its budget.
func (q *Queue) Spent() model.GPUTime {
	if q.Settings.Budget == nil {
		return 0
	}
	q.Renews()
	since, spent := q.at, q.spent
	if since < q.periodStart {
		since, spent = q.periodStart, 0
	}
	return spent + model.GPUTimeOf(q.Present.At(resource.GPUIndex), q.tree.now.Sub(since))
}

// Renews returns when the present period of q's budget ends.
func (q *Queue) Renews() model.Time {
	if now := q.tree.now; now >= q.periodEnd || now < q.periodStart {
		q.periodStart, q.periodEnd = q.Settings.Budget.Window(now)
	}
	return q.periodEnd
}

func (q *Queue) budgetLeft() model.GPUTime {
	return model.GPUTimeOf(resource.Amount(q.Settings.Budget.GPUHours), model.Hour) - q.Spent()
}

// Overspent returns the deepest queue above leaf q whose budget is spent, or nil.
func (q *Queue) Overspent() *Queue {
	for ; q != nil; q = q.Parent {
		if q.Settings.Budget != nil && q.budgetLeft() <= 0 {
			return q
		}
	}
	return nil
}

// RunsOut returns the first time at which a budget above leaf q is spent, at the present rate.
func (q *Queue) RunsOut() model.Time {
	first := model.Never
	for ; q != nil; q = q.Parent {
		if rate := model.GPUTime(q.Present.At(resource.GPUIndex)); q.Settings.Budget != nil && rate > 0 {
			first = min(first, q.tree.now.Add(model.Duration((q.budgetLeft()-1)/rate+1)))
		}
	}
	return first
}
