package jobs

import (
	"errors"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/report"
)

// Promote puts queued jobs first among the caller's, and returns how many they are.
func Promote(words []string) (int, error) {
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	state, err := book.Read()
	if err != nil {
		return 0, err
	}
	waiters, err := newFinder(state).waiters(words)
	if err == nil {
		err = queue.Promote(&book, waiters)
	}
	if err != nil {
		return 0, report.Failure{Err: err, Hint: "'gpurun status' shows the queue", Status: report.OwnError}
	}
	promoted := 0
	for _, e := range waiters {
		promoted += max(1, e.Note.Progress.Runs)
	}
	return promoted, nil
}

// waiters lets a pattern match running jobs too, as long as it matches a waiter.
func (f finder) waiters(words []string) (waiters []ledger.Entry, _ error) {
	for _, word := range words {
		entries, unfed, err := f.find(word)
		if err != nil {
			return nil, err
		}
		before := len(waiters)
		waiters = append(waiters, lists.Filter(entries, ledger.Entry.Queued)...)
		waiters = append(waiters, f.feedersOf(unfed)...)
		switch {
		case len(waiters) > before:
		case len(unfed) > 0:
			return nil, errors.New("job " + unfed[0].ID + " waits for its turn in its sweep, and is not in the queue yet")
		default:
			return nil, errors.New("job " + entries[0].ID + " is already running")
		}
	}
	return waiters, nil
}

// feedersOf returns the feeders that have no runs left but these.
func (f finder) feedersOf(runs job.List) []ledger.Entry {
	meant, hasOthers := feedSet(runs), feedSet(f.known.Live().Unfed().Without(runs))
	return lists.Filter(f.own, func(e ledger.Entry) bool { return e.IsFeeder() && meant[e.ID] && !hasOthers[e.ID] })
}
