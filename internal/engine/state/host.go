package state

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/sorted"
)

// Host is who holds room on one node.
type Host struct {
	Node    *placement.Node
	Workers []*Worker // in the order of CompareWorkers
	// Reservation is the one soft reservation that a node may have, and Claims are the firm ones, oldest first.
	Reservation *Reservation
	Claims      []*Reservation
	Occupants   []*Occupant
	Tied        []*Job
	// Seen is for a search to tell the nodes that it has been to.
	Seen    uint64
	changed bool
}

// Occupant is something on a node that Allot did not start.
type Occupant struct {
	model.Occupant
	// Alloc is nil while its node is unknown.
	Alloc *placement.Alloc
}

// Window is the nodes that go out of service at one time.
type Window struct {
	From  model.Time
	Nodes placement.Set
}

// Host returns who holds room on a node.
func (s *State) Host(n *placement.Node) *Host { return s.hosts[n.ID] }

// SetNode adds a node, or replaces what is known of it.
func (s *State) SetNode(spec model.Node) *Host {
	n := s.Cluster.SetNode(spec)
	if n.ID == len(s.hosts) {
		s.hosts = append(s.hosts, nil)
	}
	if s.hosts[n.ID] == nil {
		s.hosts[n.ID] = &Host{Node: n}
	}
	s.touch(n)
	return s.Host(n)
}

// RemoveNode forgets a node on which nothing is booked.
func (s *State) RemoveNode(h *Host) {
	s.hosts[h.Node.ID], s.changes.Hosts = nil, sorted.Without(s.changes.Hosts, h)
	s.Cluster.RemoveNode(h.Node.Spec().Name)
	s.ChangedAnywhere()
}

// AddOccupant books an occupant, and reports whether its node is known.
func (s *State) AddOccupant(o *Occupant) bool {
	if o.Alloc = s.Cluster.Load(o.Placement, nil, o.Marks); o.Alloc == nil {
		return false
	}
	o.Placement = o.Alloc.Placement()
	s.Cluster.Book(o.Alloc, Running)
	h := s.Host(o.Alloc.Node)
	h.Occupants = append(h.Occupants, o)
	s.touch(h.Node)
	return true
}

// DropOccupant frees the room of an occupant that is booked.
func (s *State) DropOccupant(o *Occupant) {
	h := s.Host(o.Alloc.Node)
	s.Cluster.Book(o.Alloc, 0)
	h.Occupants, o.Alloc = sorted.Without(h.Occupants, o), nil
	s.touch(h.Node)
}

// Reservations returns all that hold room on the node, in a new list.
func (h *Host) Reservations() []*Reservation {
	if h.Reservation == nil {
		return slices.Clone(h.Claims)
	}
	return append(slices.Clip(h.Claims), h.Reservation)
}
