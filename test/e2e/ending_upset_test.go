package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// These tests upset a job while it is ending, or just before.

// slowSaver saves once the file "go" exists. It fails if the trap of tidyScript has run.
const slowSaver = "simjob mark job mark scratch alloc 1G count TERM got ready up await-count await go need scratch ready saved"

const tidyScript = "trap 'rm scratch; touch cleaned' EXIT; " + slowSaver + "; touch went-on"

func TestEndingPutsOffAnExitTrapWithoutTheKeeper(t *testing.T) {
	t.Parallel()
	for name, alreadyPaused := range map[string]bool{"killed first": false, "killed during the pause": true} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, "idle-1").With(longGrace)
			m.Write("script", tidyScript)
			p := m.Start("gpurun bash script")
			shell := rig.Parent(m.PID("up"))
			keeper := p.Child("job-keeper")
			if alreadyPaused {
				p.Signal(syscall.SIGTERM)
				m.Await("the keeper's round to end", func() bool { return lines(m, "got") == 1 && resting(keeper.PID) })
			}
			rig.Must(t, keeper.Signal(syscall.SIGKILL))
			p.Says("keeper process was killed")
			m.Await("its own first round to end", func() bool { return resting(p.PID) })
			m.Await("the pause", func() bool { return stopped(shell) || !alive(shell) })
			m.Write("go", "")
			p.Wait().DiesOf(syscall.SIGTERM)
			equal(t, "saved", m.Exists("saved"), true)
			equal(t, "SIGTERMs", lines(m, "got"), 1)
			equal(t, "the trap has run", m.Exists("cleaned"), true)
			equal(t, "the script went on", m.Exists("went-on"), false)
		})
	}
}

func TestEndingLeavesNoPausedShellWhenBothSupervisorsDie(t *testing.T) {
	m := machine(t, "idle-1").With(longGrace)
	m.Write("script", tidyScript)
	p := m.Start("gpurun bash script")
	shell := rig.Parent(m.PID("up"))
	witness := p.Child("job-witness")
	rig.Must(t, p.Child("job-keeper").Signal(syscall.SIGKILL))
	m.Await("the pause", func() bool { return stopped(shell) })
	p.Signal(syscall.SIGKILL)
	m.Await("all to end", func() bool { return !alive(shell) && !witness.Alive() && !m.Lives("job") })
}

// The paused shell cannot stop again, so nobody would learn of this stop and undo it.
func TestEndingGoesOnAfterCtrlZWhileAShellIsPaused(t *testing.T) {
	m := machine(t, "idle-1").With(longGrace)
	m.Write("script", tidyScript)
	term := m.Prompt("bash")
	term.Enter("simjob ready launcher exec gpurun bash script")
	shell := rig.Parent(m.PID("up"))
	signal(m.PID("launcher"), syscall.SIGTERM)
	m.Await("the pause", func() bool { return lines(m, "got") == 1 && stopped(shell) })
	term.Type(rig.CtrlZ)
	term.Expect(`\^Z`)
	m.Write("go", "")
	term.Expect("memory freed")
	equal(t, "saved", m.Exists("saved"), true)
}

// betweenRounds goes by the keeper's one ppoll, where /proc shows that. On a busy machine,
// a short grace may pass before all its threads are seen at rest.
func betweenRounds(keeper int) bool {
	call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", keeper))
	return strings.HasPrefix(string(call), fmt.Sprint(syscall.SYS_PPOLL, " ")) || resting(keeper)
}

func TestEndingContinuesASuspendedJobAtTheLastCall(t *testing.T) {
	m := machine(t, "idle-1")
	term := m.Prompt("bash")
	term.Enter("simjob ready launcher exec gpurun --grace 8 " + slowSaver)
	m.PID("up")
	signal(m.PID("launcher"), syscall.SIGTERM)
	keeper := rig.Parent(m.PID("up"))
	m.Await("the keeper's round to end", func() bool { return lines(m, "got") == 1 && betweenRounds(keeper) })
	term.Type(rig.CtrlZ)
	term.Expect("Stopped")
	m.Write("go", "")
	term.Expect("memory freed")
	equal(t, "saved", m.Exists("saved"), true)
}

// The kernel hangs up on a stopped group that loses its last parent.
func TestEndingASuspendedJobWhenGpurunIsKilled(t *testing.T) {
	m := machine(t, "idle-1").With(longGrace)
	term := m.Prompt("bash")
	term.Enter("gpurun " + slowSaver)
	m.PID("up")
	term.Type(rig.CtrlZ)
	term.Expect("Stopped")
	m.Write("go", "")
	term.Enter("kill -9 %1")
	m.Await("the job to end", func() bool { return !m.Lives("job") })
	equal(t, "saved", m.Exists("saved"), true)
}

// Like unbuffer, these give the trainer a terminal, which hangs up when they end.
func TestEndingUnderAWrapperWithATerminal(t *testing.T) {
	t.Parallel()
	const pythonPty = `import os, pty
with open("log", "wb", buffering=0) as log:
    pty.spawn(["./train"], lambda master: (text := os.read(master, 1024), log.write(text))[0])`
	for i, c := range []struct {
		program string
		tree    jobTree
	}{
		{"python3", jobTree{command: "python3 script", script: pythonPty}},
		// script(1) forwards SIGTERM, but follows it with SIGKILL after 2 s.
		{"script", jobTree{command: "dash script", script: "script -qfc ./train log; :", env: []string{"SAVING=2500ms", "SHELL=/bin/sh"}}},
	} {
		c.tree.name = c.program
		runBothWays(t, c.tree, endRequests, i, func(e *endTrial) { e.m.Need(c.program) })
	}
}

// This is the trap that the docs advise beside an EXIT trap.
func TestEndingWithATrapThatWaitsForItsJobs(t *testing.T) {
	e := newEndTrial(t, jobTree{
		command:  "bash script",
		script:   "trap 'rm loader.*' EXIT; trap 'kill $(jobs -p); wait; exit' TERM; ./train & ./train & wait",
		trainers: 2,
	}, bySIGTERM)
	e.startInForeground()
	e.end()
}

// The keeper leaves the group of a suspended job, and must be back for this.
func TestTerminalCtrlCStopsAScriptAfterCtrlZ(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("script", "gpurun simjob ready top await go ready resumed hold; touch went-on")
	term := m.Prompt("bash")
	term.Enter("bash script")
	m.PID("top")
	term.Type(rig.CtrlZ)
	term.Expect("Stopped")
	m.Write("go", "")
	term.Enter("fg")
	m.PID("resumed")
	term.Type(rig.CtrlC)
	term.Expect("killed by SIGINT")
	shellWorks(term)
	equal(t, "the script went on", m.Exists("went-on"), false)
}

func TestEndingWithNoGraceNamesTheHolderThatItKills(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("script", "simjob name trainer alloc 1G count TERM got ready up hold; :")
	p := m.Start("gpurun --grace 0 dash script")
	m.PID("up")
	p.Signal(syscall.SIGTERM)
	p.Wait().Says(`trainer.* had the GPU and needed SIGKILL.*--grace`)

	m.Run("gpurun --grace 0 simjob fork [ alloc 1G ready left hold ] await left").Exits(0).Says("--wait-children")
	m.Run("gpurun --grace 0 simjob fork [ ready helping hold ] await helping").Exits(0).Omits("--grace")
}
