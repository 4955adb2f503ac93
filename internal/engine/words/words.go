// Package words makes the reasons that the engine gives.
package words

import (
	"fmt"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

// Refusal is a reason that waiting will not remove.
func Refusal(kind model.ReasonKind, advice, format string, args ...any) *model.Reason {
	return &model.Reason{Kind: kind, Message: fmt.Sprintf(format, args...), Advice: advice, Permanent: true}
}

// Waiting is a reason that lies with a queue, for now.
func Waiting(kind model.ReasonKind, q *quota.Queue, advice, format string, args ...any) *model.Reason {
	return &model.Reason{Kind: kind, Queue: q.Path, Message: fmt.Sprintf(format, args...), Advice: advice}
}

// OverLimit is a reason that lies with a queue, for good.
func OverLimit(kind model.ReasonKind, q *quota.Queue, advice, format string, args ...any) *model.Reason {
	reason := Waiting(kind, q, advice, format, args...)
	reason.Permanent = true
	return reason
}

// WithAmounts adds what is needed of a resource, and what there is.
func WithAmounts(reason *model.Reason, name resource.Name, needs, available resource.Amount) *model.Reason {
	reason.Needs, reason.Available = resource.List{name: needs}, resource.List{name: max(available, 0)}
	return reason
}

// GPUs writes an amount of them for a sentence.
func GPUs(a resource.Amount) string { return resource.Describe(resource.GPU, a) }

// Jobs writes a number of them for a sentence.
func Jobs(n int) string { return resource.Count(n, "job") }
