package supervisor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// pendingPatience is how long a sleeping process may leave SIGTERM pending
// before it counts as not listening.
const pendingPatience = 50 * time.Millisecond

// A role is what a process does with a SIGTERM, and so what is left for us to do.
type role int

const (
	unasked role = iota

	// The children of these two are left alone while it lives.
	handles // it has a handler, which is trusted to forward the signal
	dies    // it takes the default action, which makes its children orphans

	// The signal passes through these three.
	traps  // a script with a trap
	passes // it ignores the signal or leaves it pending, or is a script with no trap
	minds  // it serves a container and ends after it, so it gets no signal

	// It passes through these too. They are ended once all is quiet below them.
	prompts // an interactive shell; by SIGHUP
	isInit  // PID 1 of a namespace, with no handler; by SIGKILL
	carries // it would die, and take a descendant's stdout, terminal or life along; by SIGTERM
)

var closingSignals = map[role]unix.Signal{prompts: unix.SIGHUP, isInit: unix.SIGKILL, carries: unix.SIGTERM}

func (r *round) roleOf(m *member) role {
	switch {
	case standsBy(m):
		return minds
	case m.shell == interactiveShell:
		return prompts
	case m.ignores(unix.SIGTERM):
		return passes
	case servesTerminal(m), leadsTerminal(m):
		return carries
	case m.shell == scriptShell && m.signals.Caught.Has(unix.SIGTERM):
		return traps
	case m.shell == notShell && m.listens(unix.SIGTERM):
		return handles
	case m.signals.Init:
		return isInit
	case r.isCarrier(m):
		return carries
	case m.shell == scriptShell:
		return passes
	default:
		return dies
	}
}

// isCarrier spots `conda run`, which reads its command's output, and bwrap, whose
// sandbox may be set to die with it.
func (r *round) isCarrier(m *member) bool {
	if m.holdsGPU {
		return false
	}
	hasSandbox := m.shell == notShell && slices.ContainsFunc(m.children, func(child *member) bool { return child.signals.Init })
	return hasSandbox || endsItsNamespace(m) || r.pipes.readsFromBelow(m)
}

// servesTerminal spots unbuffer and script(1), which run a trainer on a terminal of
// their own. It hangs up when they end, and their handlers do not wait for a checkpoint.
func servesTerminal(m *member) bool {
	if m.holdsGPU || !m.holdsTerminalMaster() {
		return false
	}
	return slices.ContainsFunc(m.children, func(child *member) bool {
		return child.leadsToGPU() && child.Session != m.Session && isTerminalPath(child.stdin())
	})
}

// leadsTerminal spots the `sh -c` on such a terminal. It leads the session there, so
// its death hangs up on the trainer too.
func leadsTerminal(m *member) bool {
	if m.holdsGPU || !m.holderBelow {
		return false
	}
	isLeader := m.Session == m.PID && m.parent != nil && m.parent.holdsTerminalMaster()
	runsTrapAtOnce := m.shell == scriptShell && hasExitTrap(m)
	wouldDie := runsTrapAtOnce || !m.listens(unix.SIGTERM)
	return isLeader && wouldDie
}

// leavesPending spots a wrapper that blocks SIGTERM for good, as unshare does. A
// GPU holder that blocks it is more likely to look between two steps, and then
// needs its data loaders.
func (r *round) leavesPending(m *member) bool {
	stuck := m.signals.Pending.Has(unix.SIGTERM) && m.signals.Blocked.Has(unix.SIGTERM) && m.State == 'S'
	return stuck && !m.holdsGPU && r.now.Sub(r.records[m.ID].askedAt) >= pendingPatience
}

// isBetweenCommands spots a script with a trap that is worth a moment's patience. In
// `train & wait`, a signal that came before the wait would not interrupt it.
func (r *round) isBetweenCommands(m *member) bool {
	rec := r.records[m.ID]
	hasTrap := m.shell == scriptShell && m.signals.Caught.Has(unix.SIGTERM)
	if rec.role != unasked || !hasTrap || len(m.children) == 0 || r.now.Sub(rec.firstSeen) >= r.linger {
		return false
	}
	isBusy := func(m *member) bool { return m.shell != notShell && (m.State == 'R' || m.State == 'D') }
	return isBusy(m) || slices.ContainsFunc(m.children, isBusy)
}
