package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// A Cancel says which of the caller's jobs to end: those of some words, or else all.
type Cancel struct {
	Words      []string
	OnlyQueued bool
}

// Run returns when the jobs have gone. It goes on after an error, and reports the first.
func (c Cancel) Run() (gone queue.Cancelled, err error) {
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	state, err := book.Read()
	if err != nil {
		return gone, err
	}
	chosen, err := c.choose(state)
	if err != nil {
		return gone, report.Failure{Err: err, Hint: "'gpurun status' shows the jobs; nothing was cancelled", Status: report.OwnError}
	}
	gone, err = chosen.cancel(&book, state)
	there, slurmErr := c.cancelOnSlurm(chosen.onSlurm)
	gone.Queued, gone.Running, err = gone.Queued+there.Queued, gone.Running+there.Running, cmp.Or(err, slurmErr)
	if _, left := errors.AsType[*queue.LeftoversError](err); left {
		return gone, report.Failure{Err: err, Hint: "run 'gpurun clean'", Status: report.Held}
	}
	return gone, err
}

// A choice is what to cancel.
type choice struct {
	// meant has jobs, and the feeds that are meant with all their runs.
	meant      map[owned]bool
	onlyQueued bool
	// rows are runs that have not been fed, of feeds that go on.
	rows job.List
	// onSlurm are left to it, even if they run on this host.
	onSlurm job.List
}

// An owned is an ID, which only its user's records vouch for.
type owned struct {
	user int
	id   string
}

func (c Cancel) choose(state ledger.State) (choice, error) {
	chosen := choice{meant: map[owned]bool{}, onlyQueued: c.OnlyQueued}
	finder := newFinder(state)
	finder.passOverSlurm, chosen.onSlurm = true, c.onSlurm(finder.known)
	if len(c.Words) == 0 {
		isOnSlurm := idSet(chosen.onSlurm)
		for _, e := range finder.own {
			chosen.meant[owned{e.User, e.ID}] = !isOnSlurm[e.ID] && chosen.admits(e)
		}
		return chosen, nil
	}
	var unfed job.List
	for _, word := range c.Words {
		entries, runs, err := finder.toCancel(word)
		if err != nil {
			return chosen, err
		}
		for _, e := range entries {
			chosen.meant[owned{e.User, e.ID}] = true
		}
		unfed = append(unfed, runs.Without(unfed)...)
	}
	chosen.addUnfed(unfed, finder.known.Live())
	return chosen, nil
}

// addUnfed takes a feed whole if all its live runs are meant.
func (c *choice) addUnfed(unfed, live job.List) {
	user := os.Geteuid()
	for _, j := range unfed {
		c.meant[owned{user, j.ID}], c.meant[owned{user, job.FeedOf(j.ID)}] = true, true
	}
	for _, j := range live {
		if !c.meant[owned{user, j.ID}] {
			delete(c.meant, owned{user, job.FeedOf(j.ID)})
		}
	}
	c.rows = unfed.Where(func(j *job.Job) bool { return j.Unfed && !c.meant[owned{user, job.FeedOf(j.ID)}] })
}

func (c choice) admits(e ledger.Entry) bool { return e.Queued() || !c.onlyQueued }

func (c choice) has(e ledger.Entry) bool {
	asRun := c.meant[owned{e.User, job.FeedOf(e.ID)}] && c.admits(e)
	return c.meant[owned{e.User, e.ID}] || asRun
}

// cancel reads the ledger again for each wave, since a feeder adds runs until it has gone.
func (c choice) cancel(book *ledger.Ledger, state ledger.State) (gone queue.Cancelled, err error) {
	gone.Queued, err = len(c.rows), withdraw(c.rows)
	var asked []ledger.Entry
	for {
		if now, readErr := book.Read(); readErr == nil {
			state = now
		}
		left := slices.DeleteFunc(state.Live(), func(e ledger.Entry) bool { return !c.has(e) || slices.ContainsFunc(asked, e.SameJob) })
		if len(left) == 0 {
			break
		}
		wave := nextWave(left, runsOf(left))
		unsign := signAsRoot(book, wave)
		cancelled, waveErr := queue.Cancel(book, wave)
		unsign()
		gone.Queued += cancelled.Queued
		gone.Running += cancelled.Running
		for _, e := range wave {
			gone.Queued += max(0, e.Note.Progress.Runs-1)
		}
		asked, err = append(asked, wave...), cmp.Or(err, waveErr)
	}
	if err == nil {
		awaitStored(asked)
	}
	return gone, err
}

// runsOf returns what the history has of some jobs, by ID, where their order matters.
func runsOf(entries []ledger.Entry) map[string]history.Run {
	store, err := history.Default()
	if err != nil || len(entries) < 2 {
		return nil
	}
	runs, _ := slowfs.Within(context.Background(), briefPatience, func() (map[string]history.Run, error) {
		return store.LookAll(fromLedger(entries).IDs())
	})
	return runs
}

// nextWave returns the entries to cancel first. A job comes after those that follow it, which
// would otherwise see it end and count as failed, and a run comes after its feeder. Running
// jobs come last, or a queued one would start in their place.
func nextWave(entries []ledger.Entry, runs map[string]history.Run) []ledger.Entry {
	awaited, feeding := map[string]bool{}, map[string]bool{}
	for _, e := range entries {
		feeding[e.ID] = e.IsFeeder()
		// The history may be slow, or not the job's.
		for _, id := range e.Want.After {
			awaited[id] = true
		}
		for _, d := range runs[e.ID].After {
			awaited[d.ID] = true
		}
	}
	mustWait := func(e ledger.Entry) bool {
		feed := job.FeedOf(e.ID)
		return !e.Queued() || awaited[e.ID] || awaited[feed] || feeding[feed]
	}
	if now := slices.DeleteFunc(slices.Clone(entries), mustWait); len(now) > 0 {
		return now
	}
	return entries
}

// awaitStored gives jobs that have left the ledger a moment to reach the history.
func awaitStored(entries []ledger.Entry) {
	store, err := history.Default()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefPatience)
	defer cancel()
	// A job that keeps no history never gets there.
	runs, _ := look(ctx, store, fromLedger(entries).IDs())
	var stored job.List
	for _, run := range runs {
		stored = append(stored, run.Job())
	}
	_, _ = Watch(ctx, store, stored, func(job.List) error { return nil })
}

// GiveUp counts the live jobs of a host that is gone as lost, and returns them.
func GiveUp(host string) (job.List, error) {
	store, err := history.Default()
	if err != nil {
		return nil, err
	}
	lost, err := slowfs.Within(context.Background(), loadPatience, func() (job.List, error) { return store.GiveUp(host) })
	if err == nil && len(lost) == 0 {
		err = fmt.Errorf("you have no live job on another host called %q", host)
	}
	return lost, err
}
