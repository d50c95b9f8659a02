// Package task is gpurun inside an allocation that `gpurun --slurm` asked for. It runs the
// stored job as an ordinary launch, under Slurm's time limit and requeues.
package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/ui"
)

// recordPatience is for a submitter whose sbatch hangs, and then for NFS.
const recordPatience = client.SubmitPatience + client.Patience + 2*time.Minute

// A Task is one start of a job by Slurm.
type Task struct {
	// Job is the one to run, and stored the job or the feed that was submitted.
	Job    job.Submission
	stored job.Submission
	store  history.Store
	place  history.Slurm
	// before is the job's record as this start found it.
	before history.Run
	limit  *limit
	// terminated means that gpurun has had SIGTERM.
	terminated atomic.Bool
	// notifier is the sweep's.
	notifier *notify.Command
}

// Open reads the job that a batch script names. After an error this start must not run it.
func Open(store history.Store, id string) (*Task, error) {
	t := &Task{store: store, place: history.Slurm{ID: os.Getenv("SLURM_JOB_ID"), Cluster: os.Getenv("SLURM_CLUSTER_NAME")}}
	t.place.Restarts, _ = strconv.Atoi(os.Getenv("SLURM_RESTART_COUNT"))
	if t.place.ID == "" {
		return nil, errors.New("only a batch script of 'gpurun --slurm' runs this")
	}
	var err error
	if t.stored, err = store.Submission(id, nil); err != nil {
		return nil, fmt.Errorf("job %s is not run: it was not submitted, or this node does not share %s: %w", id, store.Dir, err)
	}
	t.limit = newLimit(t.stored.Spec)
	// Slurm has carried the environment, and added to it.
	t.stored.Env = os.Environ()
	t.Job = t.stored
	if t.stored.IsFeed {
		if err := t.chooseRun(); err != nil {
			return nil, err
		}
	}
	if t.before, err = t.awaitRecord(); err != nil {
		return nil, fmt.Errorf("job %s is not run, since its submission did not finish: %w", t.Job.ID, err)
	}
	return t, mayStart(t.before, t.place)
}

func (t *Task) chooseRun() error {
	plan, err := t.store.Plan(t.stored.ID)
	if err != nil {
		return err
	}
	i, err := strconv.Atoi(os.Getenv("SLURM_ARRAY_TASK_ID"))
	if err != nil || i < 0 || i >= plan.Len() {
		return fmt.Errorf("sweep %s has no task %q", t.stored.ID, os.Getenv("SLURM_ARRAY_TASK_ID"))
	}
	t.Job = plan.Run(t.stored, i)
	t.Job.Log = cmp.Or(t.Job.Output, t.store.LogPath(t.Job.ID))
	t.place.ID = fmt.Sprintf("%s_%d", os.Getenv("SLURM_ARRAY_JOB_ID"), i)
	return nil
}

// awaitRecord is for a job that starts before sbatch has returned.
func (t *Task) awaitRecord() (history.Run, error) {
	began := time.Now()
	for {
		run, err := t.store.Look(t.Job.ID)
		if err == nil || time.Since(began) > recordPatience {
			return run, err
		}
		time.Sleep(min(20*time.Millisecond+time.Since(began)/4, time.Second))
		t.store.Revalidate()
		if _, err := t.store.Submission(t.stored.ID, nil); err != nil {
			return run, err
		}
	}
}

// mayStart lets only the Slurm job that the record names run it, and once for each requeue.
func mayStart(before history.Run, place history.Slurm) error {
	isYetToStart := before.Live() && before.Waited == nil
	switch {
	case before.Slurm == nil || before.Slurm.ID != place.ID:
		return fmt.Errorf("job %s is not run here, since it belongs to another Slurm job", before.ID)
	case place.Restarts <= before.Slurm.Restarts && !isYetToStart:
		return fmt.Errorf("job %s is not run again, since Slurm has not requeued it", before.ID)
	}
	return nil
}

// Run launches the job, or stores why it could not. Its status is 0 only for a success,
// since that is what lets Slurm start a follower.
func (t *Task) Run(newLauncher func(job.Spec, *ui.Log) launch.Launcher, findProgram func([]string) (string, error), log *ui.Log) report.Status {
	t.notifier = &notify.Command{Line: t.stored.Notify, Log: log}
	err := t.enter()
	request := launch.Request{Job: report.Job{Submission: inAllocation(t.Job, t.before.QueuedAt())}}
	if t.place.Restarts > 0 {
		log.Info("requeued", fmt.Sprintf("Slurm has requeued job %s; this is its start %d", t.Job.ID, t.place.Restarts+1))
	}
	if err == nil {
		err = t.passGate()
	}
	if err == nil {
		request.Path, err = findProgram(request.Command)
	}

	launcher := t.underSlurm(newLauncher(request.Spec, log).In(t.store))
	pen := t.newPen(launcher.History(request.Submission), log)
	launcher.History = func(job.Submission) launch.History { return pen }
	var outcome report.Outcome
	if err == nil {
		go t.limit.watch(t.place.ID, log)
		t.tellSweepStart()
		outcome = launcher.Run(request)
	} else {
		outcome = launcher.Refuse(request, err)
	}
	pen.close(outcome.Entry())
	t.tellSweepEnd(log)
	if outcome.Status() == report.OK {
		return report.Status(pen.ending.Status() << 8)
	}
	return outcome.Status()
}

// inAllocation returns the job as it is launched. Slurm has done its waiting, and chosen its GPUs.
func inAllocation(sub job.Submission, queued time.Time) job.Submission {
	sub.Row.Queued, sub.Follows = queued, nil
	sub.Wait, sub.Exclusive, sub.Held, sub.MaxRunning = false, false, false, 0
	if sub.Count > 0 {
		sub.Count = machine.All
	}
	// Slurm's limit may be changed with scontrol, but counts only whole minutes.
	if sub.TimeLimit%time.Minute == 0 {
		sub.TimeLimit = 0
	}
	return sub
}

// enter makes this process what the second one of a detached launch is from its start.
func (t *Task) enter() error {
	unix.Umask(t.Job.Umask)
	// Slurm goes to /tmp if it cannot go there.
	if err := os.Chdir(t.Job.Dir); err != nil {
		t.Job.Report, t.stored.Report = "", ""
		return fmt.Errorf("its directory: %w", err)
	}
	for _, entry := range t.Job.Env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value)
	}
	detach.MakeFolders(t.stored, t.Job)
	log, err := os.OpenFile(t.Job.Log, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log, err = detach.OpenLog(t.store, t.Job.ID, t.Job.Output)
	}
	if err != nil {
		return err
	}
	defer log.Close()
	return errors.Join(unix.Dup3(int(log.Fd()), unix.Stdout, 0), unix.Dup3(int(log.Fd()), unix.Stderr, 0))
}

// passGate goes by gpurun's own records. Slurm takes a failure that it has forgotten for a success.
func (t *Task) passGate() error {
	gate := &jobs.Gate{Store: t.store, After: t.Job.Follows}
	t.store.Revalidate()
	pending, err := gate.Pending(context.Background())
	if err == nil && len(pending) > 0 {
		err = gate.Wait(context.Background())
	}
	if t.store.IsWithdrawn(t.Job.ID) {
		return report.ErrCancelled
	}
	return err
}
