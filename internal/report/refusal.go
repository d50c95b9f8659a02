package report

import (
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/machine"
)

// NamedRefusal returns the run that stands for a named job or sweep which was refused before
// it had a place. That is never a detached one, so `requeue --failed` does not start it.
func (o Outcome) NamedRefusal() (run history.Run, is bool) {
	if o.Name == "" || len(o.Command) == 0 || o.Err == nil {
		return run, false
	}
	// A requeue, a sweep's run and a job in its Slurm allocation are in the history as it is.
	isPartOfSweep := o.Sweep != "" && o.Sweep != o.ID
	isNew := o.RequeueOf == "" && o.Row.Queued.IsZero() && !isPartOfSweep
	if cause, _ := o.endedBy(); cause != Refusal || !isNew {
		return run, false
	}
	if o.Queued.IsZero() {
		o.Queued = time.Now()
	}
	if o.Detached() { // the files under its own ID are discarded
		o.ID = machine.NewID()
	}
	run = o.Entry()
	run.Log, run.Sweep = nil, ""
	return run, true
}
