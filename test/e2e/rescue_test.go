package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/test/rig"
)

func TestCleanYesEndsOnlyLeftovers(t *testing.T) {
	m := machine(t, "idle-4")
	users := twoUsers(m)
	me := users[0]
	const trap = "count TERM hit "
	m.Write("hit", "")
	m.Write("safe", "")
	me.Run("nohup simjob " + trap + "daemon [ setsid alloc-on 0 2G fork [ ready safe hold ] ready safe hold ]")
	me.Run("simjob " + trap + "alloc-on 1 1G daemon [ ready suspect ready safe hold ]")
	me.Run("simjob " + trap + "alloc-on 1 1G daemon [ name nvitop ready monitor ready safe hold ]")
	me.Start("simjob " + trap + "draw 300M ready safe raise STOP hold")
	me.Start("simjob " + trap + "alloc-on 2 1G ready paused ready safe raise STOP hold")
	me.Start("gpurun -d 2 simjob " + trap + "alloc 1G daemon [ ready safe hold ] hold")
	theirs := users[1].Start("gpurun -d 2 simjob " + trap + "fork [ setsid alloc 1G ready theirs ready safe hold ] hold")
	abandon(m, theirs, m.PID("theirs"))
	mine := me.Start("gpurun -d 3 simjob mark job alloc 3G fork [ setsid ignore TERM ready a await later fork [ ready c hold ] hold ] daemon [ setsid clearenv alloc 2G ready b hold ] hold")
	abandon(m, mine, m.PID("a"), m.PID("b"))
	m.Write("later", "")
	m.PID("c")
	safe := m.Ready("safe", 8)
	m.Await("the stop", func() bool { return stopped(m.PID("paused")) })

	status := m.Status()
	for name, want := range map[string]string{"a": "leftover", "b": "leftover", "c": "leftover", "suspect": "suspect", "monitor": "", "paused": "stopped"} {
		equal(t, "state of "+name, status.State(m.PID(name)), want)
	}
	me.Run("gpurun status").Prints(fmt.Sprintf("GPU 1: 2 GiB has no live owner; probably pinned by %d$", m.PID("suspect"))).Prints("run: gpurun clean$").Prints(" dead$")

	theirPID := fmt.Sprintf(" %d [^M]", m.PID("theirs")) // and no such number of MiB
	me.Run("gpurun clean").Exits(0).Prints("leftover").Prints("suspect").Prints("stopped").Omits(theirPID)
	me.Run("gpurun clean --yes --dry-run").Exits(0).Says("would end 3 processes")
	me.Run("gpurun clean --all-users").Exits(125).Says("needs root")
	m.Run("gpurun clean --dry-run").Omits("leftover  *simjob")
	m.Run("gpurun clean --dry-run --all-users").Prints(fmt.Sprint(m.PID("theirs"), " .*leftover"))
	equal(t, "the leftovers live", m.Lives("job"), true)

	me.Run("gpurun clean --yes --grace 0.2").Exits(0).Says("ended 3 processes, GPUs 0,3 memory freed")
	equal(t, "a survivor", m.Lives("job"), false)
	equal(t, "signals to others", m.Read("hit"), "")
	for _, pid := range safe {
		equal(t, "an innocent process lives", alive(pid), true)
	}
}

func TestCleanSparesWhatServesEveryContainer(t *testing.T) {
	m := unattended(t, "idle-1")
	// One has its name from the start, and one only after it has been recorded as the job's.
	m.Write("job", `simjob name "podman pause" setsid ready pause hold &
		simjob await pause setsid ready nameless await rename name "podman pause" ready pause hold &
		simjob await nameless mark job alloc 1G ready up hold`)
	abandon(m, m.Start("gpurun setsid -w sh job"), m.PID("up"), m.PID("nameless"))
	m.Write("rename", "")
	pauses := m.Ready("pause", 2)
	m.Run("gpurun clean --yes").Exits(0)
	equal(t, "a survivor", m.Lives("job"), false)
	equal(t, "podman's pause processes live", alive(pauses[0]) && alive(pauses[1]), true)
}

func TestCleanByPID(t *testing.T) {
	m := machine(t, "dead-pids hidden\n"+card)
	users := twoUsers(m)
	me := users[0]
	theirs := bystander(users[1])
	plain := me.Start("simjob hold")
	holder := me.Start("simjob mark job alloc 2G ignore TERM fork [ setsid ready up breed ] hold")
	m.PID("up")
	for args, says := range map[string]string{
		fmt.Sprint(holder.PID, theirs.PID): "not yours", fmt.Sprint(holder.PID, plain.PID): "holds no GPU",
		"4000000": "there is no process", "0": "not a PID", "-- -1": "not a PID", "python": "not a PID",
	} {
		me.Run("gpurun clean " + args).Exits(125).Says(says)
	}
	me.Shell(`exec simjob alloc 1G exec sh -c 'gpurun clean $$; echo $?'`).Prints("^125$").Says("what runs this command")
	me.Run(fmt.Sprint("gpurun clean --dry-run ", holder.PID)).Exits(0)
	equal(t, "it lives", holder.Running(), true)
	me.Run(fmt.Sprint("gpurun clean --grace 0 ", holder.PID)).Exits(0).Says("memory freed")
	equal(t, "a survivor", m.Lives("job"), false)

	// Of two that pin the same memory, ending one frees nothing, and clean must not say so.
	me.Run("simjob alloc 4G daemon [ ready one hold ] daemon [ ready two hold ]")
	me.Run(fmt.Sprint("gpurun clean --verify-timeout 0.2 ", m.PID("one"))).Exits(0).Says("unverified")
	me.Run(fmt.Sprint("gpurun clean ", m.PID("two"))).Exits(0).Says("memory freed")
}

