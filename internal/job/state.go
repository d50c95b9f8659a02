package job

import "time"

// A State is how far a job has got.
type State string

// The states. A job whose end is not known has Failed.
const (
	Held      State = "held"
	Queued    State = "queued"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Live reports whether a job in this state has yet to end.
func (s State) Live() bool { return s == Held || s == Queued || s == Running }

// CanBecome has all the transitions. An end is final: a requeue is another job.
func (s State) CanBecome(next State) bool {
	switch next {
	case Held:
		return s == Held || s == Queued
	case Running:
		return s == Queued || s == Running
	case Succeeded:
		return s == Running
	case Queued, Failed, Cancelled:
		// A running job queues again for its next attempt.
		return s.Live()
	}
	return false
}

// An Attempt is one start of a job's command. A yield or a retry adds another.
type Attempt struct {
	Started time.Time `json:"started"`
	Seconds float64   `json:"duration_seconds"`
	// GPUs are UUIDs.
	GPUs     []string `json:"gpu_uuids"`
	ExitCode int      `json:"exit_code"`
	EndedBy  string   `json:"ended_by"`
	Why      Why      `json:"why,omitzero"`
}
