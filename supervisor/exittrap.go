package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// bash puts off a TERM trap until its command has ended. But with only an EXIT
// trap it runs that at once, and `kill 0` or `rm -r "$scratch"` there costs the
// checkpoint. The two cannot be told apart, and a SIGTERM sent only afterwards would
// come too late to keep the script from its next line. So such a shell is paused
// while its trainers save, and gets SIGTERM before it goes on.

// hasExitTrap goes by the handlers that bash then sets for every fatal signal.
func hasExitTrap(shell *member) bool {
	return shell.signals.Caught.Has(unix.SIGABRT) && shell.signals.Caught.Has(unix.SIGVTALRM)
}

// trainersToAwait returns the GPU holders for which shell is to be paused.
func (r *round) trainersToAwait(shell *member) []proc.ID {
	// In another group its parent may take the stop for a Ctrl-Z, and the tripwire
	// would not end it should we die. And a shell that reads a trainer's output must
	// go on reading.
	mayPause := shell.Group == r.group && !r.pipes.readsFromBelow(shell)
	if !mayPause || !hasExitTrap(shell) {
		return nil
	}
	return r.heedingHolders(commandsToSignal(shell, true))
}

// heedingHolders finds the topmost GPU holders, less those that ignore SIGTERM:
// the trap may be their only way to hear of the end. One that has had the signal
// from a dead keeper ignores only the next.
func (r *round) heedingHolders(members []*member) (holders []proc.ID) {
	for _, m := range members {
		if !m.holdsGPU {
			holders = append(holders, r.heedingHolders(m.children)...)
		} else if !m.ignores(unix.SIGTERM) || r.signalled[m.ID] {
			holders = append(holders, m.ID)
		}
	}
	return holders
}

// pauseOrRelease keeps shell stopped, whoever continues it, until its trainers have gone.
func (r *round) pauseOrRelease(shell *member) {
	rec := r.records[shell.ID]
	if len(rec.pausedFor) == 0 {
		return
	}
	stillSaving := slices.ContainsFunc(rec.pausedFor, func(id proc.ID) bool { return r.records[id].lastRound == r.rounds })
	if stillSaving {
		r.deliveries = append(r.deliveries, delivery{shell, unix.SIGSTOP})
		return
	}
	rec.pausedFor = nil
	r.deliveries = append(r.deliveries, delivery{shell, unix.SIGTERM})
}
