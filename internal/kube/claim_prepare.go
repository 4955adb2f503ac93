package kube

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"allot.dev/allot/internal/model"
)

// planningSlice is how long one turn may go on choosing devices.
const planningSlice = 50 * time.Millisecond

// A hitch is why a seated pod cannot be bound now.
type hitch struct {
	why string
	// fatal says that the seat is of no use, and waiting will not help.
	fatal bool
}

func waitFor(format string, args ...any) *hitch { return &hitch{why: fmt.Sprintf(format, args...)} }

func giveUp(format string, args ...any) *hitch {
	return &hitch{why: fmt.Sprintf(format, args...), fatal: true}
}

// provide gets the claims of a job's seated pods ready, and returns the test of whether a pod may be bound.
// Nothing is written until the whole minimum has a plan, and no pod is bound until all its claims are written.
func (c *cluster) provide(j *job) (ready func(*pod) bool) {
	if !j.hasMember(func(p *pod) bool { return p.supply != nil && !p.bound() }) {
		return func(*pod) bool { return true }
	}
	none := func(*pod) bool { return false }
	if c.turn.Engine == nil {
		c.backend.post(func(c *cluster) { c.touchJob(j) })
		return none
	}
	if record, _ := c.turn.Job(j.id); record.Ending != nil {
		return none
	}
	var pods []*pod
	for _, s := range j.seats {
		if s.stays() && s.pod.supply != nil && !s.pod.bound() && !s.pod.waits() {
			pods = append(pods, s.pod)
		}
	}
	slices.SortFunc(pods, precedes)

	c.planAll(j, pods)
	if !j.hasQuorum(func(p *pod) bool { return p.supply == nil || p.supply.seat == p.seat }) {
		return none
	}
	prepared := map[*pod]bool{}
	ready = func(p *pod) bool { return p.supply == nil || p.calling || prepared[p] }
	var overdue []*pod
	for _, p := range pods {
		if p.supply.seat == nil || p.calling {
			continue
		}
		c.commit(j, p)
		h := c.checkClaims(p)
		due := p.supply.since.Add(c.settings.ClaimTimeout)
		switch p.seat.hitch = h; {
		case h == nil:
			prepared[p] = true
		case h.fatal:
			c.setBack(p, h.why, model.Second)
		case c.turn.Now < due:
			c.remind(j, due)
		default:
			overdue = append(overdue, p)
		}
	}
	whole := j.hasQuorum(ready)
	for _, p := range overdue {
		why := fmt.Sprintf("pod %s has waited %s for %s", p.Name, c.settings.ClaimTimeout, p.seat.hitch.why)
		if !whole {
			c.turn.ReportProgress(c.turn.Now, j.id, model.Progress{Failure: why, GangTimeout: c.settings.GangTimeout})
			break
		}
		c.setBack(p, why, c.settings.GangTimeout)
	}
	if !whole || !c.recheck(j, ready) {
		return none
	}
	return ready
}

// recheck unseats the pods whose nodes have changed while the claims were written, and reports whether there were none.
func (c *cluster) recheck(j *job, ready func(*pod) bool) (intact bool) {
	intact = true
	for _, s := range j.sortedSeats() {
		if p := s.pod; s.stays() && !p.waits() && !p.bound() && !p.calling && ready(p) && !c.stillRoom(s, p) {
			c.setBack(p, fmt.Sprintf("node %s no longer has room for it", s.node), 0)
			intact = false
		}
	}
	return intact
}

// stillRoom leaves out what the pod's claims ask for, since it has that already.
func (c *cluster) stillRoom(s *seat, p *pod) bool {
	return c.usable(s.node) && c.turn.WouldFit(s.ref, model.Shape{Resources: p.requests, NodeSet: p.demands.nodes.key, Marks: p.marks, Rules: p.rules})
}

// hasQuorum reports whether each group's minimum has a seat with such a pod.
func (j *job) hasQuorum(such func(*pod) bool) bool {
	count := make([]int, len(j.groups))
	for _, s := range j.seats {
		if p := s.pod; p != nil && !p.waits() && (p.bound() || such(p)) {
			count[s.ref.Group]++
		}
	}
	for g, group := range j.groups {
		if count[g] < group.Least() {
			return false
		}
	}
	return j.hold == nil
}

