package holding

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

const (
	// leastKillWait is what SIGKILL gets to work, even if the wait is cut short.
	leastKillWait = time.Second
	// maxStopRounds bounds the chase of a tree that forks while it is stopped.
	maxStopRounds = 100
)

// An Ending ends processes that are not the caller's descendants, along with
// their own descendants. It never touches the caller or its ancestors, nor a
// descendant that serves all of the user's containers.
type Ending struct {
	// Find returns processes that are proven to be unwanted. It is asked again
	// until it has none, since they may fork and be orphaned meanwhile.
	Find func() []proc.ID
	// Spare, if set, exempts a descendant and all below it.
	Spare func(proc.ID) bool
	// Grace is the time from SIGTERM to SIGKILL, and Timeout from there until
	// a process is given up on.
	Grace, Timeout time.Duration
}

// Run returns all the processes that it signalled, and those that still live.
// Cancelling ctx cuts the waits short.
func (e Ending) Run(ctx context.Context) (signalled []Holder, survivors []proc.ID) {
	t := newTargets(e.Spare)
	alive, _ := t.update(e.Find())
	if len(alive) == 0 {
		return nil, nil
	}
	if e.Grace > 0 {
		signalAll(alive, unix.SIGTERM, unix.SIGCONT)
		e.awaitGrace(ctx, t)
	}
	for _, p := range e.kill(ctx, t) {
		survivors = append(survivors, p.ID)
	}
	signalled = slices.SortedFunc(maps.Values(t.found), func(a, b Holder) int { return a.ID.PID - b.ID.PID })
	return signalled, survivors
}

func (e Ending) awaitGrace(ctx context.Context, t targets) {
	deadline := time.Now().Add(e.Grace)
	for time.Now().Before(deadline) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
		alive, _ := t.update(nil)
		if len(alive) == 0 {
			return
		}
	}
}

func (e Ending) kill(ctx context.Context, t targets) (survivors []proc.Stat) {
	began := time.Now()
	for {
		alive, _ := t.update(e.Find())
		timeout := max(e.Timeout, leastKillWait)
		if ctx.Err() != nil {
			timeout = leastKillWait
		}
		if len(alive) == 0 || time.Since(began) > timeout {
			return alive
		}
		// Killing a parent orphans its children, and nobody here adopts them. So
		// stop the tree until it has no new member, and only then kill it.
		fresh := alive
		for round := 0; len(fresh) > 0 && round < maxStopRounds; round++ {
			signalAll(fresh, unix.SIGSTOP)
			alive, fresh = t.update(nil)
		}
		signalAll(alive, unix.SIGKILL)
		time.Sleep(min(200*time.Millisecond, 2*time.Millisecond+time.Since(began)/4))
	}
}

// targets are the processes that an Ending has found so far.
type targets struct {
	found   map[proc.ID]Holder
	lineage map[int]bool // the PIDs of the caller and its ancestors
	spare   func(proc.ID) bool
}

func newTargets(spare func(proc.ID) bool) targets {
	t := targets{found: map[proc.ID]Holder{}, lineage: map[int]bool{}, spare: spare}
	if spare == nil {
		t.spare = func(proc.ID) bool { return false }
	}
	for p := range proc.Lineage(os.Getpid()) {
		t.lineage[p.PID] = true
	}
	return t
}

// update adds some processes, and the descendants of all. It returns the targets
// that live, and those among them that are new.
func (t targets) update(more []proc.ID) (alive, fresh []proc.Stat) {
	roots := map[proc.ID]bool{}
	for _, id := range slices.AppendSeq(slices.Clone(more), maps.Keys(t.found)) {
		if !t.lineage[id.PID] {
			roots[id] = true
		}
	}
	alive = proc.Living(slices.Collect(maps.Keys(roots)))
	skip := func(p proc.Stat) bool { return t.lineage[p.PID] || t.spare(p.ID) || service.IsShared(p) }
	alive = append(alive, proc.Descendants(alive, skip)...)
	for _, p := range alive {
		if _, known := t.found[p.ID]; !known {
			t.found[p.ID] = describe(p)
			fresh = append(fresh, p)
		}
	}
	return alive, fresh
}

func signalAll(processes []proc.Stat, signals ...unix.Signal) {
	for _, p := range processes {
		_ = p.Signal(signals...)
	}
}
