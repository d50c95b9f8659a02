package placement

import (
	"time"

	"github.com/gpurun/gpurun/internal/lists"
)

// A Waiter is a job in the queue.
type Waiter struct {
	ID      string
	User    int
	Since   time.Time
	Request Request
	// Served is when a job of this user last started, if ever.
	Served time.Time
	// Passed is how many later jobs have started while it was its user's first
	// waiter; see [Turn].
	Passed int
	// Held waiters keep their place, but get nothing and hold nothing back: those
	// that are suspended, and those that may not start yet.
	Held bool
	// Last puts it behind all the others: a launch that will not wait.
	Last bool

	// MaxGPUs, if not nil, is its user's quota: how many GPUs the user's jobs may be on
	// at once. Borrowers do not count.
	MaxGPUs *int
	// A borrower, whose Loan is Preemptible, gets only what the other waiters leave.
	Loan
	// DryRun marks a waiter that will claim nothing, so nobody leaves for it.
	DryRun bool
	// Promoted, if not zero, puts it first among its user's waiters, behind only those
	// promoted later. It takes the turn of the one that was first.
	Promoted time.Time
	// Owed are the GPUs that jobs have been asked to leave for it; see [Turn.Yield].
	// It goes before all others, and they do not get these GPUs.
	Owed []string
	// Lasts is the longest that its job may hold its GPUs, or zero if there is no limit.
	Lasts time.Duration
}

// A Turn is a waiter's part in a schedule.
type Turn struct {
	ID string
	// Choice has GPUs if the job may start now.
	Choice Choice
	// Err is the *Refusal otherwise.
	Err error
	// Passes are the waiters whose Passed goes up by one if this job starts.
	Passes []string
	// HeldBack are the UUIDs of the GPUs that later waiters are kept off for its sake.
	HeldBack []string
	// Yield are the claims that must leave, after which the job fits on HeldBack. Once
	// they have been asked to, those GPUs should be its [Waiter.Owed].
	Yield []string
}

// Schedule answers all the waiters of one queue, and returns them in the order
// in which they are served. They must have the same Request.Within. Only the
// waiter named by explain gets Ratings and a full Reason, which are costly.
//
// The user who holds the fewest GPUs goes first, then the one served longest
// ago, and each user's jobs go in order. A waiter that does not fit holds GPUs
// back from later ones only if it would fit once the jobs with claims have
// ended. So big jobs do not starve, and an outsider's process idles nothing.
//
// A user's first waiter is overdue once as many later jobs have passed it as
// there are GPUs. It then goes first, and gets whichever GPUs come free first.
//
// A waiter that would fit if some borrowers left is told which: as few as will do,
// the most recently started first. Where borrowers are not enough, idle jobs are
// chosen in the same way, the longest idle first. A waiter that is over its user's
// quota holds no GPU back, and nobody leaves for it. Borrowers come last, and take
// turns among themselves by the same rules.
func Schedule(s Snapshot, claims []Claim, waiters []Waiter, explain string) []Turn {
	if len(waiters) == 0 {
		return nil
	}
	served := newRound(s, claims, waiters, explain).run()
	return lists.Map(served, func(w *queued) Turn { return w.turn })
}
