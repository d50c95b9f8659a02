// Package queue waits for GPUs: it reads the state, decides, acts and sleeps.
//
// [Decide] is the whole decision, and a pure function. Around it:
//
//   - [Acquire] is the loop (acquire.go). It looks at the machine (view.go), and carries a
//     decision out by making a claim (try.go) or by sleeping as a waiter (sleep.go).
//   - One waiter polls the driver for all, and wakes those that fit (poll.go). A wake-up is
//     only a hint: each then decides for itself.
//   - A waiter that needs others to leave names them in its note (ask.go). Their own
//     launchers read that, and end them.
//
// Decide applies the house rules (terms.go), asks package placement for its turn
// (places.go), and gives jobs that are ending their time (ending.go). A waiter that may not
// start yet is in held.go, and one that came while the driver was being replaced in closed.go.
package queue

import (
	"errors"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/placement"
)

// All is the Count for every usable candidate.
const All = -1

// The holds: why a waiter may not start even if a GPU is free, as `gpurun status` says it.
const (
	Following      = "follows other jobs"
	BackingOff     = "backs off before it runs again"
	OnHold         = "held"
	SetAside       = "its GPUs are set aside"
	OverShare      = "over its user's share"
	OverTime       = "its time limit is more than is now allowed"
	OutOfProcesses = "its user has used up 'ulimit -u'"
)

// A Request is what a launcher wants.
type Request struct {
	// Record is as the user asked. The house rules make its Terms of that. Want.Last is
	// set unless it waits, and Keeper only if it is ready to claim.
	ledger.Record
	User int
	// Candidates are the GPUs that the user would take.
	Candidates []placement.GPU
	// Deadline, unless it is zero, is when it stops waiting.
	Deadline time.Time
	Rules    policy.Rules
	// RulesChanges counts how often the launcher has seen them change.
	RulesChanges int
	// Admitted means that it goes on from a request that the rules allowed.
	Admitted bool
}

func (r Request) waits() bool { return !r.Want.Last }

func (r Request) hasJob() bool { return r.Keeper.PID != 0 }

// needsClaim reports whether its job must not start unclaimed.
func (r Request) needsClaim() bool { return r.hasJob() && r.Exclusive }

// Dormant reports whether a waiter waits for its own launcher, and not for the machine.
func Dormant(r ledger.Record) bool { return r.Want.Hold == Following || r.Want.Hold == BackingOff }

// ErrTimedOut comes with a refusal when a wait reaches its deadline.
var ErrTimedOut = errors.New("the wait timed out")

// A ForbiddenError is a request that is new, and that the house rules never allow.
type ForbiddenError struct{ error }

// A NoClaimError is why a job that needs idle GPUs cannot have them kept.
type NoClaimError struct{ error }

// An OutageError is a fault that has lasted for more than LongOutage.
type OutageError struct{ error }

// refusalOf returns nil for any other error.
func refusalOf(err error) *placement.Refusal {
	refusal, _ := errors.AsType[*placement.Refusal](err)
	return refusal
}

func mayFitLater(err error) bool {
	refusal := refusalOf(err)
	return refusal != nil && !refusal.Never
}

// backoff is the pause between two looks at something that has taken so long.
func backoff(waited time.Duration) time.Duration {
	return min(100*time.Millisecond, 5*time.Millisecond+waited/4)
}

func hasID(entries []ledger.Entry, id string) bool {
	return slices.ContainsFunc(entries, func(e ledger.Entry) bool { return e.ID == id })
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
