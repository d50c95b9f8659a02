package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// A finder finds the caller's queued and running jobs on this machine. It works without
// the history, but heeds that if it can: a job that has just ended may be named like the
// start of another's ID.
type finder struct {
	state ledger.State
	own   []ledger.Entry
	known job.List
	// passOverSlurm is for a caller that deals with such jobs itself.
	passOverSlurm bool
}

func newFinder(state ledger.State) finder {
	patience := briefPatience
	// Only the history knows the runs of a sweep that have not been fed.
	if slices.ContainsFunc(ledger.Own(state.Live()), ledger.Entry.IsFeeder) {
		patience = history.DetachPatience
	}
	return finderAmong(remembered(patience), state)
}

func finderAmong(known job.List, state ledger.State) finder {
	own := ledger.Own(state.Live())
	live := idSet(known.Live())
	hasRuns := feedSet(known)
	for i, j := range fromLedger(own) {
		feed := job.FeedOf(j.ID)
		if own[i].IsFeeder() {
			feed = j.ID
		}
		// A history that has a feed has all its runs. Otherwise the feeder stands for the rest.
		isKnownByFeed := feed != "" && hasRuns[feed]
		if !live[j.ID] && !isKnownByFeed {
			j.Sweep = feed
			known = append(known, j)
		}
	}
	known.Sort()
	return finder{state: state, own: own, known: known}
}

// find also returns the runs that are meant and have not been fed, which have no entry.
func (f finder) find(word string) (here []ledger.Entry, unfed job.List, _ error) {
	found, err := f.known.Find(word)
	if _, unknown := errors.AsType[job.UnknownError](err); unknown {
		// This says whose job it is, if it is another user's.
		_, err = f.state.Find(word)
	}
	if err != nil {
		return nil, nil, err
	}
	live := found.Jobs.Live()
	onSlurm := live.Where((*job.Job).OnSlurm)
	if len(onSlurm) > 0 && !f.passOverSlurm {
		return nil, nil, errOnSlurm(onSlurm[0])
	}
	live = live.Without(onSlurm)
	ids := idSet(live)
	here = lists.Filter(f.own, func(e ledger.Entry) bool { return ids[e.ID] })
	onHost := live.On(history.ThisHost())
	// The ledger was read first, and a run may have been fed since.
	listed := idSet(fromLedger(here))
	unfed = onHost.Where(func(j *job.Job) bool { return j.Sweep != "" && !listed[j.ID] })
	if len(here)+len(unfed)+len(onSlurm) > 0 {
		return here, unfed, nil
	}
	if elsewhere := live.Without(onHost); len(elsewhere) > 0 {
		return nil, nil, onAnotherHost(elsewhere[0])
	}
	if len(live) > 0 {
		return nil, nil, fmt.Errorf("there is no job %q here: it has just ended, or belongs to another GPURUN_STATE_DIR or version of gpurun", word)
	}
	return nil, nil, fmt.Errorf("there is no job %q any more", word)
}

func idSet(jobs job.List) map[string]bool {
	set := make(map[string]bool, len(jobs))
	for _, j := range jobs {
		set[j.ID] = true
	}
	return set
}

// feedSet has the IDs of the feeds that some jobs are runs of.
func feedSet(jobs job.List) map[string]bool {
	set := map[string]bool{}
	for _, j := range jobs {
		set[job.FeedOf(j.ID)] = true
	}
	return set
}

func fromLedger(entries []ledger.Entry) (jobs job.List) {
	host := history.ThisHost()
	for _, e := range entries {
		jobs = append(jobs, &job.Job{ID: e.ID, Name: e.Name, State: job.Queued, Queued: e.Since, Host: host})
	}
	return jobs
}

func remembered(patience time.Duration) job.List {
	all, _ := slowfs.Within(context.Background(), patience, func() (history.Catalog, error) {
		store, err := history.Default()
		if err != nil {
			return history.Catalog{}, err
		}
		return store.Load()
	})
	return all.Jobs
}

// Words returns what a shell may offer for JOB: the latest names, and the IDs of live jobs.
func Words() (words []string) {
	known := remembered(briefPatience)
	for i, j := range known {
		isCurrent := j.Live() || len(known)-i <= job.KeepCount
		if j.Name != "" && isCurrent {
			words = append(words, j.Name)
		}
		if j.Live() {
			words = append(words, cmp.Or(j.Sweep, j.ID))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(words)))
}
