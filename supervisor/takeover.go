package supervisor

import (
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
)

// isOwnHelper reports whether a child does work for the caller: it is one of spawn's
// helpers, or a fork that writes a file for package slowfs.
func isOwnHelper(child proc.Stat) bool {
	if spawn.IsHelper(child) {
		return true
	}
	self := os.Getpid()
	origin := proc.ReadOrigin(child.PID)
	hasOurStack := origin.Stack != 0 && origin.Stack == proc.ReadOrigin(self).Stack
	return origin.Forked && hasOurStack && proc.Executable(child.PID) == proc.Executable(self)
}

// strangers lists the children that the caller has of its own, as it does after
// `exec wrapper job > >(tee log)`.
func strangers() (pids []int) {
	for pid := range proc.OwnChildren() {
		if !isOwnHelper(proc.Stat{ID: proc.ID{PID: pid}}) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// adoptsOnlyJob reports whether every orphan that comes to the caller is the job's.
func (c *caller) adoptsOnlyJob() bool { return len(c.strangers) == 0 && os.Getpid() != 1 }

// takeOver makes the caller end the job, because the keeper has died.
func (c *caller) takeOver() {
	j := c.job
	// Its socket closes before its children are handed on; reaping it comes after.
	j.keeper.Signal(unix.SIGKILL)
	j.keeper.Wait(5 * time.Second)
	// Reading /proc takes a descriptor, and there may be no other to be had.
	j.hangUp()
	if j.PID() == 0 {
		j.top.Store(int64(spawn.ArmedBy(j.tripwire)))
	}
	c.tree = c.inheritTree()
	if c.failure == nil {
		c.notify(Event{Kind: KeeperLost})
	}
	c.tree.terminate(Terminated, c.grace)
}

// inheritTree rebuilds the keeper's tree from the news.
func (c *caller) inheritTree() *tree {
	t := newTree(c.job.command.terms(), c.job.PID(), c.hear)
	t.owns, t.terms.Deputy = c.ownership(), c.deputy
	if c.status != nil {
		t.setStatus(*c.status)
	} else if !proc.IsChild(t.top) {
		t.topGone = true
	}
	t.outcome.Cause, t.outcome.KeeperLost = c.cause, true
	t.grace.length, t.grace.endsAt, t.grace.requested = c.grace, c.killAt, c.cause != Finished
	t.grace.shutdown.signalled = maps.Clone(c.signalled)
	return t
}

// ownership tells the job's processes among the caller's children. Adoption
// leaves no trace of where a child came from, so among strangers only a child
// that shows a sign of the job counts.
func (c *caller) ownership() func(proc.Stat) bool {
	if c.adoptsOnlyJob() {
		return func(p proc.Stat) bool { return !isOwnHelper(p) }
	}
	known := c.job.lastSeen()
	top, err := proc.ReadStat(c.job.PID())
	if err == nil && c.status == nil && proc.IsChild(top.PID) {
		known = append(known, top.ID)
	}
	proven := map[proc.ID]bool{}
	prove := func(roots ...proc.Stat) {
		for _, p := range withDescendants(roots) {
			proven[p.ID] = true
		}
	}
	prove(proc.Living(known)...)
	return func(p proc.Stat) bool {
		if !proven[p.ID] && c.hasMarker(p) {
			prove(p)
		}
		return proven[p.ID]
	}
}

// hasMarker does not count what is older than the keeper. An earlier run of the same
// command may have kept a daemon.
func (c *caller) hasMarker(p proc.Stat) bool {
	name, value, _ := strings.Cut(c.job.command.Marker, "=")
	if value == "" || p.Start < c.job.keeperID.Start {
		return false
	}
	return proc.Getenv(p.PID, name) == value
}

func (c *caller) finishTakeOver() {
	c.tree.continueKept()
	c.done = c.tree.finish()
	for _, p := range liveStats(proc.OwnChildren()) {
		if c.isDoubtful(p) {
			c.done.Doubtful = append(c.done.Doubtful, describe(p))
		}
	}
	// Among strangers the tripwire stays armed, for members of the job's group
	// that showed no other sign.
	mayHideInGroup := !c.adoptsOnlyJob() && len(c.done.Kept) == 0
	isClean := c.done.leftNothing() && !mayHideInGroup
	if isClean || c.tree.keepsInGroup() {
		c.job.tripwire.disarm()
	}
}

// isDoubtful reports whether a child may be the job's, though nothing proves it.
func (c *caller) isDoubtful(child proc.Stat) bool {
	isKnown := isOwnHelper(child) || c.tree.owns(child) || slices.Contains(c.strangers, child.PID)
	return !isKnown && child.Start >= c.job.keeperID.Start
}

// reapOthers collects orphans that are not the job's, as PID 1 must.
func (c *caller) reapOthers() {
	if c.tree != nil {
		return // it reaps all
	}
	keeper, top := c.job.keeper, c.job.PID()
	whom := -1
	// Until its PID is known, the top process would pass for one of them, and its
	// status would be lost.
	if top == 0 {
		whom = keeper.PID
	}
	for {
		pid, status, _ := spawn.Reap(whom, unix.WUNTRACED)
		switch {
		case pid <= 0:
			return
		case pid == keeper.PID && status.Stopped():
			// A SIGSTOP to the job's group reached it too.
			keeper.Signal(unix.SIGCONT)
		case status.Stopped():
		case pid == top && c.status == nil:
			// The keeper has just died, and handed the top process on.
			c.status = &status
		}
	}
}
