package ledger

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// CancelSignal asks a launcher to leave the queue, or to end its job. Every
// release takes it so, and unlike SIGTERM nobody else sends or ignores it.
const CancelSignal = syscall.Signal(40)

// cancelSlack is added to the time that a job says it may take to end.
const cancelSlack = 15 * time.Second

// Own returns the caller's entries.
func Own(entries []Entry) []Entry {
	return filter(entries, func(e Entry) bool { return e.User == os.Geteuid() })
}

// Find returns the caller's queued or running job whose ID starts with prefix.
func (s State) Find(prefix string) (Entry, error) {
	matches := filter(s.live(), func(e Entry) bool { return prefix != "" && strings.HasPrefix(e.ID, prefix) })
	own := Own(matches)
	switch {
	case len(own) == 1:
		return own[0], nil
	case len(own) > 1:
		return Entry{}, fmt.Errorf("%q is the start of %d jobs' IDs", prefix, len(own))
	case len(matches) > 0:
		return Entry{}, fmt.Errorf("job %s is %s's, not yours", matches[0].ID, users.Name(matches[0].User))
	}
	return Entry{}, fmt.Errorf("there is no job %q", prefix)
}

// Cancelled counts the jobs that have gone.
type Cancelled struct{ Queued, Running int }

// A LeftoversError says that a cancelled job's supervisors died before its processes.
type LeftoversError struct{ ID string }

func (e *LeftoversError) Error() string { return "job " + e.ID + " has left processes behind" }

// Cancel asks the launchers of the caller's jobs to end them, and returns when they
// have gone. It goes on after an error, and reports the first.
func (l *Ledger) Cancel(jobs []Entry) (Cancelled, error) {
	jobs = Own(jobs)
	// Were a running job ended first, a queued one would start in its place.
	queued, queueErr := l.cancelAll(filter(jobs, func(e Entry) bool { return e.Want != nil }))
	running, runErr := l.cancelAll(filter(jobs, func(e Entry) bool { return e.Want == nil }))
	return Cancelled{Queued: queued, Running: running}, cmp.Or(queueErr, runErr)
}

func (l *Ledger) cancelAll(jobs []Entry) (gone int, err error) {
	var asked []Entry
	for _, job := range jobs {
		if slices.ContainsFunc(asked, job.sameJob) {
			continue
		}
		askErr := l.askToEnd(job)
		if askErr == nil {
			asked = append(asked, job)
		}
		err = cmp.Or(err, askErr)
	}
	if len(asked) == 0 {
		return 0, err
	}
	gone, waitErr := l.awaitGone(asked)
	return gone, cmp.Or(waitErr, err)
}

// askToEnd signals a job's launcher, given proof that it is that.
func (l *Ledger) askToEnd(job Entry) error {
	if !job.Scope.Local() {
		return fmt.Errorf("job %s runs in another container; cancel it from there", job.ID)
	}
	if !job.heldByLauncher() {
		// It may have left the queue for a claim since it was read.
		now, listed := l.reread(job)
		// With its launcher dead, the job is being ended by its keeper.
		if !listed || !job.Launcher.Alive() {
			return nil
		}
		if now.Launcher != job.Launcher || !now.heldByLauncher() {
			return fmt.Errorf("the record of job %s does not belong to process %d, so that was left alone", job.ID, job.Launcher.PID)
		}
	}
	// An error means that it has just gone.
	_ = job.Launcher.Signal(CancelSignal, syscall.SIGCONT)
	return nil
}

// heldByLauncher reports whether the very process that the record names has it open
// for writing.
func (e Entry) heldByLauncher() bool {
	launcher, exists := e.Launcher.Stat()
	return exists && e.Version == version && proc.HasOpen(launcher, e.inode)
}

func (l *Ledger) reread(job Entry) (now Entry, listed bool) {
	state, _ := l.Read()
	live := state.live()
	i := slices.IndexFunc(live, job.sameJob)
	if i < 0 {
		return Entry{}, false
	}
	return live[i], true
}

// awaitGone waits for as long as the slowest of the jobs may take to end.
func (l *Ledger) awaitGone(jobs []Entry) (gone int, err error) {
	awaited := func(e Entry) bool { return slices.ContainsFunc(jobs, e.sameJob) }
	slowest := slices.MaxFunc(jobs, func(a, b Entry) int { return cmp.Compare(a.Ending, b.Ending) })
	began := time.Now()
	for {
		state, err := l.Read()
		if err != nil {
			return 0, err
		}
		left := filter(state.live(), awaited)
		abandoned := filter(state.Abandoned, awaited)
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

// backoff is the pause between two looks at something that has taken so long.
func backoff(waited time.Duration) time.Duration {
	return min(100*time.Millisecond, 5*time.Millisecond+waited/4)
}
