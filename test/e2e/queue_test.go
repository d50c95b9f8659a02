package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

func enqueue(m *rig.Machine, line string) *rig.Process {
	m.T.Helper()
	return m.Start("gpurun -w " + line).Says("in line")
}

func logs(name string) string { return "sh -c 'echo " + name + " >>order'" }

func TestAUsersFirstWaiterIsPassedOnlyOnceForEachCard(t *testing.T) {
	m := machine(t, "idle-4")
	owner, others := m.AsNewUser(), twoUsers(m)
	m.Write("order", "")
	owner.Start("gpurun -d 0 -m 2G simjob hold").Says("using")
	for _, user := range others {
		user.Start("gpurun -x simjob await go").Says("using")
	}
	others[0].Start("gpurun -x simjob await queued").Says("using")
	all := []*rig.Process{enqueue(owner, "-x -n 2 "+logs("big"))}
	// Each has a user of its own, who holds no GPU and so comes first.
	for range 8 {
		all = append(all, enqueue(m.AsNewUser(), logs("small")))
	}
	m.Write("queued", "")
	m.Await("the card to be held back", func() bool { return lines(m, "order") >= 4 && len(m.Status().Jobs) == 3 })
	m.Run("gpurun -d 1-3 true").Exits(75).Says("held")
	equal(t, "jobs that went first", lines(m, "order"), 4)
	equal(t, "next in the queue", m.Status().Queue[0].PID, all[0].PID)
	m.Write("go", "")
	for _, p := range all {
		p.Wait().Exits(0)
	}
}

func TestAnOutsiderIdlesNothingAndItsEndIsNoticed(t *testing.T) {
	m := machine(t, card+" count=2")
	notebook := m.Start("simjob alloc-on 0 10G ready up hold")
	m.PID("up")
	big := enqueue(m, "-n 2 true").Says("held by your own process")
	m.Run("gpurun -x true").Exits(0)
	notebook.Signal(syscall.SIGKILL)
	big.Wait().Exits(0)
}

func TestASuspendedWaiterStallsNobody(t *testing.T) {
	m := machine(t, "idle-1")
	outsider := m.Start("simjob alloc 20G ready up hold")
	m.PID("up")
	first, second := enqueue(m, "true"), enqueue(m, "simjob ready second await go")
	// The first is also the one that polls the driver for both.
	first.Signal(syscall.SIGSTOP)
	outsider.Signal(syscall.SIGKILL)
	m.PID("second")
	first.Signal(syscall.SIGCONT)
	m.Await("it to wait on", func() bool { return !stopped(first.PID) && len(m.Status().Queue) == 1 })
	equal(t, "it started beside the second", strings.Contains(first.Stderr(), "using"), false)
	m.Write("go", "")
	second.Wait().Exits(0)
	first.Wait().Exits(0)
}

func TestLeavingTheQueue(t *testing.T) {
	m := machine(t, "idle-1")
	m.Start("gpurun -x simjob hold").Says("using")
	m.Run("gpurun --wait-timeout 0.3 --report r touch ran").Exits(75).Says("gave up after waiting 0.3s")
	equal(t, "exit_code", m.Report("r").ExitCode, 75)
	m.Run("gpurun --wait-timeout 0 touch ran").Exits(75)
	m.Run("gpurun --wait-timeout 0.2").Exits(75).Prints("^false$")

	first, second := enqueue(m, "--report r touch ran"), enqueue(m, "touch ran")
	first.Signal(syscall.SIGTERM)
	first.Wait().DiesOf(syscall.SIGTERM)
	equal(t, "exit_code", m.Report("r").ExitCode, 143)
	second.Says("#1 in line")
	equal(t, "lines in a log", strings.Count(second.Stderr(), "\n"), 2)
	second.Signal(syscall.SIGTERM)
	second.Wait().DiesOf(syscall.SIGTERM)
	equal(t, "ran", m.Exists("ran"), false)
}

func TestStatusShowsAQueuedJobsOwnCommand(t *testing.T) {
	m := unattended(t, "idle-1")
	m.Start("gpurun -x simjob hold").Says("using")
	enqueue(m, "-m 2G --name first -- echo -m one")
	detach(m, "-m 2G echo two")
	m.Run("gpurun status --json").Prints(`"command": ?"echo -m one"`).Prints(`"command": ?"echo two"`)
}

func TestAWaitThatRunsOutWhileTheDriverStarts(t *testing.T) {
	m := machine(t, "start-cost 300ms\n"+card+" used=20G")
	m.Run("gpurun -m 6G --wait-timeout 0.1 true").Exits(75).Says("gave up after waiting 0.1s")
}

