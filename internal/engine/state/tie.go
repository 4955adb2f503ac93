package state

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/sorted"
)

// Tie books what a job's Tie keeps, or drops the Tie if its node is gone. The caller is updating the job.
func (s *State) Tie(j *Job) {
	j.kept = s.Cluster.Load(model.Placement{Node: j.Tie.Node, Resources: j.Tie.Keeps}, nil, nil)
	if j.kept == nil || j.kept.Node.Spec().Down {
		j.Tie, j.kept = nil, nil
		return
	}
	s.Cluster.Book(j.kept, Running)
	s.touch(j.kept.Node)
	h := s.Host(j.kept.Node)
	h.Tied = sorted.Insert(h.Tied, j, BySeq)
	j.chargeKept(1)
}

// Untie frees what a job's Tie keeps, and reports whether it had one. The caller is updating the job.
func (s *State) Untie(j *Job) bool {
	if j.kept == nil {
		return false
	}
	j.chargeKept(-1)
	s.Cluster.Book(j.kept, 0)
	s.touch(j.kept.Node)
	h := s.Host(j.kept.Node)
	h.Tied = sorted.Remove(h.Tied, j, BySeq)
	j.Tie, j.kept = nil, nil
	return true
}

// chargeKept counts what is kept against the maxima above the job. It is in no guarantee or share.
func (j *Job) chargeKept(sign int) {
	if j.kept != nil {
		j.Leaf.Book(quota.Present, j.Leaf.reg.Demand(j.Tie.Keeps), sign)
	}
}

// tied narrows a shape to the cards of a tie, less what the tie keeps for it already.
func tied(shape model.Shape, tie *model.Tie) model.Shape {
	shape.Node, shape.Cards, shape.Resources = tie.Node, tie.GPUs, shape.Resources.With(nil)
	shape.NodeShare = slices.DeleteFunc(slices.Clone(shape.NodeShare), func(name resource.Name) bool { return tie.Keeps[name] > 0 })
	for name, amount := range shape.Resources {
		shape.Resources[name] = max(amount-tie.Keeps[name], 0)
	}
	return shape
}
