package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

const prompt = "ready> "

// The reader's output differs from its command line, which the terminal echoes.
const reader = `sh -c 'simjob ready reader; read -r line; echo "got:$line:"'`

// everywhere runs a command line at the prompt of each shell, and from a script
// of each.
func everywhere(t *testing.T, line string, then func(m *rig.Machine, term *rig.Terminal)) {
	t.Parallel()
	for _, shell := range []string{"bash", "dash"} {
		t.Run(shell+" prompt", func(t *testing.T) {
			m := machine(t, "idle-1")
			term := m.Prompt(shell)
			term.Enter(line)
			then(m, term)
		})
		t.Run(shell+" script", func(t *testing.T) {
			m := machine(t, "idle-1")
			m.Need(shell)
			m.Write("script", line+"\nexit\n")
			term := m.Prompt("bash")
			term.Enter(shell + " script")
			then(m, term)
		})
	}
}

// atPrompt is everywhere for what takes job control.
func atPrompt(t *testing.T, test func(m *rig.Machine, term *rig.Terminal)) {
	t.Parallel()
	for _, shell := range []string{"bash", "dash"} {
		t.Run(shell, func(t *testing.T) {
			m := machine(t, "idle-1")
			test(m, m.Prompt(shell))
		})
	}
}

// shellWorks shows that the shell has its terminal back.
func shellWorks(term *rig.Terminal) {
	term.Expect(prompt)
	term.Enter("echo $((6*7))")
	term.Expect("42", prompt)
}

func TestTerminalRead(t *testing.T) {
	everywhere(t, "gpurun "+reader+`; read -r next; echo "next:$next:"`, func(m *rig.Machine, term *rig.Terminal) {
		m.PID("reader")
		term.Enter("one")
		term.Expect("got:one:", "memory freed")
		term.Enter("two")
		term.Expect("next:two:")
		shellWorks(term)
		term.Refute("Stopped")
	})
}

func TestTerminalPython(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"prompt", "bash", "dash"} {
		for name, c := range map[string]struct{ line, asks, answer, shows string }{
			"input":     {`python3 -c 'print(input("na" + "me? ") * 2)'`, `name\? `, "ab", "abab"},
			"readline":  {`python3 -c 'import readline; print(input("na" + "me? ") * 2)'`, `name\? `, "b\x01a", "abab"},
			"pdb":       {`python3 -c 'x = 21; breakpoint(); pass'`, `\(Pdb\) `, "p x * 2\nc", "42"},
			"pdb | tee": {`python3 -c 'x = 21; breakpoint(); pass' | tee log`, `\(Pdb\) `, "p x * 2\nc", "42"},
		} {
			t.Run(shell+"/"+name, func(t *testing.T) {
				m := machine(t, "idle-1").WithPython("readline")
				term := m.Prompt("bash")
				if m.Write("script", "gpurun "+c.line+"\nexit\n"); shell == "prompt" {
					term.Enter("gpurun " + c.line)
				} else {
					term.Enter(shell + " script")
				}
				term.Expect(c.asks)
				term.Enter(c.answer)
				term.Expect(c.shows)
				shellWorks(term)
			})
		}
	}
}

func TestTerminalCtrlCArrivesOnce(t *testing.T) {
	everywhere(t, "gpurun --grace 0 simjob count INT got ready top await go", func(m *rig.Machine, term *rig.Terminal) {
		m.PID("top")
		term.Type(rig.CtrlC)
		m.Await("the interrupt", func() bool { return lines(m, "got") > 0 })
		m.Write("go", "")
		term.Expect("exit 0 after")
		equal(m.T, "interrupts", lines(m, "got"), 1)
	})
}

func TestTerminalCtrlCStopsALoop(t *testing.T) {
	for name, job := range map[string]string{
		"quiet job":             "simjob ready round hold",
		"job with the terminal": "sh -c 'stty echo; exec simjob ready round hold'",
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, "for i in 1 2; do gpurun "+job+"; done", func(m *rig.Machine, term *rig.Terminal) {
				m.PID("round")
				term.Type(rig.CtrlC)
				term.Expect("killed by SIGINT")
				shellWorks(term)
				equal(m.T, "rounds", lines(m, "round"), 1)
			})
		})
	}
}

func TestTerminalCtrlCUnderXargs(t *testing.T) {
	everywhere(t, "seq 4 | xargs -P 4 -I{} gpurun simjob mark job ready up hold", func(m *rig.Machine, term *rig.Terminal) {
		m.Ready("up", 4)
		term.Type(rig.CtrlC)
		m.Await("every job to end", func() bool { return !m.Lives("job") })
	})
}

