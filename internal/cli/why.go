package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/wire"
)

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "why JOB",
		Short:             "Explain why a job waits, was evicted or ended",
		Example:           "  allot why 42\n  allot why train -o json",
		GroupID:           groupCluster,
		Args:              needs("a job's id", 1),
		ValidArgsFunction: completeJobs,
	}
	output := outputFlag(cmd)
	return remote(cmd, func(s *session, args []string) error {
		why, err := s.Why(s.ctx, model.JobID(args[0]))
		if err != nil {
			return err
		}
		if *output == formatJSON {
			return printJSON(s.out, why)
		}
		_, err = fmt.Fprint(s.out, explain(why))
		return err
	})
}

func explain(why *wire.Why) string {
	job, e, head := why.Job, &why.Explanation, ""
	if job.Members != nil {
		head = plain(fmt.Sprintf("Array %s: %s.", job.ID, job.Outcome())) + "\n"
		job.ID, job.Members = job.Spec.ID, nil
	}
	head += plain(fmt.Sprintf("Job %s (%s) in %s %s.", job.ID, job.Name, job.Queue, standing(&job, why.Now))) + "\n"

	var f facts
	if r := e.Reason; r != nil {
		f.add("Reason", r.Message)
		f.add("What helps", r.Advice)
		f.add("Nodes", tally(r.Nodes))
		ids := make([]string, len(r.Jobs))
		for i, id := range r.Jobs {
			ids[i] = string(id)
		}
		f.add("Waits for", strings.Join(ids, ", "))
	} else {
		f.add("Reason", job.Message)
	}
	if e.Place > 0 {
		f.add("Place in line", placeInLine(&job, e))
	}
	if e.ExpectedStart != 0 && e.ExpectedStart != model.Never {
		f.add("Expected start", fmt.Sprintf("%s, in %s", clock(e.ExpectedStart), between(why.Now, e.ExpectedStart)))
	}
	f.add("Holds", places(job.Workers))
	if limit := job.Spec.TimeLimit; job.State.Running() && limit != 0 && limit != model.Forever {
		f.add("Time limit", fmt.Sprintf("%s, reached at %s", limit, clock(job.Started.Add(limit))))
		if n := job.Spec.Renewals; n > 0 {
			f.add("Renewals", fmt.Sprintf("it is queued again at its limit, at most %s in all", resource.Count(n, "time")))
		}
	}
	f.add("Risk", evictionRisk(e, ""))
	if e.LastEviction != nil {
		f.add("Last evicted", lastEviction(e.LastEviction, job.Evictions, why.Now))
		f.add("At stake", atStake(e.LastEviction))
	}
	for _, warning := range e.Warnings {
		f.add("Warning", warning)
	}
	f.add("Command", commandLine(job.Command))
	return head + f.String()
}

func standing(job *wire.Job, now model.Time) string {
	switch {
	case job.State == model.Pending:
		return "has been waiting for " + between(job.Since, now)
	case job.State == model.Cancelled || job.State == model.Rejected:
		return fmt.Sprintf("was %s at %s", job.Outcome(), clock(job.Since))
	case job.State.Ended():
		return fmt.Sprintf("%s at %s", job.Outcome(), clock(job.Since))
	case job.Cause != "":
		return fmt.Sprintf("is stopping (%s)", job.Cause)
	case job.State == model.Borrowed:
		return fmt.Sprintf("has been running for %s, on borrowed room", between(job.Started, now))
	case job.State == model.Allocated:
		return "has been running for " + between(job.Started, now)
	}
	return "is giving up some of its workers"
}

func tally(nodes []model.NodeTally) string {
	parts := make([]string, len(nodes))
	for i, n := range nodes {
		parts[i] = fmt.Sprintf("%s (%d)", n.Cause, n.Count)
	}
	return strings.Join(parts, "; ")
}

func placeInLine(job *wire.Job, e *model.Explanation) string {
	priority := model.Value(job.Spec.Priority, model.Normal)
	text := fmt.Sprintf("%d of %d, at priority %s", e.Place, e.Waiting, priority)
	if e.AgedPriority > int64(priority) {
		text += fmt.Sprintf(", aged to %d", e.AgedPriority)
	}
	if e.Guaranteed {
		text += "; within its queue's guarantee"
	}
	if e.Reserved {
		text += "; room is reserved for it"
	}
	return text
}

func lastEviction(e *model.Eviction, times int, now model.Time) string {
	taker := ""
	if e.For != "" {
		taker = fmt.Sprintf(", for job %s (%s) in %s", e.For, e.ForName, e.ForQueue)
	} else if e.ForQueue != "" {
		taker = fmt.Sprintf(", for a job in %s", e.ForQueue)
	}
	return fmt.Sprintf("%s ago, by %s%s (%s in all)", between(e.At, now), e.Cause, taker, resource.Count(times, "eviction"))
}

func atStake(e *model.Eviction) string {
	work := "its run of " + e.Ran.Rough()
	if e.GPUs > 0 {
		work = fmt.Sprintf("%s for %s", gpus(e.GPUs), e.Ran.Rough())
	}
	if hours := model.GPUTimeOf(resource.Amount(e.GPUs), e.Ran).Hours(); hours >= 0.1 {
		work += fmt.Sprintf(" (%.1f GPU-hours)", hours)
	}
	if e.Checkpoint {
		return work + ", which it had notice to checkpoint"
	}
	return work + ", counted as lost; if it saves its work on notice, submit it with --checkpoint"
}
