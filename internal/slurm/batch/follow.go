package batch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/slurm/client"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

const (
	// One listing serves all of a user's commands on a host for this long, and all waits for that.
	commandEvery = 5 * time.Second
	waitEvery    = time.Minute
	// storePatience allows for a large history on a slow NFS server.
	storePatience = 5 * time.Minute
)

// lastAsked keeps a process from asking often where the store cannot be written.
var lastAsked atomic.Pointer[time.Time]

func isLiveOnSlurm(j *job.Job) bool { return j.Live() && j.OnSlurm() }

func askedWithin(last history.Inquiry, span time.Duration) bool {
	own := lastAsked.Load()
	byThisProcess := own != nil && time.Since(*own) < span
	return byThisProcess || time.Since(last.Asked).Abs() < span
}

func lastInquiry(ctx context.Context, store history.Store) history.Inquiry {
	last, _ := slowfs.Within(ctx, storePatience, func() (history.Inquiry, error) { return store.Inquiry(), nil })
	return last
}

// Glance is for a command that has just loaded all jobs. It reports whether it has asked
// Slurm, after which some may have ended.
func Glance(ctx context.Context, store history.Store, all job.List) (asked bool, err error) {
	live := all.Where(isLiveOnSlurm)
	if len(live) == 0 {
		return false, nil
	}
	// A command that repeats itself, as with --watch, is a wait.
	last, span := lastInquiry(ctx, store), commandEvery
	if hasGlanced.Swap(true) {
		span = waitEvery
	} else if live[len(live)-1].Queued.After(last.Asked) {
		span = 0
	}
	if askedWithin(last, span) {
		return false, nil
	}
	_, err = settle(ctx, store, all)
	return true, err
}

var hasGlanced atomic.Bool

// Follow is for each turn of a wait on some jobs. If Slurm does not answer, they stay live.
func Follow(ctx context.Context, store history.Store, awaited job.List) {
	if !slices.ContainsFunc(awaited, isLiveOnSlurm) {
		return
	}
	awaitOwnTurn(ctx)
	if !askedWithin(lastInquiry(ctx, store), waitEvery) {
		_, _ = settleAll(ctx, store)
	}
}

// awaitOwnTurn keeps the pause between two turns of a wait from making a listing late. It goes
// by this process's last one, or all waits would wake and ask together.
func awaitOwnTurn(ctx context.Context) {
	const near = time.Second
	own := lastAsked.Load()
	if own == nil || time.Since(*own) < waitEvery-near {
		return
	}
	select {
	case <-time.After(waitEvery - time.Since(*own)):
	case <-ctx.Done():
	}
}

func settleAll(ctx context.Context, store history.Store) (client.Listing, error) {
	all, err := slowfs.Within(ctx, storePatience, store.Load)
	if err != nil {
		return nil, err
	}
	return settle(ctx, store, all.Jobs)
}

// settle asks Slurm, and stores the end of each job that it has dropped. The jobs were loaded
// first, so Slurm had them all by then.
func settle(ctx context.Context, store history.Store, all job.List) (client.Listing, error) {
	last := lastInquiry(ctx, store)
	last.Asked = time.Now()
	lastAsked.Store(&last.Asked)
	_ = slowfs.Do(ctx, storePatience, func() error { store.SaveInquiry(last); return nil })
	listing, err := client.List(ctx)
	if err != nil {
		return nil, err
	}
	return listing, slowfs.Do(ctx, storePatience, func() error {
		// These are read after the listing, so a job that it shows as ended has had its say.
		store.Revalidate()
		runs, err := store.LookAll(all.Where(isLiveOnSlurm).IDs())
		if err != nil {
			return err
		}
		view := view{
			all: all, runs: runs, listing: listing, last: last, now: time.Now(), isWithdrawn: store.IsWithdrawn,
			cluster: sync.OnceValue(func() string { return client.ReadConfig(ctx).Cluster }),
		}
		ended, next := view.judge()
		store.SaveInquiry(next)
		return store.EndOnSlurm(ended)
	})
}