func (c *cluster) planAll(j *job, pods []*pod) {
	advanced := false
	for _, p := range pods {
		if p.supply.standing != unplanned {
			continue
		}
		if c.devices.planning > planningSlice {
			c.backend.post(func(c *cluster) { c.touchJob(j) })
			break
		}
		began := time.Now()
		h := c.planFor(p)
		c.devices.planning += time.Since(began)
		switch p.seat.hitch = h; {
		case h == nil:
			advanced = true
		case h.fatal:
			c.setBack(p, h.why, 0)
		default:
			c.remind(j, c.turn.Now)
		}
	}
	if advanced {
		for p := range j.members {
			if p.supply != nil {
				p.supply.setbacks = 0
			}
		}
	}
}

// planFor sets aside all that a pod's claims need on its node, or nothing.
func (c *cluster) planFor(p *pod) *hitch {
	s, n := p.supply, c.nodes[p.seat.node]
	if n == nil || s.ask == nil {
		return giveUp("its node or its claims have changed")
	}
	promise, h := c.planVolumes(p, n)
	if h != nil {
		return h
	}
	if h := c.planDevices(p, n); h != nil {
		return h
	}
	promise()
	s.seat = p.seat
	c.promote(p, planned)
	c.touch(p)
	return nil
}

// commit lets a planned pod's claims be written.
func (c *cluster) commit(j *job, p *pod) {
	if s := p.supply; s.standing == planned {
		s.since = c.turn.Now
		c.promote(p, committed)
		if slices.ContainsFunc(s.volumes, func(v *volumeClaim) bool { return v.facts != nil && !v.facts.bound }) {
			j.bindError, j.stalled = "", false // Provisioning has a time-out of its own.
			c.touchJob(j)
		}
	}
}

// checkClaims returns what still keeps a committed pod from being bound. It goes by what the watches show.
func (c *cluster) checkClaims(p *pod) *hitch {
	n := c.nodes[p.seat.node]
	if n == nil || !c.sets.byKey[p.demands.nodes.key].nodes[p.seat.node] {
		return giveUp("node %s no longer admits it", p.seat.node)
	}
	volumes, devices := c.checkVolumes(p, n), c.checkDevices(p)
	if volumes == nil || devices != nil && devices.fatal {
		return devices
	}
	return volumes
}

// setBack gives up a pod's seat, so that the engine finds it another. Setbacks in a row bring a growing pause.
func (c *cluster) setBack(p *pod, why string, pause model.Duration) {
	p.job.bindError = clip(why)
	c.unseat(p)
	s := p.supply
	if s == nil {
		return
	}
	if s.seat = nil; s.setbacks > 0 {
		pause = max(pause, doubling(s.setbacks, 30*model.Second))
	}
	s.setbacks++
	if pause > 0 {
		reason := &model.Reason{Kind: model.ReasonBackoff, Message: clip(why), Advice: "it is tried again shortly"}
		s.pause = reason
		c.tell(p, corev1.EventTypeWarning, "FailedScheduling", reason.Error())
		c.after(pause, func() {
			if s.pause == reason {
				s.pause = nil
				c.touch(p)
			}
		})
	}
}

// A writer makes one request at a time about a claim, and then waits until the watch shows its outcome.
type writer struct {
	calling bool
	// awaited is the version that the last request made.
	awaited  string
	failures int
	resting  bool
}

// pending reports whether the facts of this version may lack what was written.
func (w *writer) pending(version string) bool {
	if !w.calling && compareVersions(version, w.awaited) >= 0 {
		w.awaited = ""
	}
	return w.calling || w.awaited != ""
}

// wrote takes the outcome of a request on behalf of these users. again is called when the next may be due.
func (c *cluster) wrote(w *writer, users map[*pod]bool, version string, err error, again func()) {
	w.calling, w.awaited = false, version
	if again(); version != "" {
		w.failures = 0
		return
	}
	w.resting = true
	c.after(doubling(w.failures, 5*model.Second), func() {
		w.resting = false
		again()
	})
	if w.failures++; err == nil {
		return
	}
	c.backend.trouble("a claim could not be written", err)
	for p := range users {
		if p.supply.standing == committed && p.job != nil {
			p.job.bindError = clip(err.Error())
			c.touchJob(p.job)
		}
	}
}
