package cleanup

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// An Ending ends processes that are not the caller's descendants, along with
// their own descendants. It never touches the caller or its ancestors.
type Ending struct {
	// Find returns processes that are proven to be unwanted. It is asked again
	// until it has none, since they may fork and be orphaned meanwhile.
	Find func() []ProcessID
	// Spare, if set, exempts a descendant and all below it.
	Spare func(ProcessID) bool
	// Grace is the time from SIGTERM to SIGKILL, and Timeout from there until
	// a process is given up on.
	Grace, Timeout time.Duration
}

// Run returns all the processes that it signalled, and those that still live.
// Cancelling ctx cuts the waits short.
func (e Ending) Run(ctx context.Context) (signalled []Holder, survivors []ProcessID) {
	own := map[int]bool{}
	for p := range proc.Lineage(os.Getpid()) {
		own[p.PID] = true
	}
	skip := func(p proc.Stat) bool { return own[p.PID] || e.Spare != nil && e.Spare(p.ID) }
	targets := map[ProcessID]bool{}
	// gather returns the live targets, and those among them that are new.
	gather := func(found []ProcessID) (alive, fresh []proc.Stat) {
		roots := maps.Clone(targets)
		for _, id := range found {
			roots[id] = true
		}
		alive = slices.DeleteFunc(proc.Living(slices.Collect(maps.Keys(roots))), func(p proc.Stat) bool { return own[p.PID] })
		alive = append(alive, proc.Descendants(alive, skip)...)
		for _, p := range alive {
			if !targets[p.ID] {
				targets[p.ID] = true
				fresh = append(fresh, p)
				signalled = append(signalled, describe(p))
			}
		}
		return alive, fresh
	}

	alive, _ := gather(e.Find())
	if len(alive) == 0 {
		return nil, nil
	}
	if e.Grace > 0 {
		signalAll(alive, unix.SIGTERM, unix.SIGCONT)
	}
	for end := time.Now().Add(e.Grace); len(alive) > 0 && time.Now().Before(end) && ctx.Err() == nil; alive, _ = gather(nil) {
		time.Sleep(10 * time.Millisecond)
	}

	began := time.Now()
	for {
		alive, _ = gather(e.Find())
		late := time.Since(began) > max(e.Timeout, time.Second) || ctx.Err() != nil && time.Since(began) > time.Second
		if len(alive) == 0 || late {
			break
		}
		// Killing a parent orphans its children, and nobody here adopts them. So
		// stop the tree until it has no new member, and only then kill it.
		fresh := alive
		for round := 0; len(fresh) > 0 && round < 100; round++ {
			signalAll(fresh, unix.SIGSTOP)
			alive, fresh = gather(nil)
		}
		signalAll(alive, unix.SIGKILL)
		time.Sleep(min(200*time.Millisecond, 2*time.Millisecond+time.Since(began)/4))
	}
	for _, p := range alive {
		survivors = append(survivors, p.ID)
	}
	slices.SortFunc(signalled, func(a, b Holder) int { return a.ID.PID - b.ID.PID })
	return signalled, survivors
}

func signalAll(processes []proc.Stat, signals ...unix.Signal) {
	for _, p := range processes {
		_ = p.Signal(signals...)
	}
}
