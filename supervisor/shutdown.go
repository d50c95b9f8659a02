package supervisor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

// This file decides who gets which signal during the grace, by the roles in role.go.
// It makes no system call: grace.go feeds it snapshots, and sends what it returns.
//
// The aim is that a GPU holder hears one SIGTERM early, whatever stands above
// it, and keeps all that it needs until it has gone.

// A record is what a shutdown remembers of one process.
type record struct {
	firstRound, lastRound int // in which it was seen
	firstSeen             time.Time
	wasListening          bool      // it held a GPU and listened for SIGTERM when first seen
	spareUntil            time.Time // a helper is not signalled before then
	attendsUntil          time.Time // nor is a container's attendant

	// The role is fixed when the process is asked, because a handler's first act is
	// often to ignore the signal, or to restore its default.
	role       role
	askedAt    time.Time
	askedRound int
	wasShell   bool
	pausedFor  []proc.ID // see exittrap.go
	closeAt    time.Time // a carrier may drain its pipe or terminal until then
	closedAt   time.Time // when it last had its closing signal
}

// A shutdown is the memory between rounds.
type shutdown struct {
	rounds  int
	records map[proc.ID]*record
	// signalled are the processes that have had SIGTERM from systemd, or from a keeper now dead.
	signalled map[proc.ID]bool
}

// A stage is how far the grace has come.
type stage struct {
	now        time.Time
	top        int           // its PID, or 0 once it has gone
	orphansDue bool          // the top process has gone, and orphans have had their moment
	lastCall   bool          // a fifth of the grace is left
	linger     time.Duration // how long a helper may drain, once nobody needs it
	group      int           // the job's process group
}

// A delivery is a signal to send.
type delivery struct {
	to     *member
	signal unix.Signal
}

// A round is one pass over a snapshot.
type round struct {
	*shutdown
	stage
	pipes        pipes
	hasContainer bool
	deliveries   []delivery
}

// plan returns the signals that are due, in order, and takes them as sent.
func (s *shutdown) plan(job snapshot, at stage) []delivery {
	s.rounds++
	r := round{shutdown: s, stage: at, pipes: findPipes(job), hasContainer: job.hasContainer()}
	for _, m := range job.members {
		r.observe(m, len(job.holders) > 0)
	}
	for _, m := range job.roots {
		switch {
		case m.PID == at.top, s.hasAsked(m.ID):
			r.visit(m)
		case m.leadsToGPU(), standsBy(m), at.orphansDue: // other orphans first have their moment
			r.visitUnlessSpared(m)
		}
	}
	if at.lastCall {
		r.callHolders(job.roots)
	}
	return r.deliveries
}

// hasAsked reports whether a round has dealt with the process.
func (s *shutdown) hasAsked(id proc.ID) bool { return s.records[id].role != unasked }

// observe brings m's record up to date. Helpers wait: for every GPU holder, and
// for those whose output they read.
func (r *round) observe(m *member, jobHoldsGPU bool) {
	if r.records == nil {
		r.records = map[proc.ID]*record{}
	}
	if r.records[m.ID] == nil {
		r.records[m.ID] = &record{firstRound: r.rounds, firstSeen: r.now, wasListening: m.holdsGPU && m.listens(unix.SIGTERM)}
	}
	r.records[m.ID].lastRound = r.rounds
	if m.service == service.Attendant && r.hasContainer {
		r.records[m.ID].attendsUntil = r.now.Add(r.linger)
	}
	if m.leadsToGPU() {
		return
	}
	if jobHoldsGPU || r.pipes.waitsForWriter(m) {
		r.records[m.ID].spareUntil = r.now.Add(r.linger)
	}
}

// visitUnlessSpared is visit, except for a helper that is still needed.
func (r *round) visitUnlessSpared(m *member) (busy bool) {
	rec := r.records[m.ID]
	isHelper := rec.role == unasked && !m.leadsToGPU()
	if isHelper && !r.now.After(rec.spareUntil) {
		return true
	}
	return r.visit(m)
}

// visit asks m to end, and goes on below it if it will not pass that on. It
// reports whether anything there may still be finishing its work.
func (r *round) visit(m *member) (busy bool) {
	if r.attends(m) || r.isBetweenCommands(m) {
		return true
	}
	rec := r.records[m.ID]
	if mustAsk(m, rec) {
		r.ask(m)
	}
	if rec.role == handles && r.leavesPending(m) {
		rec.role = passes
	}
	switch rec.role {
	case handles, dies:
		return true
	case traps:
		r.pauseOrRelease(m)
		r.passThroughTrap(m)
		return true
	default: // passes, minds, or one that close ends
		busy = r.passThrough(m, m.children) || m.holderBelow
		if busy {
			rec.closeAt = r.now.Add(r.linger)
		} else {
			r.close(m)
		}
		return busy
	}
}

