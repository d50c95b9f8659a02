package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// settle returns once the job has had every earlier signal. Its top process must
// count USR2 in "settled".
func settle(m *rig.Machine, p *rig.Process) {
	before := lines(m, "settled")
	p.Signal(syscall.SIGUSR2)
	m.Await("a later signal", func() bool { return lines(m, "settled") > before })
}

func TestASignalGoesToThePIDOrTheGroupAsItWasSent(t *testing.T) {
	m := machine(t, "idle-1")
	counts := func(file string) string {
		return strings.ReplaceAll("count INT F count QUIT F count HUP F count USR1 F count WINCH F ", "F", file)
	}
	p := m.Start("gpurun --grace 0 simjob fork [ " + counts("child") + "ready up hold ] " + counts("top") + "count USR2 settled ready up hold")
	m.Ready("up", 2)
	top, child := 0, 0
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGWINCH} {
		for _, target := range []int{p.PID, -p.PID, p.PID} {
			rig.Must(t, syscall.Kill(target, s))
			top++
			if target < 0 {
				child++
			}
			m.Await(s.String(), func() bool { return lines(m, "top") >= top && lines(m, "child") >= child })
		}
	}
	settle(m, p)
	equal(t, "signals to the top process", lines(m, "top"), top)
	equal(t, "signals to its child", lines(m, "child"), child)
}

func TestASignalToThePIDStopsAScript(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "dash", "zsh"} {
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP} {
			t.Run(shell+"/"+s.String(), func(t *testing.T) {
				m := machine(t, "idle-1")
				m.Need(shell)
				m.Write("inner", "simjob mark job ready up hold | cat; touch went-on")
				m.Write("script", "for i in 1 2; do "+shell+" inner; done; touch went-on")
				p := m.Start("gpurun " + shell + " script")
				m.PID("up")
				p.Descendant("cat")
				p.Signal(s)
				if p.Wait().Code == 0 {
					t.Error("the script succeeded")
				}
				equal(t, "rounds", lines(m, "up"), 1)
				equal(t, "it went on", m.Exists("went-on"), false)
			})
		}
	}
}

func TestEveryCatchableSignalIsPassedOnOnce(t *testing.T) {
	t.Parallel()
	// The others have their own tests, or cannot be caught. libc keeps 32 and 33.
	var signals []syscall.Signal
	for s := syscall.Signal(1); s <= 64; s++ {
		switch s {
		case syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGCHLD,
			syscall.SIGSTOP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGCONT, 32, 33, 40:
		default:
			signals = append(signals, s)
		}
	}
	var script, want strings.Builder
	for _, s := range signals {
		fmt.Fprintf(&script, "trap 'echo %d >>got' %[1]d\n", s)
		fmt.Fprintln(&want, int(s))
	}
	script.WriteString("trap 'echo 40 >>got' 40; simjob setsid ready up hold & until wait; do :; done")

	// With a terminal the keeper is in the job's group, and must survive them all.
	for name, sign := range map[string]int{"to the PID": 1, "to the group": -1} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, "idle-1")
			m.Write("script", script.String())
			term := m.Terminal("gpurun --grace 0 dash script")
			m.PID("up")
			for i, s := range signals {
				rig.Must(t, syscall.Kill(sign*term.PID, s))
				m.Await(s.String(), func() bool { return lines(m, "got") > i })
			}
			rig.Must(t, syscall.Kill(sign*term.PID, 40))
			term.Expect("memory freed")
			term.Refute("keeper")
			equal(t, "signals", m.Read("got"), want.String())
		})
	}
}

func TestTheWitnessHoldsNothingAndIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]syscall.Signal{"ended": syscall.SIGTERM, "killed, on an old kernel": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, "idle-1")
			// It closes its descriptors in another way there.
			if s == syscall.SIGKILL {
				m = m.OnOldKernel()
			}
			p := m.Start("gpurun simjob ready up hold")
			m.PID("up")
			witness := p.Child("job-witness")
			stat, _ := witness.Stat()
			files, _ := proc.Descriptors(stat)
			equal(t, "its open files", len(files), 1)
			rig.Must(t, witness.Signal(syscall.SIGSTOP))
			m.Await("it to stop", func() bool { return stopped(witness.PID) })
			p.Signal(s)
			p.Wait().Omits("leftover")
			m.Await("it to end", func() bool { return !witness.Alive() })
		})
	}
}

func TestSignalsStillArriveWithoutTheWitness(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun simjob count USR2 settled ready up await go")
	m.PID("up")
	rig.Must(t, p.Child("job-witness").Signal(syscall.SIGKILL))
	settle(m, p)
	settle(m, p)
	m.Write("go", "")
	p.Wait().Exits(0).Says("memory freed")
}

func TestAKeeperKilledDuringTheGraceCostsNoSecondSIGTERM(t *testing.T) {
	m := machine(t, "idle-1")
	m.Write("script", "trap : TERM; simjob alloc 1G count TERM got ready up await go say saved | tee log")
	p := m.Start("gpurun --grace 300 bash script")
	m.PID("up")
	p.Descendant("tee")
	keeper := p.Child("job-keeper")
	p.Signal(syscall.SIGTERM)
	m.Await("the keeper's round to end", func() bool { return lines(m, "got") == 1 && resting(keeper.PID) })
	rig.Must(t, keeper.Signal(syscall.SIGKILL))
	p.Says("keeper process was killed")
	m.Await("its own first round to end", func() bool { return resting(p.PID) })
	m.Write("go", "")
	p.Wait().Exits(0)
	equal(t, "SIGTERMs", lines(m, "got"), 1)
	equal(t, "log", m.Read("log"), "saved\n")
}

func TestKeepMatchesANameThatIsNotUTF8(t *testing.T) {
	m := machine(t, "idle-1")
	m.Shell(`gpurun --grace 0 --keep $'caf\xe9' simjob daemon [ name $'caf\xe9' ready kept hold ] await kept`).Exits(0).Says("keeping caf")
	equal(t, "the daemon lives", alive(m.PID("kept")), true)
}

func TestAShellThatIsPausedForItsTrainerIsNoSuspendedJob(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{false, true} {
		t.Run(fmt.Sprint("gpurun killed: ", killed), func(t *testing.T) {
			m := machine(t, "idle-1")
			m.Write("script", "trap 'touch cleaned' EXIT; simjob alloc 1G count TERM got ready up await go ready saved; touch went-on")
			term := m.Prompt("bash")
			term.Enter("gpurun --grace 300 bash script")
			shell := rig.Parent(m.PID("up"))
			front := rig.Identify(rig.Parent(rig.Parent(shell)))
			rig.Must(t, front.Signal(syscall.SIGTERM, syscall.SIGCONT))
			m.Await("the pause", func() bool { return lines(m, "got") == 1 && stopped(shell) })
			if killed {
				rig.Must(t, front.Signal(syscall.SIGKILL))
				m.Await("gpurun to die", func() bool { return !front.Alive() })
			}
			equal(t, "the trap has run", m.Exists("cleaned"), false)
			m.Write("go", "")
			m.Await("the trap", func() bool { return m.Exists("cleaned") && !alive(shell) })
			equal(t, "saved", m.Exists("saved"), true)
			equal(t, "the script went on", m.Exists("went-on"), false)
			term.Refute("Stopped")
		})
	}
}
