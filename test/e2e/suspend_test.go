package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

func TestTerminalCtrlZ(t *testing.T) {
	everywhere(t, "gpurun simjob alloc 1G ready top exec "+reader, func(m *rig.Machine, term *rig.Terminal) {
		top := m.PID("top")
		m.PID("reader")
		front := rig.Parent(rig.Parent(top))
		for range 2 {
			// The SIGCONT that follows the terminal would discard an earlier Ctrl-Z.
			m.Await("the job to read the terminal", func() bool { return term.Foreground() == top && asleep(top) })
			term.Type(rig.CtrlZ)
			term.Expect("stays held")
			m.Await("both to stop", func() bool { return stopped(top) && stopped(front) })
			shellWorks(term)
			term.Enter("fg")
		}
		m.Await("the job to have the terminal", func() bool { return term.Foreground() == top })
		term.Enter("back")
		term.Expect("got:back:")
		shellWorks(term)
	})
}

func TestTerminalCtrlZThenBackground(t *testing.T) {
	everywhere(t, "gpurun simjob ready top await go", func(m *rig.Machine, term *rig.Terminal) {
		top := m.PID("top")
		term.Type(rig.CtrlZ)
		m.Await("both to stop", func() bool { return stopped(top) && stopped(rig.Parent(rig.Parent(top))) })
		shellWorks(term)
		term.Enter("bg")
		m.Await("the job to go on", func() bool { return !stopped(top) })
		shellWorks(term)
		m.Write("go", "")
		term.Expect("exit 0 after")
		term.Enter("")
		shellWorks(term)
	})
}

func TestTerminalKillWhileSuspended(t *testing.T) {
	// dash, unlike bash, does not continue a stopped job that it signals.
	for _, kill := range []string{"kill %1; kill -CONT %1", "kill -9 %1"} {
		t.Run(kill, func(t *testing.T) {
			atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
				term.Enter("gpurun --grace 300 simjob mark job ignore HUP daemon [ setsid hold ] block TERM ready top await-signal TERM ready handled")
				m.PID("top")
				term.Type(rig.CtrlZ)
				term.Expect("Stopped")
				shellWorks(term)
				term.Enter(kill)
				m.Await("the tree to end", func() bool { return !m.Lives("job") })
				equal(m.T, "its handler ran", m.Exists("handled"), true)
				shellWorks(term)
			})
		})
	}
}

func TestTerminalASuspendedJobThatEndsReleasesItsGPU(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun -x simjob ready top hold")
		top := m.PID("top")
		term.Type(rig.CtrlZ)
		term.Expect("Stopped")
		signal(top, syscall.SIGKILL)
		term.Expect("killed by SIGKILL")
		m.Run("gpurun -x true").Exits(0)
	})
}

func TestTerminalAStopByPIDLeavesTheScriptAlone(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("script", "gpurun sh -c 'stty echo; exec simjob ready top await go'; echo after:$?")
	term := m.Prompt("bash")
	term.Enter("bash script")
	top := m.PID("top")
	signal(top, syscall.SIGTSTP)
	m.Await("gpurun to stop", func() bool { return stopped(rig.Parent(rig.Parent(top))) })
	signal(top, syscall.SIGCONT)
	m.Write("go", "")
	term.Expect("after:0")
	term.Refute("Stopped")
}

func TestTerminalCtrlZWhileWaitingForChildren(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --wait-children simjob fork [ ready child await go ] ready top")
		top, child := m.PID("top"), m.PID("child")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		term.Type(rig.CtrlZ)
		term.Expect("Stopped")
		shellWorks(term)
		m.Await("the child to stop", func() bool { return stopped(child) })
		m.Write("go", "")
		term.Enter("fg")
		term.Expect("exit 0 after")
	})
}

