package engine

import (
	"slices"
	"strconv"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/sorted"
)

// kind is what jobs have in common if they find free room alike, whatever their queue.
type kind struct {
	ask
	id       int
	key      string
	pinned   bool
	growing  bool
	limit    model.Duration
	classes  int
	watchers watchers
	capped   bool // one of them has been parked beneath a limit

	// unfit says that it found no room, and checked how many of the nodes that have gained room since it has seen.
	unfit    bool
	checked  int
	failedAt uint64 // the version at which it failed
}

type kindTable struct {
	byKey          map[string]*kind
	byID           []*kind
	freeIDs        []int
	unfit, watched []*kind
	keyText        []byte
}

// class is the waiting jobs of one leaf that can only fare alike, so that the first speaks for all.
type class struct {
	classKey
	jobs []*job // in the order of compareInClass

	lanes   lanes // those that it stands in
	starved bool
	// since and orderAt are those of its first job, kept here so that a leaf is indexed without a look at any job.
	since, orderAt model.Time
	// passes and mayReserve follow from its leaf's reservations, as they were at that version of them.
	passes     bool
	mayReserve lanes
	judgedAt   uint64
	sleep
}

type classKey struct {
	leaf     *queue
	kind     *kind
	option   int
	group    int // the first that it asks for
	priority model.Priority
	// user and array are set where a limit or the order tells them apart.
	user, array *account
	// alone is set for a job that has a reservation or is growing.
	alone        *job
	meek, barred bool
}

// enqueue puts a job in line for the workers that it lacks.
func (e *Engine) enqueue(j *job) {
	if j.sidelined() || j.shapes == nil || j.NotBefore > e.now || j.Ending != nil {
		return
	}
	if len(j.workers) == 0 {
		if j.claim() == nil {
			e.enqueueFor(j, j.needed())
		}
		return
	}
	if len(j.workers)+len(j.Finished) < j.Spec.Workers() || len(j.Spec.Groups) > 1 {
		for _, counts := range e.missing(j) {
			e.enqueueFor(j, counts)
		}
	}
}

// missing returns the steps by which a running job may grow: all that it lacks of its minimum, or one worker more.
func (e *Engine) missing(j *job) (steps [][]int) {
	if slices.ContainsFunc(j.workers, func(w *worker) bool { return !w.stays() }) {
		return nil
	}
	has, lacks := j.staying(), j.needed()
	if claim := j.claim(); claim != nil {
		for _, h := range claim.holds {
			has[h.group]++
		}
	}
	for g := range lacks {
		lacks[g] = max(lacks[g]-has[g], 0)
	}
	if slices.Max(lacks) > 0 {
		return [][]int{lacks}
	}
	// A job whose workers have begun to finish has no use for more, except where each is a pod that waits.
	if len(j.Finished) > 0 && !e.options.Patient {
		return nil
	}
	for _, slot := range j.Finished {
		has[slot.Group]++
	}
	for g, group := range j.Spec.Groups {
		if has[g] < group.Count {
			one := make([]int, len(has))
			one[g] = 1
			steps = append(steps, one)
		}
	}
	return steps
}

func (e *Engine) enqueueFor(j *job, counts []int) {
	key := classKey{leaf: j.leaf, priority: j.priority(), meek: j.Spec.Meek, barred: j.filed.barred}
	if j.leaf.tellsUsersApart() {
		key.user = j.leaf.account(j.Spec.User)
	}
	if array := j.Spec.Array; array != nil && array.Limit > 0 {
		key.array = e.arrays[array.ID]
	}
	if j.reservation != nil || len(j.workers) > 0 {
		key.alone = j
	}
	for option, shapes := range j.options {
		a := e.ask(j, shapes, counts)
		if len(j.options) > 1 && e.cluster.Possible(&a.request) != nil {
			continue
		}
		key.kind, key.option, key.group = e.kinds.intern(j, a), option, a.groups[0]
		c := e.classes[key]
		if c == nil {
			c = e.addClass(key)
		}
		c.jobs = sorted.Insert(c.jobs, j, compareInClass)
		if c.jobs[0] == j {
			c.noteFirst()
			e.wake(c)
		}
		j.filed.classes = append(j.filed.classes, c)
	}
}

func (c *class) noteFirst() {
	c.since, c.orderAt, c.judgedAt = c.jobs[0].Submitted, c.jobs[0].filed.orderAt, 0
}

func (e *Engine) addClass(key classKey) *class {
	c := &class{classKey: key}
	e.classes[key] = c
	c.kind.classes++
	c.leaf.classes = append(c.leaf.classes, c)
	for _, a := range c.accounts() {
		a.classes = append(a.classes, c)
	}
	return c
}

func (e *Engine) dropClass(c *class) {
	delete(e.classes, c.classKey)
	c.sleep = sleep{}
	c.leaf.classes = sorted.Without(c.leaf.classes, c)
	for _, a := range c.accounts() {
		a.classes = sorted.Without(a.classes, c)
	}
	if c.kind.classes--; c.kind.classes == 0 {
		e.kinds.drop(c.kind)
	}
}

// accounts returns those whose limits may block the class.
func (c *class) accounts() []*account {
	var accounts []*account
	for _, q := range [...]*queue{c.leaf.countsRunning, c.leaf.countsGPUs} {
		if q != nil {
			accounts = append(accounts, q.account(c.user.user))
		}
	}
	if c.array != nil {
		accounts = append(accounts, c.array)
	}
	return accounts
}

func (t *kindTable) intern(j *job, a ask) *kind {
	growing, limit := len(j.workers) > 0, coarse(j.limit())
	text := t.keyText[:0]
	for p, part := range a.request.Parts {
		text = append(text, part.Shape.Key()...)
		text = strconv.AppendInt(append(text, 0), int64(part.Count), 10)
		text = append(strconv.AppendInt(append(text, 0), int64(a.groups[p]), 10), 0)
	}
	text = append(append(text, a.request.Within...), 0)
	text = strconv.AppendBool(strconv.AppendBool(strconv.AppendBool(text, a.request.Spread), j.pinned()), growing)
	text = strconv.AppendInt(text, int64(limit), 10)
	if growing && a.request.Within != "" {
		text = strconv.AppendUint(append(text, 0), j.Seq, 10) // It has a domain of its own to stay in.
	}
	t.keyText = text
	if k := t.byKey[string(text)]; k != nil {
		return k
	}
	k := &kind{ask: a, id: len(t.byID), key: string(text), pinned: j.pinned(), growing: growing, limit: limit}
	if n := len(t.freeIDs); n > 0 {
		k.id, t.freeIDs = t.freeIDs[n-1], t.freeIDs[:n-1]
	} else {
		t.byID = append(t.byID, nil)
	}
	t.byKey[k.key], t.byID[k.id] = k, k
	return k
}

func (t *kindTable) drop(k *kind) {
	delete(t.byKey, k.key)
	t.byID[k.id], t.freeIDs = nil, append(t.freeIDs, k.id)
	t.unfit, t.watched = sorted.Without(t.unfit, k), sorted.Without(t.watched, k)
}

// coarse rounds a time limit up for backfill, so that limits of every length make only so many kinds.
func coarse(limit model.Duration) model.Duration {
	step := model.Day
	switch {
	case limit > 365*model.Day:
		return model.Forever
	case limit <= 2*model.Minute:
		step = model.Second
	case limit <= 12*model.Hour:
		step = model.Minute
	case limit <= 2*model.Day:
		step = 10 * model.Minute
	case limit <= 14*model.Day:
		step = model.Hour
	}
	return (limit + step - 1) / step * step
}