func TestTerminalThirdCtrlCKills(t *testing.T) {
	everywhere(t, "gpurun simjob mark job daemon [ setsid ready up hold ] await up count INT got ready top hold", func(m *rig.Machine, term *rig.Terminal) {
		keeper := rig.Parent(m.PID("top"))
		gpurun := rig.Parent(keeper)
		caller := rig.Parent(gpurun)
		// On a slow machine it may take more than three presses to make three in 3 s.
		for presses := 1; m.Lives("job"); presses++ {
			term.Type(rig.CtrlC)
			m.Await("the interrupt", func() bool { return lines(m, "got") >= presses || !m.Lives("job") })
			// A bash script dies of a press that comes before it has gone back to waiting.
			m.Await("the relay", func() bool { return resting(keeper) && resting(gpurun) && resting(caller) || !m.Lives("job") })
			if presses >= 3 {
				rig.Eventually(time.Second, func() bool { return !m.Lives("job") })
			}
		}
		term.Expect("once more to kill", "killed by SIGKILL")
		equal(m.T, "it got three", lines(m, "got") >= 3, true)
	})
}

func TestTerminalThirdCtrlCIsNoSuccessWhileWaitingForChildren(t *testing.T) {
	m := machine(t, "idle-1")
	term := m.Terminal("gpurun --wait-children simjob fork [ mark job ignore INT ready child hold ] await child ready top")
	top := m.PID("top")
	m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
	m.Await("the job to be killed", func() bool {
		term.Type(rig.CtrlC)
		return rig.Eventually(time.Second/2, func() bool { return !m.Lives("job") })
	})
	term.Wait().DiesOf(syscall.SIGINT)
}

func TestTerminalCtrlCAtAREPLIsNotCounted(t *testing.T) {
	m := machine(t, "idle-1").WithPython("readline")
	term := m.Prompt("bash")
	term.Enter("gpurun python3 -q")
	term.Expect(">>> ")
	for range 5 {
		// Python notices a signal only while it waits for a key.
		term.Type("x")
		term.Expect("x")
		m.Await("an interrupt to be noticed", func() bool {
			before := strings.Count(term.Output(), "KeyboardInterrupt")
			term.Type(rig.CtrlC)
			return rig.Eventually(rig.Patience/60, func() bool { return strings.Count(term.Output(), "KeyboardInterrupt") > before })
		})
		term.Expect("KeyboardInterrupt", ">>> ")
	}
	// A press is judged over the next 0.1 s, and a command would leave raw mode.
	m.Run("simjob sleep 300ms")
	term.Enter("exit(6 * 7)")
	term.Expect("exit 42 after")
}

func TestTerminalReadInTheBackground(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun simjob ready top exec " + reader + " &")
		top := m.PID("top")
		m.Await("gpurun to stop", func() bool { return stopped(rig.Parent(rig.Parent(top))) })
		shellWorks(term)
		term.Enter("fg")
		m.Await("the job to have the terminal", func() bool { return term.Foreground() == top })
		term.Enter("late")
		term.Expect("got:late:")
		shellWorks(term)
	})
}

func TestTerminalPager(t *testing.T) {
	everywhere(t, "gpurun -q simjob say paged await go | less", func(m *rig.Machine, term *rig.Terminal) {
		m.Need("less")
		term.Expect(`paged(\x1b\[m)?\r`)
		m.Write("go", "")
		term.Expect("END")
		term.Type("q")
		shellWorks(term)
		term.Refute("Stopped")
	})
}

func TestTerminalGoesBackToAPipelineNeighbour(t *testing.T) {
	m := machine(t, "idle-1")
	term := m.Prompt("bash")
	term.Enter(`gpurun sh -c 'read -r a; echo $a; simjob await go' | sh -c 'read -r a; read -r b </dev/tty; echo "got:$a$b:"; touch go'`)
	term.Expect("using GPU")
	term.Enter("one\ntwo")
	term.Expect("got:onetwo:")
	shellWorks(term)
}

func TestTerminalModesComeBackAfterAKilledJob(t *testing.T) {
	everywhere(t, `gpurun sh -c 'stty raw -echo; kill -9 $$'; stty -a | grep -o ' -*icanon' | tr a-z A-Z`, func(_ *rig.Machine, term *rig.Terminal) {
		term.Expect(" ICANON")
	})
}

func TestTerminalInnerShell(t *testing.T) {
	everywhere(t, "gpurun --grace 0.2 env PS1='inner''> ' bash --norc -i", func(m *rig.Machine, term *rig.Terminal) {
		term.Expect("inner> ")
		term.Enter("simjob mark job ready up hold")
		m.PID("up")
		term.Type(rig.CtrlZ)
		term.Expect("Stopped", "inner> ")
		term.Enter("fg")
		m.Await("it to go on", func() bool { return term.Foreground() == m.PID("up") && !stopped(m.PID("up")) })
		term.Type(rig.CtrlC)
		term.Expect("inner> ")
		term.Enter("sh -c 'kill -9 $PPID; exec simjob mark job hold'")
		term.Expect("killed by SIGKILL")
		shellWorks(term)
		equal(m.T, "a survivor", m.Lives("job"), false)
	})
}

func TestTerminalResize(t *testing.T) {
	everywhere(t, "gpurun simjob count WINCH got ready top hold", func(m *rig.Machine, term *rig.Terminal) {
		m.PID("top")
		term.Resize(30, 100)
		m.Await("the signal", func() bool { return lines(m, "got") == 1 })
	})
}