func TestTerminalCtrlZThatOnlyTheChildrenObeyed(t *testing.T) {
	for name, rest := range map[string]string{"alone": "", "in a pipeline": " | cat"} {
		t.Run(name, func(t *testing.T) {
			atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
				term.Enter("gpurun --wait-children simjob fork [ ready child await end ] ignore TSTP ready top await go" + rest)
				m.PID("top")
				child := m.PID("child")
				term.Type(rig.CtrlZ)
				m.Await("the child to stop", func() bool { return stopped(child) })
				m.Write("go", "")
				term.Expect("Stopped")
				shellWorks(term)
				m.Write("end", "")
				term.Enter("fg")
				term.Expect("exit 0 after")
			})
		})
	}
}

func TestTerminalAChildSuspendsItsGroupAsAnEditorDoes(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		m.Write("job", "(simjob await go; kill -TSTP 0; simjob ready resumed await end) & exec simjob ready top")
		term.Enter("gpurun --wait-children sh job")
		top := m.PID("top")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		m.Write("go", "")
		term.Expect("Stopped")
		shellWorks(term)
		term.Enter("fg")
		m.PID("resumed")
		m.Write("end", "")
		term.Expect("exit 0 after")
	})
}

func TestTerminalAKeptProcessGoesOnAfterCtrlZ(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --keep cache simjob fork [ name cache ready kept await go ready alive ] ready top hold")
		top, kept := m.PID("top"), m.PID("kept")
		term.Type(rig.CtrlZ)
		term.Expect("Stopped")
		m.Await("the cache to stop", func() bool { return stopped(kept) })
		signal(top, syscall.SIGKILL)
		term.Expect("keeping cache", "killed by SIGKILL")
		m.Write("go", "")
		m.PID("alive")
	})
}

func TestTerminalAKeptProcessGoesOnWhenTheLastChildEnds(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --wait-children --keep cache simjob fork [ name cache ready kept await go ready alive ] " +
			"fork [ setsid ready child await end ] await kept await child ready top")
		top, kept := m.PID("top"), m.PID("kept")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		term.Type(rig.CtrlZ)
		term.Expect("Stopped")
		m.Await("the cache to stop", func() bool { return stopped(kept) })
		m.Write("end", "")
		term.Expect("keeping cache", "exit 0 after")
		m.Write("go", "")
		m.PID("alive")
	})
}

func TestAKeptProcessGoesOnAfterAStopWithNoTerminal(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun --keep cache simjob fork [ name cache ready kept await go ready alive ] ready top hold")
	top, kept := m.PID("top"), m.PID("kept")
	rig.Must(t, syscall.Kill(-top, syscall.SIGSTOP))
	m.Await("both to stop", func() bool { return stopped(top) && stopped(kept) })
	signal(top, syscall.SIGKILL)
	p.Wait().Says("keeping cache")
	m.Write("go", "")
	m.PID("alive")
}

func TestTerminalTheLastChildStopsWithoutAKey(t *testing.T) {
	for name, stop := range map[string]string{"its group": "kill -STOP 0", "itself": "kill -TSTP $$"} {
		t.Run(name, func(t *testing.T) {
			atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
				m.Write("child", "simjob await go; "+stop+"; simjob ready resumed await end")
				term.Enter("gpurun --wait-children simjob fork [ exec sh child ] ready top")
				top := m.PID("top")
				m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
				m.Write("go", "")
				term.Expect("Stopped")
				shellWorks(term)
				term.Enter("fg")
				m.PID("resumed")
				m.Write("end", "")
				term.Expect("exit 0 after")
			})
		})
	}
}

// A SIGSTOP for the job's group may reach the keeper only after it has told of the stop.
func TestTerminalFgGoesOnWithAKeeperThatStoppedLate(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		const stops = 30
		m.Write("child", fmt.Sprintf("simjob await go; for n in $(seq %d); do kill -STOP $$; done", stops))
		term.Enter("gpurun --wait-children simjob fork [ exec sh child ] ready top await leave")
		top := m.PID("top")
		keeper := rig.Parent(top)
		m.Write("leave", "")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		m.Write("go", "")
		for range stops {
			term.Expect("Stopped", prompt)
			signal(keeper, syscall.SIGSTOP)
			m.Await("the keeper to stop", func() bool { return stopped(keeper) })
			term.Enter("fg")
		}
		term.Expect("exit 0 after")
		equal(m.T, "suspensions", strings.Count(term.Output(), "is suspended"), stops)
	})
}