func TestCleanAsksOnATerminal(t *testing.T) {
	m := machine(t, card).AsNewUser()
	big, small := m.Start("simjob alloc 4G raise STOP hold"), m.Start("simjob alloc 2G raise STOP hold")
	m.Await("both to stop", func() bool { return stopped(big.PID) && stopped(small.PID) })
	term := m.Terminal("gpurun clean")
	term.Expect(fmt.Sprintf(`End stopped process %d .*\[y/N\] `, big.PID))
	term.Enter("")
	term.Expect(fmt.Sprintf(`End stopped process %d .*\[y/N\] `, small.PID))
	term.Enter("y")
	term.Expect("ended 1 process, GPU 0 memory freed")
	small.Wait().DiesOf(syscall.SIGTERM)
	equal(t, "the other is as it was", stopped(big.PID), true)
}

func TestCleanWithoutADriver(t *testing.T) {
	m := machine(t, card).AsNewUser()
	abandon(m, m.Start("gpurun simjob mark job fork [ setsid alloc 1G ready up hold ] hold"), m.PID("up"))
	m.Set("init mismatch")
	m.Run("gpurun clean --yes").Exits(0).Says("ended 1 process, memory unverified")
	equal(t, "a survivor", m.Lives("job"), false)
}

func TestStatusKeepsOtherPeoplesTextHarmless(t *testing.T) {
	m := machine(t, "gpu \"A very long name of a simulated card\" total=141G count=2")
	m.Write("job", "exec gpurun -m 100G simjob alloc 90G name $'\\e[2J' ready up hold $'\\e]0;x\\a\\n\\xc2\\x9b\\xff\\xe2\\x80\\xae'")
	m.Start("bash job")
	m.Start("simjob alloc 1G say " + strings.Repeat("訓練🙂", 30) + " ready up hold")
	m.Ready("up", 2)
	enqueue(m, "-n 2 -m 100G echo \"$(printf '\\033[31m')\"")
	const control = "[\x00-\x09\x0b-\x1f\u0080-\u009f\u202e]"
	for line := range strings.Lines(m.Run("gpurun status").Omits(control).Prints(`\[#{13}=\.{6}\]`).Prints("2 GPUs with 100 GiB free").Stdout) {
		equal(t, "fits: "+line, text.Width(line) <= 80, true)
	}
	m.Run("gpurun status --json").Omits(control)
	m.Run("gpurun -m 141G true").Omits(control)
	m.Shell(`gpurun --grace 0.1 simjob fork [ name $'\e[2J' ready named hold ] await named; gpurun history`).Omits(control).Says(`\\x1b\[2J`)

	status := m.Status()
	equal(t, "job", fmt.Sprint(status.Schema, len(status.Jobs[0].UUIDs), status.Jobs[0].Reserved, status.Queue[0].Reserved), fmt.Sprint(1, 1, 100*gib, 100*gib))
}

func TestStatusOnATerminal(t *testing.T) {
	m := machine(t, "idle-4")
	colour := regexp.MustCompile(`\x1b\[\d+m`)
	for env, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		term := m.With(env).Terminal("gpurun status --watch")
		term.Expect("AVAILABLE", "23.7 GiB")
		p := m.Start("simjob alloc 5G hold")
		term.Expect(`5 GiB running`)
		term.Type(rig.CtrlC)
		term.Wait().DiesOf(syscall.SIGINT)
		equal(t, "colour with "+env, colour.MatchString(term.Output()), want)
		p.Signal(syscall.SIGKILL)
		p.Wait()
	}
}

func TestDoctor(t *testing.T) {
	m := machine(t, "idle-4")
	m.Run("gpurun doctor").Exits(0).Prints("^ok +driver +version 580").Prints("^ok +state").Omits("^(FAIL|warn  [^sc]|warn  (state|c[^o]))")
	m.With("CUDA_VISIBLE_DEVICES=1").Run("gpurun doctor").Exits(0).Prints("^warn +visible .* leaves only GPU 1\n +-> unset it")
	m.With("CUDA_VISIBLE_DEVICES=all").Run("gpurun doctor").Exits(1).Prints("^FAIL +visible")
	m.OnOldKernel().Run("gpurun doctor").Exits(0).Prints("no pidfds").Prints("does not list children")
}