func TestWaitersInOtherContainersAreServed(t *testing.T) {
	m := machine(t, card+" used=20G")
	other := rig.New(t, card+" used=20G uuid=GPU-ab").With("GPURUN_STATE_DIR=" + m.Path("state"))
	enqueue(m, "true")
	p := enqueue(other, "true")
	other.Set(card + " uuid=GPU-ab")
	p.Wait().Exits(0)
}

func TestCancel(t *testing.T) {
	m := machine(t, "idle-1")
	users := twoUsers(m)
	me, other := users[0], users[1]
	running := me.Start("gpurun -x --grace 1 simjob mark job daemon [ setsid hold ] ready top hold")
	m.PID("top")
	one, two, three := enqueue(me, "touch ran"), enqueue(me, "touch ran"), enqueue(other, "true")
	id := func(p *rig.Process) string {
		queue := m.Status().Queue
		return queue[slices.IndexFunc(queue, func(j rig.Job) bool { return j.PID == p.PID })].ID
	}

	me.Run("gpurun cancel").Exits(125).Says("name the jobs")
	me.Run("gpurun cancel " + id(one) + " zzz").Exits(125).Says(`no job "zzz"`)
	me.Run("gpurun cancel " + id(three)).Exits(125).Says("not yours")
	one.Signal(syscall.SIGSTOP)
	me.Run("gpurun cancel " + id(one)[:6]).Exits(0).Says("cancelled 1 queued job")
	one.Wait().Exits(75).Says("cancelled")
	me.Run("gpurun cancel --queued").Exits(0)
	two.Wait().Exits(75)
	equal(t, "the running job lives", running.Running(), true)

	four := enqueue(me, "touch ran")
	me.Run("gpurun cancel --all").Exits(0).Says("1 queued job").Says("1 running job")
	equal(t, "a survivor", m.Lives("job"), false)
	running.Wait().DiesOf(syscall.SIGTERM)
	four.Wait().Exits(75)
	three.Wait().Exits(0)
	equal(t, "ran", m.Exists("ran"), false)
	me.Run("gpurun cancel --all").Exits(0).Says("no such job")
}

// Each job takes all that it reserved on each of its GPUs, so an overbooked card
// shows as "out of memory".
func TestFiveHundredQueuedJobsUnderChaos(t *testing.T) {
	const jobs, window = 500, 60
	m := machine(t, "idle-8").Plain().With("GPURUN_HISTORY=off")
	users := twoUsers(m)
	random := rand.New(rand.NewPCG(3, 500))
	m.Write("job", `#!/bin/sh
		size=$1; set --; IFS=,
		for gpu in $CUDA_VISIBLE_DEVICES; do set -- "$@" alloc-on $gpu $size; done
		exec simjob "$@" sleep 100ms`)

	var live, asleep []*rig.Process
	killed := map[*rig.Process]bool{}
	ran := 0
	for started, progress := 0, time.Now(); started < jobs || len(live) > 0; {
		for ; started < jobs && len(live) < window; started++ {
			size, count := []int{3, 7, 11, 20}[random.IntN(4)], []int{1, 1, 1, 1, 1, 1, 2, 4}[random.IntN(8)]
			live = append(live, users[random.IntN(2)].Start(fmt.Sprintf("gpurun -q -w --grace 0 -m %dG -n %d ./job %[1]dG", size, count)))
		}
		switch p := live[random.IntN(len(live))]; random.IntN(40) {
		case 0:
			killed[p] = true
			p.Signal(syscall.SIGKILL)
		case 1, 2, 3:
			p.Signal(syscall.SIGSTOP)
			asleep = append(asleep, p)
		case 4, 5, 6, 7, 8, 9:
			if len(asleep) > 0 {
				asleep[0].Signal(syscall.SIGCONT)
				asleep = asleep[1:]
			}
		}
		live[0].Ends(time.Duration(random.IntN(30)) * time.Millisecond)
		live = slices.DeleteFunc(live, func(p *rig.Process) bool {
			if p.Running() {
				return false
			}
			if r := p.Wait().Omits("out of memory"); !killed[p] {
				r.Exits(0)
				ran++
			}
			progress = time.Now()
			return true
		})
		if time.Since(progress) > rig.Patience {
			t.Fatalf("the queue is stuck:\n%s", m.Run("gpurun status").Stdout)
		}
	}
	t.Logf("%d ran, %d were killed", ran, len(killed))
	m.Await("dead launchers' records to go", func() bool {
		users[0].Status()
		users[1].Status()
		return len(m.Records("claim", "wait", "wake", "order")) == 0
	})
}
