package supervisor

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
)

// strangers lists the children that the caller has of its own, as it does after
// `exec wrapper job > >(tee log)`.
func strangers() (pids []int) {
	for pid := range proc.OwnChildren() {
		if !spawn.IsHelper(proc.Stat{ID: proc.ID{PID: pid}}) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// alone reports whether every orphan that the caller adopts is the job's.
func (j *Job) alone() bool { return len(j.strangers) == 0 && os.Getpid() != 1 }

// takeOver makes the caller end the job, because the keeper has died.
func (j *Job) takeOver() {
	// Its socket closes before its children are handed on; reaping it comes after.
	j.keeper.Signal(unix.SIGKILL)
	j.keeper.Wait(5 * time.Second)
	// Reading /proc takes a descriptor, and there may be no other to be had.
	j.hangUp()

	if j.PID() == 0 {
		j.top.Store(int64(spawn.ArmedBy(j.tripwire)))
	}
	t := newTree(j.command.terms(), j.PID(), j.hear)
	t.owns = j.ownership()
	if j.status != nil {
		t.setStatus(*j.status)
	} else if !proc.IsChild(t.top) {
		t.gone = true
	}
	t.out.Cause, t.out.KeeperLost, t.killAt = j.cause, true, j.killAt
	j.tree = t
	if j.failure == nil {
		j.notify(Event{Kind: KeeperLost})
	}
	t.terminate(Terminated)
}

// ownership tells the job's processes among the caller's children. Adoption
// leaves no trace of where a child came from, so among strangers only a child
// that shows a sign of the job counts.
func (j *Job) ownership() func(proc.Stat) bool {
	if j.alone() {
		return func(s proc.Stat) bool { return !spawn.IsHelper(s) }
	}
	j.mu.Lock()
	known := slices.Clone(j.seen)
	j.mu.Unlock()
	if top, err := proc.ReadStat(j.PID()); err == nil && j.status == nil && proc.IsChild(top.PID) {
		known = append(known, top.ID)
	}
	proven := map[proc.ID]bool{}
	prove := func(roots ...proc.Stat) {
		for _, p := range append(roots, proc.Descendants(roots, nil)...) {
			proven[p.ID] = true
		}
	}
	prove(proc.Living(known)...)
	name, value, _ := strings.Cut(j.command.Marker, "=")
	return func(s proc.Stat) bool {
		if !proven[s.ID] && value != "" && proc.Getenv(s.PID, name) == value {
			prove(s)
		}
		return proven[s.ID]
	}
}

func (j *Job) finishTakeOver() {
	j.tree.releaseKept()
	j.tree.announce()
	j.done = &j.tree.out
	for _, p := range proc.Stats(slices.Compact(slices.Sorted(proc.OwnChildren()))) {
		if p.Start >= j.keeperID.Start && !p.Dead() && !spawn.IsHelper(p) && !j.tree.owns(p) && !slices.Contains(j.strangers, p.PID) {
			j.done.Doubtful = append(j.done.Doubtful, describe(p))
		}
	}
	// Among strangers the tripwire stays armed, for members of the job's group
	// that showed no other sign.
	if j.tree.leftNothing() && (j.alone() || len(j.done.Kept) > 0) || j.tree.keepsInGroup() {
		disarm(j.tripwire)
	}
}

// reapOthers collects orphans that are not the job's, as PID 1 must.
func (j *Job) reapOthers() {
	whom := -1
	// Until its PID is known, the top process would pass for one of them, and its
	// status would be lost.
	if j.PID() == 0 {
		whom = j.keeper.PID
	}
	for j.tree == nil {
		pid, status, _ := spawn.Reap(whom, unix.WUNTRACED)
		switch {
		case pid <= 0:
			return
		case pid == j.keeper.PID && status.Stopped():
			// A SIGSTOP to the job's group reached it too.
			j.keeper.Signal(unix.SIGCONT)
		case status.Stopped():
		case pid == j.PID() && j.status == nil:
			// The keeper has just died, and handed the top process on.
			j.status = &status
		}
	}
}