// mustAsk is also true if a signal was lost: on a shell that then ran another program
// in its own place, on one that was not yet interactive, or on an init that had no handler yet.
func mustAsk(m *member, rec *record) bool {
	switch rec.role {
	case unasked:
		return true
	case isInit:
		return m.listens(unix.SIGTERM)
	case dies: // a shell may set its trap between our look and the signal
		return m.shell != notShell && (m.listens(unix.SIGTERM) || m.ignores(unix.SIGTERM))
	default:
		becameTrainer := m.shell == notShell && m.holdsGPU
		becamePrompt := m.shell == interactiveShell && rec.role != prompts
		return rec.wasShell && (becameTrainer || becamePrompt)
	}
}

// ask fixes m's role. It sends SIGTERM too, unless m has had one, is to be ended later
// by close, or is to be paused first.
func (r *round) ask(m *member) {
	rec := r.records[m.ID]
	// A GPU holder that has given up its handler has heard from someone else.
	gaveUpHandler := rec.wasListening && !m.listens(unix.SIGTERM)
	hasHeard := gaveUpHandler || r.signalled[m.ID]
	delete(r.signalled, m.ID)

	rec.role = r.roleOf(m)
	if hasHeard && m.holdsGPU {
		rec.role = handles
	}
	rec.askedAt, rec.askedRound, rec.wasShell = r.now, r.rounds, m.shell != notShell

	_, endsLater := closingSignals[rec.role]
	if hasHeard || endsLater || rec.role == minds {
		return
	}
	if rec.role == traps {
		rec.pausedFor = r.trainersToAwait(m)
	}
	if len(rec.pausedFor) == 0 {
		r.deliveries = append(r.deliveries, delivery{m, unix.SIGTERM})
	}
}

// passThrough visits children of parent. What it started after it was asked, such
// as a trap's commands, runs undisturbed unless it opens a GPU.
func (r *round) passThrough(parent *member, children []*member) (busy bool) {
	for _, child := range children {
		if r.startedAfterAsking(parent, child) && !child.leadsToGPU() {
			continue
		}
		if r.visitUnlessSpared(child) {
			busy = true
		}
	}
	return busy
}

func (r *round) startedAfterAsking(parent, child *member) bool {
	return r.records[child.ID].firstRound > r.records[parent.ID].askedRound
}

// passThroughTrap visits the commands that a shell waits for. Its trap runs only
// once they have ended.
func (r *round) passThroughTrap(shell *member) {
	commands := commandsToSignal(shell, true)
	// The trap has had its turn, so nothing that came after it is left to it.
	for _, child := range shell.children {
		if r.startedAfterAsking(shell, child) && !slices.Contains(commands, child) {
			commands = append(slices.Clip(commands), child)
		}
	}
	// In `train & sleep 1d` the trainer waits for the trap, and the trap for sleep.
	trapIsHeldUp := shell.holderBelow && !slices.ContainsFunc(commands, (*member).leadsToGPU)
	for _, command := range commands {
		if trapIsHeldUp && !r.pipes.waitsForWriter(command) {
			r.records[command.ID].spareUntil = time.Time{}
		}
	}
	r.passThrough(shell, commands)
}

// close ends a process that was only kept for those below it. It takes a second
// look first, since an init in sigwait can pass for one with no handler.
func (r *round) close(m *member) {
	rec := r.records[m.ID]
	signal, endsLater := closingSignals[rec.role]
	readsOutput := readsPipe(m) || m.holdsTerminalMaster()
	draining := rec.role == carries && readsOutput && r.now.Before(rec.closeAt)
	hadSecondLook := rec.askedRound < r.rounds
	isDue := rec.closedAt.IsZero() || r.missedHangUp(m)
	if endsLater && hadSecondLook && !draining && isDue {
		rec.closedAt = r.now
		r.deliveries = append(r.deliveries, delivery{m, signal})
	}
}

// missedHangUp spots a shell that is still at its prompt. bash only notes a SIGHUP that
// comes on its way there, just as its command has ended, and then waits for a key.
func (r *round) missedHangUp(m *member) bool {
	rec := r.records[m.ID]
	waitsForKey := rec.role == prompts && m.State == 'S' && len(m.children) == 0
	return waitsForKey && r.now.Sub(rec.closedAt) >= r.linger
}

// callHolders is the last call, for the topmost GPU holders. A handler above them
// may have swallowed the signal, and twice is better than never.
func (r *round) callHolders(members []*member) {
	for _, m := range members {
		role := r.records[m.ID].role
		switch {
		case !m.holdsGPU || role == passes:
			r.callHolders(m.children)
		case role == unasked && m.listens(unix.SIGTERM):
			r.ask(m)
		}
	}
}
