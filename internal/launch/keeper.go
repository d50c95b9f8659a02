package launch

import "github.com/gpurun/gpurun/supervisor/process"

// A keeper is the process that the job will descend from. A claim names it, so it is
// started before each try for one. It is let go while the launch sleeps in the
// queue: a waiter is one process.
type keeper struct {
	start func() (Job, error)
	job   Job
}

// get starts the keeper unless it runs.
func (k *keeper) get() (Job, error) {
	var err error
	if k.job == nil {
		k.job, err = k.start()
	}
	return k.job, err
}

func (k *keeper) id() (process.ID, error) {
	job, err := k.get()
	if err != nil {
		return process.ID{}, err
	}
	return job.Keeper(), nil
}

func (k *keeper) close() {
	if k.job != nil {
		k.job.Close()
		k.job = nil
	}
}
