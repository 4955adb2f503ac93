package engine

import (
	"fmt"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

// mostAmendments bounds how often one search starts over after its plan broke a rule.
const mostAmendments = 8

// eviction is a complete plan: who leaves, and where the taker and those who move go.
type eviction struct {
	bid     *bid
	holds   []hold
	victims []*victim
	moves   []move
	// readyAt is when all of the victims may be given notice.
	readyAt model.Time
	// outOfRank says that the plan may not raise the count of covered jobs; see docs/policy.md.
	outOfRank bool
}

type move struct {
	job    *job
	option int
	holds  []hold
}

// searchRules are what a caller relaxes.
type searchRules struct {
	// followsUp says that the room being freed was cleared for this very job, on the nodes in heldBefore.
	followsUp  bool
	heldBefore []*placement.Node
	// instead says that the job could evict otherwise, so it may at least claim room that is being freed.
	instead bool
	// These two are for explanations, whose plans are not carried out.
	ignoreMinRuntime, ignoreBudgets bool
}

// reach is how far a search goes; each is tried only if the one before found no plan.
type reach struct {
	// swap: a covered job may go if an equal one takes its seat, and an unstarted claim may be revoked.
	swap bool
	// hopeful: the taker counts on being within its guarantee once its own lesser jobs are gone.
	hopeful bool
	move    bool
}

// search is one look for victims. It tries them by taking them out of the books, and gives all back.
type search struct {
	*Engine
	searchRules
	reach
	bid    *bid
	view   placement.Books
	books  quota.Books
	demand resource.Demand
	// owed and fair are the depths down to which the taker is taken to end within a guarantee, and a fair share.
	owed, fair int
	// patient searches count on victims that have yet to reach minRuntime.
	patient bool
	banned  []*job

	victims  []*victim
	swaps    []swap
	scope    *placement.Node
	cappedAt *queue
}

// evictFor makes room for a bid by eviction, if the rules allow a plan.
func (e *Engine) evictFor(b *bid) bool {
	plan := e.planEviction(b, searchRules{})
	if plan != nil && e.undoesItsCause(b) {
		return false
	}
	if plan != nil {
		plan = e.gentlest(plan, searchRules{})
	}
	// A claim for growth is either one step or past recall, because planning again would give up its cleared room.
	if claim := b.job.claim(); plan != nil && claim != nil && (claim.tentative() || e.mustWait(plan)) {
		return false
	}
	if plan != nil {
		e.carryOut(plan)
	}
	return plan != nil
}

func (e *Engine) planEviction(b *bid, rules searchRules) *eviction {
	j := b.job
	if j.Spec.Meek {
		b.lack = lack{crosses: b.owed > 0} // Its guarantee still lets it use reserved room.
		return nil
	}
	fair := 0
	if j.leaf.Rebalances && !j.filed.barred {
		fair = j.leaf.Fair(b.demand)
	}
	crosses, outranksOwn := b.owed > 0 || fair > 0, j.leaf.runsBelow(j.priority())
	entitled := crosses || outranksOwn || rules.followsUp || rules.instead || (j.reservation != nil && !j.reservation.Firm)
	mayMove := len(e.movable) > 0 && !j.filed.barred && len(j.workers) == 0
	b.lack = lack{crosses: crosses, anything: mayMove || j.leaf.Rebalances || len(e.disruption) > 0}
	if !entitled && !mayMove {
		return nil
	}
	guarantor := j.leaf.Guarantor()
	if outranksOwn && guarantor != nil && guarantor.Depth > b.owed {
		b.lack.hopes, b.lack.anything = true, b.lack.anything || guarantor != j.leaf.Queue
	}
	defer e.lower(e.lift(b, true))
	e.stiffen(b, 1)
	defer e.stiffen(b, -1)
	for _, r := range [...]reach{{}, {swap: true}, {hopeful: true}, {swap: true, move: true}} {
		s := search{Engine: e, searchRules: rules, reach: r, bid: b, demand: b.demand, owed: b.owed, fair: fair}
		s.chooseBooks()
		switch {
		case r.move && !mayMove, !r.move && !entitled:
			continue
		case r.hopeful:
			if !b.lack.hopes || !s.worthHoping(guarantor) {
				continue
			}
			b.lack.anything = true
		case r.swap && !r.move && (!crosses || len(e.borrowers)+len(e.claims) == 0):
			continue
		}
		if plan := s.run(); plan != nil && (entitled || len(plan.moves) > 0) {
			return plan
		}
	}
	return nil
}

func (s *search) chooseBooks() {
	s.view, s.books = planned|placement.Held, quota.Held
	switch {
	case s.bid.owed > 0 || s.followsUp: // Room that was firm does not fall behind soft reservations.
		s.view, s.books = planned, quota.Firm
	case s.bid.job.pinned():
		s.view, s.books = planned|soft, quota.Held|quota.Lent
	}
	s.patient = s.ignoreMinRuntime || (s.bid.owed > 0 && !s.move)
}

// worthHoping reports whether the taker's own lesser jobs, on nodes that it could clear,
// hold enough that it would be within a guarantee without them.
func (s *search) worthHoping(guarantor *quota.Queue) bool {
	taker, lack := s.bid.job, &s.bid.lack
	s.owed = guarantor.Depth
	// Under a max, any of them may be needed, wherever it runs.
	capped := len(taker.leaf.capped) > 0
	var seen []*placement.Node
	for _, j := range taker.leaf.runningBelow(taker.priority()) {
		if !s.reachable(j) {
			continue
		}
		if capped {
			lack.lesser = lack.lesser.Plus(j.filed.holds, 1)
			continue
		}
		for _, w := range j.workers {
			n := w.alloc.Node
			if !slices.Contains(seen, n) && slices.ContainsFunc(s.bid.request.Parts, func(p placement.Part) bool { return s.worthClearing(n, p.Shape, 0) }) {
				seen = append(seen, n)
				lack.addHope(s.lesserOn(n, taker), s.bid.workers())
			}
		}
	}
	return lack.lesser != nil && taker.leaf.coversWithout(lack.lesser, s.demand)
}

// run makes a plan and judges it. Where it breaks a rule, the search drops what it wrongly assumed and starts over.
func (s *search) run() *eviction {
	for range mostAmendments {
		plan, amended := s.attempt()
		if !amended {
			return plan
		}
	}
	return nil
}

func (s *search) attempt() (plan *eviction, amended bool) {
	defer s.giveBackTo(0)
	taker, request := s.bid.job, &s.bid.request
	if !s.clearNodes() {
		return nil, false
	}
	// From here on, what may go wrong is not a matter of nodes alone.
	if s.bid.lack.anything = true; !s.clearQuota() {
		return nil, false
	}
	met := func() bool {
		s.steps += s.bid.workers()
		return !s.blocked(taker, s.demand, s.books) && s.cluster.Fits(request, s.view)
	}
	s.spare(0, met)
	s.shrinkInstead(met)
	allocs := s.cluster.Place(request, s.view)
	if allocs == nil {
		return nil, false
	}
	plan = &eviction{bid: s.bid, holds: s.bid.holds(allocs), victims: slices.Clone(s.victims), readyAt: s.now}
	charge := chargeOf(plan.holds)
	if s.blocked(taker, charge, s.books) {
		amended, s.demand = !slices.Equal(charge, s.demand), charge
		return nil, amended
	}
	if s.gate(taker, charge) != nil {
		return nil, false
	}
	defer s.unplaceMovers(plan)
	if !s.placeMovers(plan, charge) || !s.judge(plan, charge) {
		return nil, true
	}
	owed := taker.leaf.Owed(charge)
	waits := plan.readyAt > s.now || (len(plan.moves) > 0 && plan.jobs() > s.policy.MaxEvicting-s.evicting)
	if (s.bid.owed > 0 && owed == 0) || (waits && !s.ignoreMinRuntime && (owed == 0 || len(plan.moves) > 0)) {
		return nil, false
	}
	return plan, false
}

// placeMovers finds new room for each victim that is only to move, or bans the first for which there is none.
func (s *search) placeMovers(plan *eviction, charge resource.Demand) bool {
	if !s.move {
		return true
	}
	s.book(plan.holds, placement.Claimed)
	s.bid.job.leaf.Try(charge, 1)
	defer s.book(plan.holds, 0)
	defer s.bid.job.leaf.Try(charge, -1)
	for _, v := range slices.Backward(plan.victims) {
		if v.cause == model.CauseMove && !s.placeMover(plan, v.job) {
			s.banned = append(s.banned, v.job)
			return false
		}
	}
	return true
}

func (s *search) placeMover(plan *eviction, j *job) bool {
	counts := make([]int, len(j.Spec.Groups))
	for _, w := range j.workers {
		if w.stays() {
			counts[w.Group]++
		}
	}
	if len(j.Finished) > 0 || !j.suffices(counts) {
		return false
	}
	for option, shapes := range j.options {
		a := s.ask(j, shapes, counts)
		allocs := s.cluster.Place(&a.request, planned|soft)
		if allocs == nil {
			continue
		}
		holds := a.holds(allocs)
		if charge := chargeOf(holds); !s.blocked(j, charge, quota.Held) && (j.cover() == 0 || j.leaf.Owed(charge) >= j.cover() || slices.Equal(charge, j.filed.holds)) {
			s.book(holds, placement.Claimed)
			j.leaf.Try(charge, 1)
			plan.moves = append(plan.moves, move{j, option, holds})
			return true
		}
	}
	return false
}

func (s *search) unplaceMovers(plan *eviction) {
	for _, m := range plan.moves {
		s.book(m.holds, 0)
		m.job.leaf.Try(chargeOf(m.holds), -1)
	}
}

// judge holds each victim of the final plan to the rule for its reason. If one fails,
// it amends the search and returns false.
func (s *search) judge(plan *eviction, charge resource.Demand) bool {
	leaf := s.bid.job.leaf
	owed := leaf.Owed(charge)
	for _, v := range plan.victims {
		unprotected := true
		switch own := v.job.leaf; v.cause {
		case model.CauseReclaim:
			if owed <= v.meet {
				s.owed = owed
				return false
			}
			unprotected = v.job.trial.whole && v.single != nil || own.Owed(s.putBack(v)) <= v.meet
		case model.CauseRebalance:
			if fair := leaf.Fair(charge); fair <= v.meet {
				s.fair = fair
				return false
			}
			unprotected = v.job.trial.whole && v.single != nil || max(own.Owed(s.putBack(v)), own.Fair(s.putBack(v))) <= v.meet
		case model.CausePriority:
			unprotected = v.cover <= owed || !s.bid.job.filed.barred
		case model.CauseBackfill:
			unprotected = own == leaf || own.Owed(s.putBack(v)) == 0
		default:
		}
		if !unprotected {
			s.banned = append(s.banned, v.job)
			return false
		}
		inRank := v.cause == model.CauseReclaim || (v.cause == model.CausePriority && v.cover <= owed)
		plan.outOfRank = plan.outOfRank || !inRank
		plan.readyAt = max(plan.readyAt, v.readyAt, s.settlesAt(v))
	}
	return true
}

// putBack returns what a victim's queue would regain if it were spared.
func (s *search) putBack(v *victim) resource.Demand {
	demand := v.demand
	if v.single == nil && v.job.trial.singles > 0 {
		for _, other := range s.victims {
			if other.job == v.job && other != v {
				demand = demand.Plus(other.demand, 1)
			}
		}
	}
	return demand
}

// settlesAt returns when the tentative claims that share a victim's node or limit are planned again.
// Until then their room counts twice, and the victim may only seem to be needed.
func (s *search) settlesAt(v *victim) (at model.Time) {
	if len(s.claims) == 0 {
		return 0
	}
	consider := func(r *reservation) {
		if r.tentative() && r.holds[0].alloc.Books() != 0 {
			at = max(at, r.ReviewAt)
		}
	}
	for _, w := range v.workers {
		for _, r := range s.host(w.alloc.Node).reservations {
			consider(r)
		}
	}
	if q := s.cappedAt; q != nil {
		for _, r := range s.claims {
			if r.job.leaf.At(q.Depth) == q.Queue {
				consider(r)
			}
		}
	}
	return at
}

func (s *search) namedFirst(a, b quota.Block) bool {
	return resource.CompareNames(s.reg.Name(a.Index), s.reg.Name(b.Index)) < 0
}

// byJob returns the victims of a plan, those of one job together, in the order of their first.
func (p *eviction) byJob() (groups [][]*victim) {
	place := make(map[*job]int, len(p.victims))
	for _, v := range p.victims {
		i, ok := place[v.job]
		if !ok {
			i, place[v.job], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], v)
	}
	return groups
}

