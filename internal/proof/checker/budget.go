package checker

import "allot.dev/allot/internal/model"

// spend charges running workers to budgets, up to a time. Every checked budget is by the day, in UTC.
func (c *Checker) spend(until model.Time) {
	midnight := until - until%model.Time(model.Day)
	all := c.workers.with(c.gone)
	for _, q := range c.queues {
		if midnight > c.now {
			q.used, q.spent = 0, 0
		}
		span := model.GPUTime(until - max(c.now, midnight))
		for _, w := range all {
			if !q.contains(w.job.queue) {
				continue
			}
			// No rule says whether a part of a card costs its compute, or what quota counts.
			if q.used += model.GPUTime(w.use[gpu]) * span; q.settings.Budget != nil {
				q.spent += model.GPUTime(w.compute()) * span
			}
		}
	}
}

func (q *queue) budget() (model.GPUTime, bool) {
	if q.settings.Budget == nil {
		return 0, false
	}
	return model.GPUTime(q.settings.Budget.GPUHours) * model.GPUTime(model.Hour), true
}
