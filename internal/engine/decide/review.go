package decide

import (
	"allot.dev/allot/internal/engine/pending"
	"allot.dev/allot/internal/engine/preempt"
	"allot.dev/allot/internal/engine/state"
	"allot.dev/allot/internal/model"
)

// A review lets every class look for reserved room and for victims, so no change can be overlooked for longer than
// the time between two. While classes times nodes is at most smallLine, one follows every change at once.
// Beyond that, it follows on the next minute.
const (
	smallLine   = 256
	reviewEvery = model.Minute
	// Shares also drift while nothing changes. The first review for that is after firstDrift, and each is half as late again.
	firstDrift = 10 * model.Minute
)

func (d *Scheduler) small() bool { return d.Line.Len()*len(d.Cluster.Nodes()) <= smallLine }

func (d *Scheduler) reviewIsDue() bool { return d.ReviewAt <= d.Now || (d.unreviewed && d.small()) }

func (d *Scheduler) noteChange(atOnce bool) {
	d.ChangedAt, d.unreviewed = d.Now, true
	if d.ReviewAt = min(d.ReviewAt, d.Now.Floor(reviewEvery).Add(reviewEvery)); atOnce {
		d.ReviewAt = d.Now
	}
}

// planReview adds the reviews that time alone calls for: as shares drift, and when a budget renews.
func (d *Scheduler) planReview() {
	root := d.Root()
	if root.WaitingJobs == 0 && d.Line.Len() == 0 {
		d.ReviewAt = model.Never
		return
	}
	if d.Tree.Remembers() && root.RunningJobs > 0 && d.Line.Len() > 0 {
		after := firstDrift
		for d.ChangedAt.Add(after) <= d.Now {
			after += after / 2
		}
		if after/8 < d.Policy.HalfLife {
			d.ReviewAt = min(d.ReviewAt, d.ChangedAt.Add(after))
		}
	}
	for _, q := range d.Budgeted {
		if q.WaitingJobs > 0 && q.Overspent() == q.Queue {
			d.ReviewAt = min(d.ReviewAt, q.Renews())
		}
	}
}

func (d *Scheduler) review() {
	d.ReviewAt, d.unreviewed = model.Never, false
	for _, r := range d.Claims {
		d.markDue(r)
		r.Reviewed = true
	}
	if d.small() {
		for _, r := range d.Reservations {
			d.markDue(r)
		}
		for c := range d.Line.All() {
			d.Line.Mark(c, pending.Everything)
		}
		return
	}
	// Most of a long line has no prospect, and is not worth a turn.
	prospects, openings := preempt.NewProspects(d.State), d.NewOpenings()
	mayEvict := d.Evicting < d.Policy.MaxEvicting
	// Any job may ask for a move, and of those that ask alike only the oldest needs to.
	oldest := map[*state.Ask]*pending.Class{}
	for c := range d.Line.All() {
		b := d.Line.Bid(c)
		var looks pending.Looks
		switch {
		case b.Owed > 0 || b.Job.Reservation != nil:
			looks = pending.Everything
		case mayEvict && prospects.Has(b):
			looks = pending.Victims
		case mayEvict && len(d.Movable) > 0 && (oldest[c.Ask] == nil || b.Job.Seq < oldest[c.Ask].First().Seq):
			oldest[c.Ask] = c
		}
		if looks&pending.ReservedRoom == 0 && openings.Has(b) {
			looks |= pending.ReservedRoom
		}
		if looks != 0 {
			d.Line.Mark(c, looks)
		}
	}
	for _, c := range oldest { // Marks have no order.
		d.Line.Mark(c, pending.Victims)
	}
	for _, r := range d.Reservations {
		if d.lapsed(r) {
			d.markDue(r)
		}
	}
}