func (p *eviction) jobs() int { return len(p.byJob()) }

// undoesItsCause reports whether only reservations keep a bid from free room, and its claim would put the holder
// of one over a limit that they share. That reservation would then be dropped, and the eviction be wasted.
func (e *Engine) undoesItsCause(b *bid) bool {
	j := b.job
	if len(j.filed.accounts) == 0 || len(e.reservations) == 0 || e.blocked(j, b.demand, quota.Firm|quota.Present) || !e.cluster.Fits(&b.request, loose) {
		return false
	}
	count := func(sign int) {
		for _, a := range j.filed.accounts {
			a.running += sign * (1 - j.filed.running)
			a.used.Add(b.demand, sign)
		}
	}
	count(1)
	defer count(-1)
	return slices.ContainsFunc(e.reservations, func(r *reservation) bool { return r.job != j && e.gate(r.job, r.demand) != nil })
}

// gentlest returns the plan, or one for another of its job's choices of model that takes only some of the same workers.
func (e *Engine) gentlest(plan *eviction, rules searchRules) *eviction {
	j, first := plan.bid.job, plan.bid
	rules.instead = true
	for _, other := range j.filed.classes {
		if other.option == first.option || other.group != first.groups[0] {
			continue
		}
		if b := e.newBid(j, other.kind.ask, other.option); e.gate(j, b.demand) == nil {
			if found := e.planEviction(b, rules); found != nil && found.sparesSomeOf(plan) {
				plan = found
			}
		}
	}
	return plan
}

