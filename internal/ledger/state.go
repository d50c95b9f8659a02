package ledger

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// An Entry is a record as it was found.
type Entry struct {
	Record
	User int
	Note Note
	// Asleep marks a waiter that is suspended.
	Asleep bool
	// Remains are an abandoned job's recorded processes that still live.
	Remains []proc.Stat

	key   string
	inode uint64
	// passedBy are the later jobs that started while a waiter was its user's first.
	passedBy []string
	// promoted is when a waiter was last put first among its user's.
	promoted time.Time
	promise  promise
	// ended is when a job that has gone was first missed. It is zero for one whose
	// claim the caller may not touch.
	ended time.Time
}

func (e Entry) sameJob(other Entry) bool { return e.ID == other.ID && e.User == other.User }

// Deadline returns when a running job reaches its time limit, or zero if it has none.
func (e Entry) Deadline() time.Time {
	if e.TimeLimit == 0 || e.Want != nil {
		return time.Time{}
	}
	return e.Since.Add(e.TimeLimit)
}

// isLegacy is true of a waiter of the first release.
func (e Entry) isLegacy() bool { return e.Want.Scheduler < schedulerVersion }

// Leftovers returns the processes that are proven to remain of an abandoned
// job: those recorded, and their descendants.
func (e Entry) Leftovers() []proc.ID {
	var ids []proc.ID
	for _, p := range append(proc.Descendants(e.Remains, nil), e.Remains...) {
		ids = append(ids, p.ID)
	}
	return ids
}

// State is the content of the directory, each list with the oldest first.
type State struct {
	Jobs  []Entry
	Queue []Entry
	// Abandoned are jobs whose supervisors all died, and left processes.
	Abandoned []Entry
	// Skipped counts the live records that could not be understood.
	Skipped int

	// gone are jobs that have ended with nobody to see their memory come back.
	gone []Entry
	// served is when a job of each user last started, by the name of its mark.
	served   map[string]time.Time
	nextTurn uint64
}

func (s State) live() []Entry { return slices.Concat(s.Queue, s.Jobs) }

func (s *State) sort() {
	for _, list := range [][]Entry{s.Jobs, s.Queue, s.Abandoned} {
		slices.SortFunc(list, func(a, b Entry) int { return a.Since.Compare(b.Since) })
	}
	// For an instant a starting job is both running and queued, and a borrower that
	// queues again has two wait records.
	listed := map[string]bool{}
	for _, job := range s.Jobs {
		listed[job.ID] = true
	}
	s.Queue = slices.DeleteFunc(s.Queue, func(e Entry) bool {
		isRepeat := listed[e.ID]
		listed[e.ID] = true
		return isRepeat
	})
}