func TestTerminalHangUp(t *testing.T) {
	everywhere(t, "gpurun --grace 0.2 simjob mark job daemon [ setsid ready up hold ] hold", func(m *rig.Machine, term *rig.Terminal) {
		m.PID("up")
		term.HangUp()
		m.Await("the tree to end", func() bool { return !m.Lives("job") })
	})
}

func TestTerminalAsSessionLeader(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("job", `simjob ready reader; read -r line; echo "got:$line:"; exec simjob hold`)
	term := m.Terminal("gpurun --grace 0.2 simjob mark job daemon [ setsid hold ] exec sh job")
	m.PID("reader")
	// No shell could continue it, so Ctrl-Z must not leave it stopped.
	term.Type(rig.CtrlZ)
	term.Enter("still")
	term.Expect("got:still:")
	term.HangUp()
	term.Wait().DiesOf(syscall.SIGHUP)
	equal(t, "a survivor", m.Lives("job"), false)
}

func TestTerminalJobKillsItsOwnGroup(t *testing.T) {
	for _, s := range []string{"TERM", "KILL"} {
		t.Run(s, func(t *testing.T) {
			line := "gpurun --grace 0.2 simjob mark job daemon [ setsid ready up hold ] await up exec sh -c 'kill -%s 0'; echo after:$?"
			everywhere(t, fmt.Sprintf(line, s), func(m *rig.Machine, term *rig.Terminal) {
				term.Expect(map[string]string{"TERM": "after:143", "KILL": "after:137"}[s])
				shellWorks(term)
				equal(m.T, "a survivor", m.Lives("job"), false)
			})
		})
	}
}

func TestTerminalReadInAnOrphanedGroupFails(t *testing.T) {
	m := machine(t, "idle-1")
	term := m.Prompt("bash")
	term.Enter("(gpurun sh -c 'simjob await go; cat /dev/tty' &)")
	shellWorks(term)
	m.Write("go", "")
	term.Expect("Input/output error", "exit 1 after")
}

func TestTerminalReturnsToTheScriptWhenGpurunIsKilled(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("script", `gpurun sh -c 'stty echo; exec simjob mark job ready top hold'; simjob await go; read -r line; echo "got:$line:"`)
	term := m.Prompt("bash")
	term.Enter("bash script")
	signal(rig.Parent(rig.Parent(m.PID("top"))), syscall.SIGKILL)
	m.Await("the tree to end", func() bool { return !m.Lives("job") })
	m.Write("go", "")
	term.Enter("mine")
	term.Expect("got:mine:")
	term.Refute("Stopped")
}

func TestTerminalMessagesWithTostop(t *testing.T) {
	m := machine(t, "idle-4")
	term := m.Prompt("bash")
	term.Enter("stty tostop; gpurun simjob alloc-on 0 1G await go")
	term.Expect("was not given")
	m.Write("go", "")
	shellWorks(term)
	term.Refute("Stopped")
}

func TestTerminalWaiterHasOneLiveLine(t *testing.T) {
	m := machine(t, "idle-1")
	m.Start("gpurun -x simjob hold").Says("using")
	term := m.Prompt("bash")
	term.Enter("for i in 1 2; do gpurun -w -m 6G touch ran; done")
	term.Expect(`#1 in line \(\ds\) for a GPU with 6 GiB free\r\x1b\[Kgpurun: job`)
	term.Type(rig.CtrlC)
	term.Expect("the job was not started")
	shellWorks(term)
	equal(t, "waiters", len(m.Records("wait", "wake")), 0)
	equal(t, "ran", m.Exists("ran"), false)
}

func TestTerminalIsSharedByJobsOfOneScript(t *testing.T) {
	m := machine(t, "idle-4")
	m.Write("script", `for i in 1 2; do gpurun sh -c "stty echo </dev/tty; simjob ready up$i await up2" & simjob await up$i; done; wait; echo after:$?`)
	term := m.Prompt("bash")
	term.Enter("bash script")
	term.Expect("after:0")
	term.Refute("Stopped")
}

func TestTerminalReadInACommandSubstitution(t *testing.T) {
	everywhere(t, "x=$(gpurun "+reader+`); echo "[$x]"`, func(m *rig.Machine, term *rig.Terminal) {
		m.PID("reader")
		term.Enter("one")
		term.Expect(`\[got:one:\]`)
		shellWorks(term)
	})
}

func TestTerminalACardForAnAfternoon(t *testing.T) {
	m := machine(t, "idle-1")
	term := m.Terminal("gpurun -x -w --time-limit 4h --grace 0.2 env PS1='inner''> ' bash --norc")
	term.Expect("inner> ")
	term.Enter("gpurun simjob mark job alloc 1G ready up hold &")
	m.PID("up")
	m.Run("gpurun true").Exits(75)
	term.Enter("exit 0")
	term.Wait().Exits(0)
	equal(t, "a survivor", m.Lives("job"), false)
}