func (p *eviction) sparesSomeOf(other *eviction) bool {
	taken := map[*worker]bool{}
	for _, v := range other.victims {
		for _, w := range v.workers {
			taken[w] = true
		}
	}
	for _, v := range p.victims {
		if v.claim != nil || slices.ContainsFunc(v.workers, func(w *worker) bool { return !taken[w] }) {
			return false
		}
		for _, w := range v.workers {
			delete(taken, w)
		}
	}
	return len(taken) > 0
}

// mustWait reports whether some victim of a plan could not have its notice now.
func (e *Engine) mustWait(plan *eviction) bool {
	slots := e.policy.MaxEvicting - e.evicting
	for _, victims := range plan.byJob() {
		if victims[0].claim == nil && !victims[0].job.filed.evicting {
			if slots--; slots < 0 {
				return true
			}
		}
	}
	return plan.readyAt > e.now
}

// carryOut gives notice to as many victims as may stop now, and holds the room for the taker.
// The rest are only doomed: the plan is made again when their time comes.
func (e *Engine) carryOut(plan *eviction) {
	taker := plan.bid.job
	var doomed []model.JobID
	for _, victims := range plan.byJob() {
		j := victims[0].job
		switch {
		case victims[0].claim != nil:
			e.update(j, func() { e.release(j) })
			e.emitFor(j, model.Event{Topic: model.TopicReservation, Message: "loses the room held for it to a job within its guarantee"})
		case plan.readyAt > e.now || (e.evicting >= e.policy.MaxEvicting && !j.filed.evicting):
			doomed = append(doomed, j.Spec.ID)
		default:
			e.evict(victims, plan)
			if plan.outOfRank {
				taker.Pushed = e.epoch
			}
		}
	}
	e.claimRoom(taker, plan.bid.option, plan.holds, doomed, plan.readyAt)
}

