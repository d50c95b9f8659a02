// Package mend says why an attempt failed, and whether its job runs again. It has only
// values and pure functions.
package mend

import (
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

// A Kind is how an attempt ended.
type Kind int

// The kinds.
const (
	Succeeded Kind = iota
	// Failed is by itself.
	Failed
	Yielded
	Limited
	// Stopped is on request, or in a way that is not known.
	Stopped
)

// An Ending is the evidence on one attempt.
type Ending struct {
	Kind Kind
	// Limit is the one that it was ended at.
	Limit  job.Why
	Lasted time.Duration
	// Asked means that someone asked it to end, whatever then ended it.
	Asked bool
	// MayStillRun means that not all of its processes are known to be gone.
	MayStillRun bool

	// Symptom is from its own output.
	Symptom Symptom
	// Killed is by SIGKILL, and HostKills are the out-of-memory killer's in its cgroup.
	Killed    bool
	HostKills int

	// GPUs is how many it had. Blamed are those that its failure points at.
	GPUs   int
	Blamed []Blame
	// CanMove means that the machine has enough others that it could wait for.
	CanMove bool
	// Guessed means that its size came from the history.
	Guessed bool
	// Shared means that it did not have its GPUs to itself. Starved means that it kept
	// within its reservation, and that others left it less.
	Shared, Starved bool
}

// Why names the cause of a failure, if the evidence shows it.
func (e Ending) Why() job.Why {
	switch {
	case e.Kind == Limited:
		return e.Limit
	case e.Kind != Failed:
		return ""
	case len(e.Blamed) > 0:
		return job.BadGPU
	case e.HostKills > 0 && e.Killed, e.HostKills > 0 && e.Symptom == WorkerKilled:
		return job.HostOutOfMemory
	case e.Killed: // whatever it last printed, it did not die of that
		return ""
	case e.Symptom == OutOfHostMemory:
		return job.HostOutOfMemory
	case e.Symptom == PortTaken:
		return job.PortInUse
	case e.GPUs > 0 && e.Symptom.OfCard():
		return job.BadGPU
	case e.GPUs > 0 && e.Symptom == OutOfGPUMemory:
		return job.GPUOutOfMemory
	}
	return ""
}
