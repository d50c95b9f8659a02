package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/report/history"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// briefPatience is for a history that a command can do without.
const briefPatience = 3 * time.Second

// InLedger returns the caller's queued and running jobs on this machine that some words
// mean. It works without the history, but heeds that if it can: a job that has just
// ended may be named like the start of another's ID.
func InLedger(state ledger.State, words []string) ([]ledger.Entry, error) {
	own := ledger.Own(slices.Concat(state.Queue, state.Jobs))
	known := remembered().With(fromLedger(own))
	var entries []ledger.Entry
	for _, word := range words {
		found, _, err := known.Find(word)
		if _, unknown := errors.AsType[UnknownError](err); unknown {
			// This says whose job it is, if it is another user's.
			_, err = state.Find(word)
		}
		if err != nil {
			return nil, err
		}
		here := slices.DeleteFunc(slices.Clone(own), func(e ledger.Entry) bool { return !found.has(e.ID) })
		if len(here) == 0 {
			return nil, notHere(word, found)
		}
		entries = append(entries, here...)
	}
	return entries, nil
}

func notHere(word string, found List) error {
	for _, j := range found {
		if j.Live() && !OnThisHost(j) {
			return fmt.Errorf("job %s is on %s", j.Title(), j.Host)
		}
	}
	return fmt.Errorf("there is no job %q any more", word)
}

func fromLedger(entries []ledger.Entry) (l List) {
	for _, e := range entries {
		job := Job{ID: e.ID, Queued: &e.Since}
		if e.Name != "" {
			job.Name = &e.Name
		}
		l = append(l, job)
	}
	return l
}

func remembered() List {
	all, _ := slowfs.Within(context.Background(), briefPatience, func() (List, error) {
		store, err := history.Default()
		if err != nil {
			return nil, err
		}
		return Load(store)
	})
	return all
}

// AwaitStored gives jobs that have left the ledger a moment to reach the history.
func AwaitStored(entries []ledger.Entry) {
	store, err := history.Default()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefPatience)
	defer cancel()
	for _, j := range fromLedger(entries) {
		// A job of an earlier release never gets there, which is an error here.
		_, _ = List{j}.Watch(ctx, store, func(List) error { return nil })
	}
}

// Words returns what a shell may offer for JOB: the names, and the IDs of live jobs.
func Words() (words []string) {
	for _, j := range remembered() {
		if j.Name != nil {
			words = append(words, *j.Name)
		}
		if j.Live() {
			words = append(words, j.ID)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(words)))
}
