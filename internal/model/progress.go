package model

// Progress is a back end's word on how far a run that holds room has come. It stands until the next.
type Progress struct {
	// Needed is how many workers the job cannot do without. Bound and Running leave out those that are leaving.
	Needed, Bound, Running int
	// Whole says that enough run, and that none has left or is leaving.
	Whole bool
	// Gang says that the workers are of no use unless enough of them run.
	Gang bool
	// Stalled is what last kept a worker from being bound, while too few are.
	Stalled string
	// Failure is why the run can never be completed.
	Failure string
	// GangTimeout and StartTimeout are the settings of Kubernetes. OwnTimeout is the job's own GangTimeout, or zero.
	GangTimeout, StartTimeout, OwnTimeout Duration
}
