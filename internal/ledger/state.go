package ledger

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/health"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
	"github.com/gpurun/gpurun/internal/sys/users"
)

// An Entry is a record as it was found.
type Entry struct {
	Record
	User int
	Note Note
	// Local means that its PIDs are the reader's.
	Local bool
	// Beating means that its heartbeat is fresh. Suspended means that its launcher is
	// stopped, or that a waiter's is not beating.
	Beating, Suspended bool
	// Orphaned marks a job whose launcher has died, so that its keeper is ending it.
	Orphaned bool

	// Passed counts the later jobs that started while a waiter was its user's first.
	Passed int
	// Promoted is when a waiter was last put first among its user's.
	Promoted time.Time

	// Remains are an abandoned job's recorded processes that still live. Exiting means
	// that all of them have been killed.
	Remains []proc.Stat
	Exiting bool
	// Contained are the same for a job with a container, whoever's they are. They are no
	// proof for a signal.
	Contained []proc.Stat
	// Gone is when an ended job was first missed. It is zero for one whose claim the
	// caller may not touch.
	Gone time.Time

	key   string
	inode uint64
}

// SameJob reports whether two entries are of one job, queued or running.
func (e Entry) SameJob(other Entry) bool { return e.ID == other.ID && e.User == other.User }

// HeldByLauncher reports whether the very process that the record names has it open for
// writing. That is the proof for signalling it.
func (e Entry) HeldByLauncher() bool {
	launcher, exists := e.Launcher.Stat()
	return exists && proc.HasOpen(launcher, e.inode)
}

// Leftovers returns the processes that are proven to remain of an abandoned
// job: those recorded, and their descendants.
func (e Entry) Leftovers() []proc.ID { return withDescendants(e.Remains) }

// Left returns what is left of an abandoned job by its own word, for showing.
func (e Entry) Left() []proc.Stat {
	if e.Note.Container != "" {
		return e.Contained
	}
	return e.Remains
}

// LeftoversToShow is Leftovers, with the processes of the job's container.
func (e Entry) LeftoversToShow() []proc.ID { return withDescendants(e.Left()) }

// withDescendants leaves out what serves all of the user's containers.
func withDescendants(roots []proc.Stat) (ids []proc.ID) {
	for _, p := range append(proc.Descendants(roots, service.IsShared), roots...) {
		ids = append(ids, p.ID)
	}
	return ids
}

// Own returns the caller's entries.
func Own(entries []Entry) []Entry {
	user := os.Geteuid()
	return lists.Filter(entries, func(e Entry) bool { return e.User == user })
}

// State is the content of the directory. Jobs, Queue and Abandoned have the oldest first.
type State struct {
	Jobs  []Entry
	Queue []Entry
	// Asides hold no GPU and wait for none.
	Asides []Entry
	// Abandoned are jobs whose supervisors all died, and left processes.
	Abandoned []Entry
	// Ended are jobs that have just gone, with nobody to see their memory come back.
	Ended []Entry
	// Marks are the recent choices of launches with no command.
	Marks []Entry
	// Health says which GPUs are failing.
	Health health.Reports
	// Served and Borrowed are when a job, and a borrower, of each user last started.
	Served, Borrowed map[int]time.Time
	// Skipped counts the live records that could not be understood.
	Skipped int
	// HasDeleted means that the claims of some Jobs have lost their names.
	HasDeleted bool

	nextOrder uint64
}

// Live returns the queued and the running jobs.
func (s State) Live() []Entry { return slices.Concat(s.Queue, s.Jobs, s.Asides) }

// Find returns the caller's queued or running job whose ID starts with prefix.
func (s State) Find(prefix string) (Entry, error) {
	matches := lists.Filter(s.Live(), func(e Entry) bool { return prefix != "" && strings.HasPrefix(e.ID, prefix) })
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

// addJobs adds those that are not listed yet, and reports whether there were any.
func (s *State) addJobs(jobs []Entry) (added bool) {
	for _, job := range jobs {
		if !slices.ContainsFunc(s.Jobs, job.SameJob) {
			s.Jobs, added = append(s.Jobs, job), true
		}
	}
	return added
}

func (s *State) sort() {
	for _, list := range [][]Entry{s.Jobs, s.Queue, s.Asides, s.Abandoned} {
		slices.SortFunc(list, func(a, b Entry) int { return a.Since.Compare(b.Since) })
	}
	// For an instant a job that starts, or has yielded, is both running and queued.
	listed := map[string]bool{}
	for _, job := range s.Jobs {
		listed[job.ID] = true
	}
	s.Queue = slices.DeleteFunc(s.Queue, func(e Entry) bool {
		isRepeat := listed[e.ID]
		listed[e.ID] = true
		return isRepeat
	})
	s.promoteRuns()
	markStopped(s.Queue)
}

// markStopped finds the suspended waiters that have yet to miss their heartbeats. Asking
// /proc about hundreds would double the cost of a scan, so it leaves out those that
// have many of their own user's before them.
func markStopped(queue []Entry) {
	const nearTheirTurn = 16
	before := map[int]int{}
	for i, e := range queue {
		jumpsAhead := !e.Promoted.IsZero() || len(e.Note.Ask.GPUs) > 0
		isFarBack := before[e.User] >= nearTheirTurn && !jumpsAhead
		if e.Suspended || isFarBack {
			continue
		}
		queue[i].Suspended, _ = e.launcherState()
		if !queue[i].Suspended && e.Want.Hold == "" {
			before[e.User]++
		}
	}
}

// launcherState takes a launcher that hidepid conceals for running.
func (e Entry) launcherState() (stopped, dead bool) {
	if !e.Local {
		return false, false
	}
	launcher, err := proc.ReadStat(e.Launcher.PID)
	if err != nil {
		return false, !proc.Exists(e.Launcher.PID)
	}
	return launcher.State == 'T', launcher.Dead()
}
