package queue

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// CancelSignal asks a launcher to leave the queue, or to end its job. It is part of a
// claim's core, and unlike SIGTERM nobody else sends or ignores it.
const CancelSignal = syscall.Signal(40)

// cancelSlack is added to the time that a job says it may take to end.
const cancelSlack = 15 * time.Second

// Cancelled counts the jobs that have gone.
type Cancelled struct{ Queued, Running int }

// A LeftoversError says that a cancelled job's supervisors died before its processes.
type LeftoversError struct{ ID string }

func (e *LeftoversError) Error() string { return "job " + e.ID + " has left processes behind" }

// Cancel asks the launchers of some jobs to end them, and returns when they have gone.
// Only root can reach another user's. It goes on after an error, and reports the first.
func Cancel(book *ledger.Ledger, jobs []ledger.Entry) (Cancelled, error) {
	if os.Geteuid() != 0 {
		jobs = ledger.Own(jobs)
	}
	// Were a running job ended first, a queued one would start in its place.
	queued, queueErr := cancelAll(book, lists.Filter(jobs, ledger.Entry.Queued))
	running, runErr := cancelAll(book, lists.Filter(jobs, func(e ledger.Entry) bool { return !e.Queued() }))
	return Cancelled{Queued: queued, Running: running}, cmp.Or(queueErr, runErr)
}

func cancelAll(book *ledger.Ledger, jobs []ledger.Entry) (gone int, err error) {
	var asked []ledger.Entry
	for _, job := range jobs {
		if slices.ContainsFunc(asked, job.SameJob) {
			continue
		}
		askErr := askToEnd(book, job)
		if askErr == nil {
			asked = append(asked, job)
		}
		err = cmp.Or(err, askErr)
	}
	if len(asked) == 0 {
		return 0, err
	}
	gone, waitErr := awaitGone(book, asked)
	return gone, cmp.Or(waitErr, err)
}

// askToEnd signals a job's launcher, given proof that it is that.
func askToEnd(book *ledger.Ledger, job ledger.Entry) error {
	if !job.Local {
		return fmt.Errorf("job %s runs in another container; cancel it from there", job.ID)
	}
	if !isLauncherOf(job) {
		// It may have left the queue for a claim since it was read.
		state, _ := book.Read()
		now, listed := lists.Find(state.Live(), job.SameJob)
		// With its launcher dead, the job is being ended by its keeper.
		if !listed || !job.Launcher.Alive() {
			return nil
		}
		if now.Launcher != job.Launcher || !isLauncherOf(now) {
			return fmt.Errorf("the record of job %s does not belong to process %d, so that was left alone", job.ID, job.Launcher.PID)
		}
	}
	// An error means that it has just gone.
	_ = job.Launcher.Signal(CancelSignal, syscall.SIGCONT)
	return nil
}

// isLauncherOf also asks whose the process is: users write their own records, and must
// not have root signal somebody else's.
func isLauncherOf(job ledger.Entry) bool {
	user, known := proc.Owner(job.Launcher.PID)
	return known && user == job.User && job.HeldByLauncher()
}

// awaitGone waits for as long as the slowest of the jobs may take to end.
func awaitGone(book *ledger.Ledger, jobs []ledger.Entry) (gone int, err error) {
	awaited := func(e ledger.Entry) bool { return slices.ContainsFunc(jobs, e.SameJob) }
	slowest := slices.MaxFunc(jobs, func(a, b ledger.Entry) int { return cmp.Compare(a.Ending, b.Ending) })
	began := time.Now()
	for {
		state, err := book.Read()
		if err != nil {
			return 0, err
		}
		left := lists.Filter(state.Live(), awaited)
		abandoned := lists.Filter(state.Abandoned, awaited)
		waited := time.Since(began)
		switch {
		case len(left) == 0 && len(abandoned) > 0:
			return len(jobs), &LeftoversError{ID: abandoned[0].ID}
		case len(left) == 0:
			return len(jobs), nil
		case waited-cancelSlack > slowest.Ending:
			return len(jobs) - len(left), fmt.Errorf("job %s has not ended after %s", left[0].ID, text.Duration(waited))
		}
		time.Sleep(backoff(waited))
	}
}
