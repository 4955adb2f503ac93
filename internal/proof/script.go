// Package proof tests the engine's nine promises on small worlds, random and exhaustive.
//
// A Script says what happens. Play runs it against an engine, with a back end that can misbehave, under the eye of
// package checker; a calm phase follows, in which evictions must stop and all work must drain. Prove also plays it
// a second time, with restarts, and without the engine's short cuts, and wants the same bytes from each.
package proof

import (
	"encoding/json"
	"fmt"
	"strings"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/proof/checker"
	"allot.dev/allot/internal/resource"
)

// Script is one world, as plain data.
type Script struct {
	Config  model.Config `json:"config"`
	Nodes   []model.Node `json:"nodes"`
	Patient bool         `json:"patient,omitempty"`
	// Steps are in order of time.
	Steps []Step `json:"steps"`
	// Stream are jobs that, in the calm phase, are submitted again whenever they end.
	Stream []Step `json:"stream,omitempty"`
	// RestartEvery is how many decisions lie between restarts, in the run that has them.
	RestartEvery int `json:"restartEvery"`
}

// Step is one input. One with no input only asks for a decision.
type Step struct {
	At model.Duration `json:"at"`
	checker.Input
	// Conduct belongs to a submission.
	Conduct Conduct `json:"conduct,omitzero"`
}

// Conduct is how a job behaves. The scheduler never sees it.
type Conduct struct {
	// Work is how long it must run, in all; zero is until the calm phase ends it.
	Work model.Duration `json:"work,omitempty"`
	// Stagger is the time between the exits of its workers.
	Stagger model.Duration `json:"stagger,omitempty"`
	// StopTime is from notice to exit. A deaf job outlasts even the kill.
	StopTime model.Duration `json:"stopTime,omitempty"`
	Deaf     bool           `json:"deaf,omitempty"`
	// Starts and Stops are what becomes of its first actions; after those, all are done.
	// Exited, of a start, is a crash a minute later.
	Starts []model.Outcome `json:"starts,omitempty"`
	Stops  []model.Outcome `json:"stops,omitempty"`
}

func brief[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return strings.NewReplacer(`"`, "", ",", " ").Replace(string(text))
}

func describeNode(n model.Node) string {
	text := fmt.Sprintf("node %s: %d GPUs", n.Name, len(n.Cards))
	for i, card := range n.Cards {
		if i == 0 {
			text += " " + card.Model
		}
		if card.Out != "" {
			text += fmt.Sprintf(" (%d out)", i)
		}
	}
	text += fmt.Sprintf(" %v %s", n.Capacity, n.Labels["rack"])
	if n.Down {
		text += " down"
	}
	if n.Cordoned {
		text += " cordoned"
	}
	return text
}

func describeJob(spec model.JobSpec) string {
	text := fmt.Sprintf("submit %s to %s:", spec.ID, spec.Queue)
	for _, g := range spec.Groups {
		text += fmt.Sprintf(" %d×[%v]", g.Count, g.Shape.Resources)
		if g.Least() < g.Count {
			text += fmt.Sprintf(" least %d", g.Least())
		}
		if g.Shape.Models != nil || g.Shape.Selector != nil || g.Disruption != nil {
			text += fmt.Sprint(" ", g.Shape.Models, g.Shape.Selector, g.Disruption)
		}
	}
	spec.ID, spec.Name, spec.Queue, spec.Groups = "", "", "", nil
	return text + " " + strings.NewReplacer("id: ", "", " groups:null", "", "groups:null", "").Replace(brief(spec))
}

func describeInput(in checker.Input) string {
	switch {
	case in.Submit != nil:
		return describeJob(*in.Submit)
	case in.Node != nil:
		return describeNode(*in.Node)
	case in.Report != nil:
		r := in.Report
		return fmt.Sprintf("%s/%d.%d %s %d", r.Worker.Job, r.Worker.Group, r.Worker.Index, r.Outcome, r.ExitCode)
	}
	return brief(in)
}

func describePlace(p model.Placement) string {
	if share := p.Resources[resource.GPU]; share > 0 && share < resource.Whole {
		return fmt.Sprintf(" %s%v×%s", p.Node, p.GPUs, model.Decimal(share))
	}
	return fmt.Sprintf(" %s%v", p.Node, p.GPUs)
}

func describeEvent(e model.Event) string {
	if e.State == "" {
		return fmt.Sprintf("→ %s %s%s: %s", e.Topic, e.ID, e.Node, e.Message)
	}
	text := fmt.Sprintf("→ %s %s %s", e.ID, e.State, e.Cause)
	if e.ForID != "" {
		text += " for " + string(e.ForID)
	}
	for _, p := range e.Workers {
		text += describePlace(p)
	}
	return text
}

func describeReservation(id model.JobID, r *model.Reservation) string {
	text := fmt.Sprintf("  %s holds", id)
	for _, hold := range r.Holds {
		text += describePlace(hold.Placement)
	}
	if r.Firm {
		text += fmt.Sprint(" firmly; doomed: ", r.Doomed)
	}
	return text
}
