package e2e

import (
	"fmt"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// whereAmI compares tcgetpgrp with getpgrp, as pv does, and never touches the terminal.
const whereAmI = `sh -c 'read -r _ _ _ _ own _ _ front _ </proc/$$/stat; [ $own = $front ] && echo in:front >&2 || echo in:back >&2'`

func TestTerminalIsTheJobsFromItsStart(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"alone":           "gpurun " + whereAmI,
		"before tee":      "gpurun " + whereAmI + " | tee log",
		"before two":      "gpurun " + whereAmI + " | grep . | cat",
		"in a subshell":   "(gpurun " + whereAmI + "; :)",
		"beside a server": "simjob await go & gpurun " + whereAmI + "; touch go",
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, line+`; read -r next; echo "next:$next:"`, func(_ *rig.Machine, term *rig.Terminal) {
				term.Expect(`in:front\r`, "memory freed")
				term.Enter("mine")
				term.Expect("next:mine:")
				term.Refute("Stopped")
			})
		})
	}
}

func TestTerminalStaysWithAScriptThatGoesOn(t *testing.T) {
	line := `gpurun simjob ready top await go & simjob await top; read -r next; echo "next:$next:"; touch go; wait`
	everywhere(t, line, func(m *rig.Machine, term *rig.Terminal) {
		m.PID("top")
		term.Enter("mine")
		term.Expect("next:mine:", "memory freed")
		term.Refute("Stopped")
	})
}

func TestTerminalStaysWithANeighbourThatReadsIt(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"before the job": `head -n 1 | gpurun sh -c 'simjob ready top; sed s/^/got:/'`,
		"a late one":     `gpurun simjob ready top await go | { simjob await top; sed 's/^/got:/;q' /dev/tty; touch go; }`,
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, line, func(m *rig.Machine, term *rig.Terminal) {
				m.PID("top")
				term.Enter("mine")
				term.Expect("got:mine")
				shellWorks(term)
				term.Refute("Stopped")
			})
		})
	}
}

func TestTerminalKeysReachAPipelineOnce(t *testing.T) {
	const counter = "simjob count INT %[1]s count WINCH %[1]s ready %[1]s.pid await go"
	line := "gpurun " + fmt.Sprintf(counter, "job") + " | " + fmt.Sprintf(counter, "neighbour")
	everywhere(t, line, func(m *rig.Machine, term *rig.Terminal) {
		job, neighbour := m.PID("job.pid"), m.PID("neighbour.pid")
		equal(m.T, "the terminal's group", term.Foreground(), job)
		term.Type(rig.CtrlZ)
		m.Await("all to stop", func() bool { return stopped(job) && stopped(neighbour) && stopped(rig.Parent(rig.Parent(job))) })
		shellWorks(term)
		term.Enter("fg")
		m.Await("both to go on", func() bool { return term.Foreground() == job && !stopped(job) && !stopped(neighbour) })
		term.Resize(30, 100)
		m.Await("the resize", func() bool { return lines(m, "job") > 0 && lines(m, "neighbour") > 0 })
		term.Type(rig.CtrlC)
		m.Await("the interrupt", func() bool { return lines(m, "job") > 1 && lines(m, "neighbour") > 1 })
		m.Write("go", "")
		term.Expect("exit 0 after")
		equal(m.T, "signals", [2]int{lines(m, "job"), lines(m, "neighbour")}, [2]int{2, 2})
	})
}

func TestTerminalCtrlCReachesEveryJobOfAGroupOnce(t *testing.T) {
	t.Parallel()
	const job = "gpurun --grace 0 simjob count INT got fork [ ready up hold ] ready up await go"
	for name, line := range map[string]string{"xargs": "seq 2 | xargs -P 2 -I{} " + job, "pipeline": job + " | " + job} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, line, func(m *rig.Machine, term *rig.Terminal) {
				m.Ready("up", 4)
				term.Type(rig.CtrlC)
				m.Await("the interrupts", func() bool { return lines(m, "got") >= 4 })
				m.Write("go", "")
				term.Expect("exit 0 after", "exit 0 after")
				equal(m.T, "interrupts", lines(m, "got"), 4)
			})
		})
	}
}

// survivesCtrlC presses it five times at a job that counts it in "got" and awaits "go".
func survivesCtrlC(m *rig.Machine, term *rig.Terminal) {
	m.PID("busy")
	for presses := 1; presses <= 5; presses++ {
		term.Type(rig.CtrlC)
		m.Await("the interrupt", func() bool { return lines(m, "got") >= presses })
	}
	m.Write("go", "")
	term.Expect("exit 0 after")
	term.Refute("once more")
}

const busyJob = "simjob count INT got ready busy await go"

func TestTerminalCtrlCIsNotCountedAfterAPrompt(t *testing.T) {
	// It prints nothing in raw mode, and is back in cooked mode before any press.
	line := "gpurun sh -c 'stty -icanon; simjob ready raw await typed; stty icanon; exec " + busyJob + "'"
	everywhere(t, line, func(m *rig.Machine, term *rig.Terminal) {
		front := rig.Parent(rig.Parent(rig.Parent(m.PID("raw"))))
		m.Await("gpurun to have looked", func() bool { return resting(front) })
		m.Write("typed", "")
		survivesCtrlC(m, term)
	})
}

func TestTerminalCtrlCSparesABusyREPL(t *testing.T) {
	m := machine(t, "idle-1").WithPython("readline")
	term := m.Prompt("bash")
	term.Enter("gpurun python3 -q")
	term.Expect(">>> ")
	front := term.Child("gpurun").PID
	m.Await("gpurun to have looked", func() bool { return resting(front) })
	term.Enter(`import os; os.execvp("sh", ["sh", "-c", "stty sane; exec ` + busyJob + `"])`)
	survivesCtrlC(m, term)
}

func TestTerminalNoForceQuit(t *testing.T) {
	everywhere(t, "gpurun --no-force-quit "+busyJob, survivesCtrlC)
}
