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
	// passedBy are the later jobs that have started before a user's first waiter.
	passedBy []string
	// ended is when a job that has gone was first missed. It is zero for one whose
	// claim the caller may not touch.
	ended time.Time
}

func (e Entry) sameJob(other Entry) bool { return e.ID == other.ID && e.User == other.User }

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
	// served is when a job of each user last started.
	served   map[int]time.Time
	nextTurn uint64
}

func (s State) live() []Entry { return slices.Concat(s.Queue, s.Jobs) }

func (s *State) sort() {
	// For an instant a starting job is both running and queued.
	running := map[string]bool{}
	for _, job := range s.Jobs {
		running[job.ID] = true
	}
	s.Queue = slices.DeleteFunc(s.Queue, func(e Entry) bool { return running[e.ID] })
	for _, list := range [][]Entry{s.Jobs, s.Queue, s.Abandoned} {
		slices.SortFunc(list, func(a, b Entry) int { return a.Since.Compare(b.Since) })
	}
}
