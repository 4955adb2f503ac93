package quota

import (
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// history is what a queue did. past and spent stand as of at; since then its use has not changed.
type history struct {
	standing
	// Turn is the engine's tick at the queue's last start, or when it began to wait if that is later.
	Turn      uint64
	LastStart model.Time

	past       Fraction
	spent      model.GPUTime
	at         model.Time
	isRecorded bool
	// period caches the budget's window, which takes a calendar to find.
	periodStart, periodEnd model.Time
}

// SetTime tells the tree the time of the changes and questions that follow.
func (t *Tree) SetTime(now model.Time) { t.now = now }

func (t *Tree) remembers() bool { return t.policy.HalfLife > 0 && t.policy.HalfLife != model.Forever }

// accrue brings the history up to now. It must be called before the queue's use changes.
func (q *Queue) accrue() {
	t := q.tree
	if q.at == t.now || q.Parent == nil || (!t.remembers() && q.Settings.Budget == nil) {
		return
	}
	q.past, q.spent, q.at = q.pastAt(t.now), q.Spent(), t.now
	if t.remembers() {
		t.demandEpoch++ // Fair shares follow the past.
	}
	q.record()
}

// pastAt returns the average of the queue's surplus, in which older times count for less.
func (q *Queue) pastAt(now model.Time) Fraction {
	t := q.tree
	if !t.remembers() {
		return 0
	}
	decay := func(f Fraction) Fraction {
		return Fraction(Decay(resource.Amount(f), now.Sub(q.at), t.policy.HalfLife))
	}
	current := q.surplus()
	return decay(q.past) + current - decay(current)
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

// TakeTurn sends q to the back among its equals.
func (q *Queue) TakeTurn(tick uint64, started bool) {
	q.Turn = tick
	if started {
		q.LastStart = q.tree.now
	}
	q.record()
}

func (q *Queue) record() {
	if !q.isRecorded && q.Parent != nil {
		q.isRecorded = true
		q.tree.recorded = append(q.tree.recorded, q)
	}
}

// Record returns q's history.
func (q *Queue) Record() model.QueueRecord {
	path := q.Path
	if q.Removed && q.tree.byPath[path] != nil {
		path += "/" // It shares its path with the queue that it became.
	}
	return model.QueueRecord{Queue: path, Turn: q.Turn, LastStart: q.LastStart, Past: int64(q.past), Spent: q.spent, At: q.at}
}

// Load gives every queue its recorded history, once the shares are back in place.
func (t *Tree) Load(records map[model.QueuePath]model.QueueRecord) {
	for _, q := range t.Queues[1:] {
		r := records[q.Record().Queue]
		if r.At == 0 && t.now > 0 && r.Turn == 0 {
			r.At = t.now
		}
		q.Turn, q.LastStart, q.past, q.spent, q.at = r.Turn, r.LastStart, Fraction(r.Past), r.Spent, r.At
		q.standingKnown = false
	}
}

// Close brings every history up to now, before the rules that it accrues by change.
func (t *Tree) Close() {
	for _, q := range t.Queues[1:] {
		q.accrue()
		q.at = t.now
	}
}

// Recorded hands over the queues whose history changed since the last call.
func (t *Tree) Recorded() []*Queue {
	recorded := t.recorded
	t.recorded = nil
	for _, q := range recorded {
		q.isRecorded = false
	}
	return recorded
}
