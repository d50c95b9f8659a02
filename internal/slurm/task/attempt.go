package task

import (
	"context"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/supervisor"
)

// Without cgroups, Slurm signals each process of a job by itself, gpurun last. So a command
// that exits at once on SIGTERM may seem to have finished. A task therefore notes each
// SIGTERM that gpurun gets, however late, and waits a moment for one.
const signalLag = 500 * time.Millisecond

// underSlurm returns the launcher with its attempts under the time limit, and its signals noted.
func (t *Task) underSlurm(l launch.Launcher) launch.Launcher {
	newJob, signals, noted := l.NewJob, l.Signals, make(chan syscall.Signal)
	l.NewJob = func() (launch.Job, error) {
		j, err := newJob()
		if err != nil {
			return nil, err
		}
		return attempt{Job: j, task: t}, nil
	}
	l.Signals = noted
	go func() {
		for s := range signals {
			t.note(s)
			noted <- s
		}
	}()
	return l
}

func (t *Task) note(s syscall.Signal) {
	if s == syscall.SIGTERM {
		t.terminated.Store(true)
	}
}

type attempt struct {
	launch.Job
	task *Task
}

func (a attempt) Start(c supervisor.Command) error {
	notify := c.Notify
	c.Notify = func(e supervisor.Event) {
		if e.Kind == supervisor.Signalled {
			a.task.note(e.Signal)
		}
		notify(e)
	}
	return a.task.limit.start(a.Job, c)
}

func (a attempt) Wait() supervisor.Result {
	result := a.Job.Wait()
	result.Cause = a.task.limit.ended(result.Cause)
	if result.Cause == supervisor.Finished && a.task.wasCutShort() {
		result.Cause = supervisor.Terminated
	}
	return result
}

// wasCutShort reports whether Slurm may have ended a command that seems to have finished.
// A preemption's GraceTime signals only the job's steps, and only the controller knows of it.
func (t *Task) wasCutShort() bool {
	time.Sleep(signalLag)
	if t.terminated.Load() {
		return true
	}
	now, err := client.ReadProgress(context.Background(), t.place.ID)
	return err == nil && now.IsEnding()
}