func TestTerminalTheJobIsSuspendedOnlyWhileAllItsChildrenAre(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --wait-children simjob fork [ ready one await end ] fork [ ready two await go ] ready top")
		top, one, two := m.PID("top"), m.PID("one"), m.PID("two")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		keeper := rig.Parent(one)
		front := rig.Parent(keeper)
		signal(one, syscall.SIGSTOP)
		m.Await("the stop to be dealt with", func() bool { return stopped(one) && asleep(keeper) && asleep(front) })
		equal(m.T, "the terminal's group", term.Foreground(), top)
		signal(two, syscall.SIGKILL)
		term.Expect("Stopped")
		signal(one, syscall.SIGCONT)
		m.Await("gpurun to go on", func() bool { return !stopped(front) })
		m.Write("end", "")
		term.Expect("exit 0 after")
	})
}

func TestTerminalChildrenGoOnWhenAStoppedTopProcessIsKilled(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --wait-children simjob fork [ ready child await go ] ready top hold")
		top, child := m.PID("top"), m.PID("child")
		rig.Must(m.T, syscall.Kill(-top, syscall.SIGSTOP))
		term.Expect("Stopped")
		m.Await("the child to stop", func() bool { return stopped(child) })
		signal(top, syscall.SIGKILL)
		m.Write("go", "")
		term.Expect("killed by SIGKILL")
	})
}

func TestTerminalTheJobStaysSuspendedWhileAChildDoes(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --wait-children simjob fork [ ready one await go ] fork [ ready two await end ] ready top")
		top, one, two := m.PID("top"), m.PID("one"), m.PID("two")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		term.Type(rig.CtrlZ)
		term.Expect("Stopped")
		m.Await("both to stop", func() bool { return stopped(one) && stopped(two) })
		signal(one, syscall.SIGCONT)
		m.Write("go", "")
		m.Await("the first to be reaped", func() bool { return rig.Parent(one) == 0 })
		shellWorks(term)
		m.Write("end", "")
		term.Enter("fg")
		term.Expect("exit 0 after")
	})
}

func TestTerminalTheJobGoesOnWhenItsStoppedChildIsKilled(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --wait-children simjob fork [ fork [ ready worker await end ] ready child hold ] ready top")
		top, child := m.PID("top"), m.PID("child")
		m.PID("worker")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		front := rig.Parent(rig.Parent(child))
		signal(child, syscall.SIGSTOP)
		term.Expect("Stopped")
		signal(child, syscall.SIGKILL)
		m.Await("gpurun to go on", func() bool { return !stopped(front) })
		m.Write("end", "")
		term.Expect("exit 0 after")
	})
}

func TestTerminalTheJobStaysSuspendedWhileAGrandchildDoes(t *testing.T) {
	atPrompt(t, func(m *rig.Machine, term *rig.Terminal) {
		term.Enter("gpurun --wait-children simjob fork [ fork [ ready worker await go ready resumed ] ignore TSTP ready parent await resumed ] " +
			"fork [ ready other hold ] ready top")
		top, worker, other := m.PID("top"), m.PID("worker"), m.PID("other")
		m.PID("parent")
		m.Await("the top process to be reaped", func() bool { return rig.Parent(top) == 0 })
		keeper := rig.Parent(other)
		term.Type(rig.CtrlZ)
		term.Expect("Stopped")
		m.Await("the stops to be dealt with", func() bool { return stopped(worker) && stopped(other) && asleep(keeper) })
		signal(other, syscall.SIGKILL)
		m.Await("the death to be dealt with", func() bool { return rig.Parent(other) == 0 && asleep(keeper) })
		shellWorks(term)
		m.Write("go", "")
		term.Enter("fg")
		term.Expect("exit 0 after")
	})
}