// evict gives one job its notice: for all its workers, or for some spare ones.
func (e *Engine) evict(victims []*victim, plan *eviction) {
	j, taker := victims[0].job, plan.bid.job
	var workers []*worker
	var gpus resource.Amount
	main := victims[0]
	for _, v := range victims {
		for _, w := range v.swaps {
			e.tree.Swap(w.leaving, w.standIn)
			w.standIn.Leaf.Settle()
		}
		e.drawBudgets(v, 1)
		workers, gpus = append(workers, v.workers...), gpus+v.demand.At(resource.GPUIndex)
		if v.single == nil {
			main = v
		}
	}
	slices.SortFunc(workers, compareWorkers)
	e.publish()
	e.update(j, func() {
		if j.Pushed == e.epoch {
			j.Barred = e.epoch
		}
		j.Evictions++
		j.LastEviction = &model.Eviction{
			At: e.now, Cause: main.cause, For: taker.Spec.ID, ForName: taker.name(), ForQueue: taker.Spec.Queue,
			GPUs: model.Decimal(gpus), Ran: e.now.Sub(j.Started), Checkpoint: j.Spec.Checkpoint,
		}
		event := model.Event{Cause: main.cause, For: taker.name(), ForID: taker.Spec.ID}
		if main.single != nil {
			event.Message = fmt.Sprintf("gives up %d of %d workers", len(workers), len(j.workers))
		}
		e.preempt(j, event)
		if main.single != nil {
			e.stop(workers, main.cause)
			return
		}
		e.halt(j, model.Ending{State: model.Pending, Cause: main.cause})
		if i := slices.IndexFunc(plan.moves, func(m move) bool { return m.job == j }); i >= 0 {
			e.claimRoom(j, plan.moves[i].option, plan.moves[i].holds, nil, 0)
		}
	})
}
