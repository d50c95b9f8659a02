package supervisor

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// This file is Command.WarmUp: the commands with which a script ends, as in
// `python train.py &`, take the top process's place.

// Looks slow down as the job ages, to this.
const slowestLook = time.Second

// watchers open a GPU only to show it, and never end.
var watchers = []string{"nvidia-smi", "nvtop", "nvitop", "gpustat"}

// background is first the looks at the script, and then its last commands.
type background struct {
	script    script
	staggered staggered
	since     time.Time // when the script began, and then when it ended
	nextLook  time.Time

	awaited   bool             // the script has ended, and the job has not
	commands  map[int]*started // by PID, until reaped
	workEnded bool             // a command that had a GPU has ended
	leftovers []proc.Stat      // of such commands
}

// A started is a command that the script left running.
type started struct {
	name   string
	worker proc.ID // the first process seen with a GPU open: it, or the topmost below it
	dying  bool    // it had a SIGTERM pending when it was found
	script script  // what it does itself, unless it is the worker

	warmUpEnds time.Time
}

func (c *started) works() bool { return c.worker.PID != 0 }

func (c *started) isWarmingUp(now time.Time) bool { return now.Before(c.warmUpEnds) }

func (b *background) lasts(now time.Time) bool {
	for _, command := range b.commands {
		if command.works() || command.isWarmingUp(now) {
			return true
		}
	}
	return false
}

func (b *background) event(kind EventKind) *Event {
	e := &Event{Kind: kind, Count: len(b.commands)}
	for _, pid := range slices.Sorted(maps.Keys(b.commands))[:min(e.Count, maxListed)] {
		e.Names = append(e.Names, b.commands[pid].name)
	}
	return e
}

func (b *background) scheduleLook(last time.Time) {
	pause := min(max(pollInterval, last.Sub(b.since)/20), slowestLook)
	b.nextLook = time.Now().Add(pause)
	for _, command := range b.commands {
		if command.isWarmingUp(last) {
			b.nextLook = earliest(b.nextLook, command.warmUpEnds)
		}
	}
}

// followBackground does what is due, until the job starts to end.
func (t *tree) followBackground(now time.Time) {
	b := &t.background
	isDue := !now.Before(b.nextLook)
	switch {
	case t.terms.WarmUp == 0, t.topGone && !b.awaited:
		b.nextLook = time.Time{}
	case isDue && !t.topGone:
		t.lookAtScript()
		b.scheduleLook(now)
	case isDue:
		t.lookForWork()
		b.scheduleLook(now)
	}
	if b.awaited && !b.lasts(now) {
		t.endBackground()
	}
}

func (t *tree) lookAtScript() {
	if proc.ReadOrigin(t.top).Forked { // it is still the keeper's fork
		return
	}
	b := &t.background
	doing, command := b.script.look(t.top)
	b.staggered.forget(b.script.wentOnAfter)
	if doing == pausing {
		b.staggered.add(t.commandsBeside(command))
	}
}

// commandsBeside lists what runs while a script sleeps: its own commands, and those that
// inner scripts have left.
func (t *tree) commandsBeside(sleep proc.Stat) []proc.Stat {
	commands := t.newCommands()
	if shell, err := proc.ReadStat(sleep.Parent); err == nil {
		commands = append(commands, proc.Children(shell)...)
	}
	return slices.DeleteFunc(commands, func(p proc.Stat) bool { return p.PID == t.top || p.ID == sleep.ID })
}

// beginBackground comes as the top process is reaped, and so before any of its orphans is.
func (t *tree) beginBackground() {
	if t.terms.WarmUp == 0 || t.outcome.Status != 0 || t.grace.begun() {
		return
	}
	b := &t.background
	left := t.newCommands()
	last := b.script.startedLast(append(b.staggered.reaped(), left...))
	b.staggered.forget(func(p proc.Stat) bool { return !slices.Contains(last, p) })
	for _, command := range b.staggered {
		if status, known := command.exit.Status(); known && status.Signal() != unix.SIGTERM {
			t.noteStatus(status)
		}
	}
	b.awaitLast(slices.DeleteFunc(left, func(p proc.Stat) bool { return !slices.Contains(last, p) }), t.terms.WarmUp)
	if len(b.commands) == 0 {
		return
	}
	b.awaited = true
	t.tell(news{Event: b.event(AwaitingBackground)})
}

// awaitLast takes the commands with which a script has just ended.
func (b *background) awaitLast(commands []proc.Stat, warmUp time.Duration) {
	if len(commands) > 0 {
		b.since, b.nextLook = time.Now(), time.Now()
		b.await(commands, b.since.Add(warmUp))
	}
}

// newCommands lists the children, dead or alive, that an & started and are not yet awaited.
func (t *tree) newCommands() (found []proc.Stat) {
	for _, pid := range distinct(t.unspared(proc.OwnChildren())) {
		if t.background.commands[pid] != nil {
			continue
		}
		if p, err := proc.ReadStat(pid); err == nil && cameOfAmpersand(p, t.top, t.background.script.isProgram) {
			found = append(found, p)
		}
	}
	return found
}

func (b *background) await(commands []proc.Stat, warmUpEnds time.Time) {
	if b.commands == nil {
		b.commands = map[int]*started{}
	}
	for _, p := range commands {
		b.commands[p.PID] = &started{name: p.Name, dying: proc.ReadSignals(p.PID).Pending.Has(unix.SIGTERM), warmUpEnds: warmUpEnds}
	}
}

func (t *tree) lookForWork() {
	for pid, command := range t.background.commands {
		if command.worker.PID == pid {
			continue
		}
		command.script.look(pid)
		if command.works() {
			continue
		}
		if p, err := proc.ReadStat(pid); err == nil {
			command.name, command.worker = p.Name, t.workerOf(p)
		}
	}
}

// workerOf returns the zero ID if the command has no GPU open.
func (t *tree) workerOf(command proc.Stat) proc.ID {
	for _, p := range withDescendants([]proc.Stat{command}) {
		if t.worksOnGPU(p) {
			return p.ID
		}
	}
	return proc.ID{}
}

func (t *tree) worksOnGPU(p proc.Stat) bool {
	files, _ := proc.Descriptors(p)
	if !includeDevice(files, t.terms.Device) {
		return false
	}
	// It may have turned into a watcher since it was listed.
	p, exists := p.Stat()
	return exists && !slices.Contains(watchers, p.Name)
}

// commandEnded takes any child that has been reaped.
func (t *tree) commandEnded(pid int, status unix.WaitStatus) {
	b := &t.background
	command := b.commands[pid]
	if command == nil {
		return
	}
	delete(b.commands, pid)
	// One that dies in the warm-up may have had a GPU between two looks, or been about to.
	mayBeWork := command.works() || command.isWarmingUp(time.Now())
	if mayBeWork && (t.grace.begun() || !b.endedByScript(command, status)) {
		t.noteStatus(status)
	}
	if mayBeWork && !t.grace.begun() {
		t.sortOrphans(pid, command, status)
	}
}

// sortOrphans awaits what a command has handed on in turn, as setsid and an inner script
// do. What a trainer leaves are leftovers.
func (t *tree) sortOrphans(pid int, command *started, status unix.WaitStatus) {
	b := &t.background
	orphans := without(slices.DeleteFunc(t.newCommands(), b.script.wentOnAfter), b.leftovers)
	if !command.works() {
		// Once a trainer has ended, what its tee finds orphaned is that trainer's.
		mayBeItsOwn := !b.workEnded || command.script.isShell
		if status == 0 && mayBeItsOwn {
			b.await(orphans, command.warmUpEnds)
		}
		return
	}
	var last []proc.Stat
	isScript := command.worker.PID != pid && command.script.isShell
	if isScript && status == 0 {
		last = command.script.startedLast(slices.DeleteFunc(slices.Clone(orphans), isProgramsFork))
	}
	b.workEnded = true
	b.leftovers = append(b.leftovers, withDescendants(without(orphans, last))...)
	b.awaitLast(last, t.terms.WarmUp)
}

func without(processes, others []proc.Stat) []proc.Stat {
	return slices.DeleteFunc(slices.Clone(processes), func(p proc.Stat) bool {
		return slices.ContainsFunc(others, func(other proc.Stat) bool { return other.ID == p.ID })
	})
}

// endedByScript spots the server in `serve & check; kill $!`. A fatal signal stays pending
// however long the death takes. One with a handler gets a moment to raise it again.
func (b *background) endedByScript(command *started, status unix.WaitStatus) bool {
	wasAsked := command.dying || time.Since(b.since) < moment
	return wasAsked && status.Signal() == unix.SIGTERM
}

// noteStatus keeps the first failure.
func (t *tree) noteStatus(status unix.WaitStatus) {
	if t.outcome.Status == 0 {
		t.outcome.Status = syscall.WaitStatus(status)
	}
}

// endBackground makes leftovers of the commands that remain.
func (t *tree) endBackground() {
	b := &t.background
	if len(b.commands) > 0 && !b.workEnded && !t.terms.WaitChildren {
		t.tell(news{Event: b.event(NoWorkBegan)})
	}
	b.awaited, b.commands, b.nextLook = false, nil, time.Time{}
	t.tellStatus()
}
