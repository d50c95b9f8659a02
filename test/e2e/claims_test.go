package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// tell is a job that prints its GPUs and then goes on as simjob.
const tell = `sh -c 'echo $CUDA_VISIBLE_DEVICES; exec simjob "$@"' - `

func twoUsers(m *rig.Machine) []*rig.Machine { return []*rig.Machine{m.AsNewUser(), m.AsNewUser()} }

// together starts launches that all wait at one gate, and opens it. It returns how
// many jobs each GPU got, once all have started or been refused.
func together(m *rig.Machine, n int, line func(i int) string) (jobs map[string]int, refused int) {
	users := twoUsers(m)
	var launches []*rig.Process
	for i := range n {
		launches = append(launches, users[i%2].Start("simjob await gate exec gpurun "+line(i)))
	}
	m.Write("gate", "")
	jobs = map[string]int{}
	for _, p := range launches {
		m.Await("an answer", func() bool { return p.Stdout() != "" || !p.Running() })
		if p.Stdout() == "" {
			p.Wait().Exits(75)
			refused++
		} else {
			jobs[strings.TrimSpace(p.Stdout())]++
		}
	}
	for _, p := range launches {
		equal(m.T, "the job still runs", p.Running(), p.Stdout() != "")
	}
	return jobs, refused
}

func TestEightAtOnceGetEightGPUs(t *testing.T) {
	jobs, _ := together(machine(t, "idle-8"), 8, func(int) string { return tell + "sleep 2s alloc 1G hold" })
	equal(t, fmt.Sprint("GPUs used, of ", jobs), len(jobs), 8)
}

func TestSixtyFourAtOnceFillEachCardThreeTimes(t *testing.T) {
	jobs, refused := together(machine(t, "idle-8").Plain(), 64, func(i int) string {
		return "-m 7G " + tell + []string{"alloc 7G", "", "grow 512M 20ms 14", "alloc 7G sleep 100ms free sleep 100ms alloc 3G"}[i/2%4] + " hold"
	})
	equal(t, "refused", refused, 40)
	for gpu := range 8 {
		equal(t, fmt.Sprint("jobs on GPU ", gpu), jobs[fmt.Sprint(gpu)], 3)
	}
}

func TestAReservationIsNotCountedTwice(t *testing.T) {
	m := machine(t, "gpu Card total=24G")
	users := twoUsers(m)
	users[0].Start("gpurun -m 10G simjob ready a await more daemon [ setsid alloc 6G ready b await most alloc 6G ready c hold ] hold")
	for _, step := range []struct {
		ready, next string
		available   int64
	}{{"a", "more", 14}, {"b", "most", 14}, {"c", "done", 12}} {
		m.PID(step.ready)
		equal(t, "available at "+step.ready, *users[1].Status().GPUs[0].Available, step.available*gib)
		users[1].Run(fmt.Sprintf("gpurun -m %dG true", step.available)).Exits(0)
		users[1].Run(fmt.Sprintf("gpurun -m %dM true", step.available*1024+1)).Exits(75)
		m.Write(step.next, "")
	}
}

func TestAReservationUnderHidepid(t *testing.T) {
	m := machine(t, "gpu Card total=24G")
	m.NeedNamespaces()
	users := twoUsers(m)
	users[0].Start("gpurun -m 10G simjob alloc 6G ready up hold")
	pid := m.PID("up")
	hidden := fmt.Sprintf(`unshare --mount sh -c 'mount -t proc -o hidepid=2 proc /proc && exec setpriv --reuid=%d --regid=%[1]d --clear-groups "$@"' - `, users[1].UID)
	m.Await("the job's word on its processes", func() bool { return m.Run(hidden+"gpurun -m 14G true").Code == 0 })
	m.Run(hidden + "gpurun status").Exits(0).Prints(fmt.Sprintf(`%d \? .* 6 GiB running`, pid))
	m.Run(hidden + "gpurun doctor").Prints("other users' processes are hidden")
}

func TestExclusive(t *testing.T) {
	m := machine(t, "idle-1")
	users := twoUsers(m)
	p := users[0].Start("gpurun -x simjob hold").Says("using")
	users[1].Run("gpurun true").Exits(75).Says("held exclusively")
	p.Signal(syscall.SIGTERM)
	p.Wait()
	users[0].Start("gpurun simjob hold").Says("using")
	users[1].Run("gpurun -x true").Exits(75).Says("claimed by 1 job")
	users[1].Run("gpurun true").Exits(0)
}

func TestAClaimLastsUntilTheCleanUpEnds(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun -x simjob block TERM ready top await-signal TERM ready asked await go")
	m.PID("top")
	p.Signal(syscall.SIGKILL)
	m.PID("asked")
	m.Run("gpurun --wait-timeout 0 true").Exits(75)
	m.Write("go", "")
	m.Await("the claim to lapse", func() bool { return m.Run("gpurun true").Code == 0 })
	equal(t, "records left", len(m.Records("claim", "note", "order")), 0)
}

func TestALauncherThatWasSuspendedLooksAgain(t *testing.T) {
	// A job that reserves always does. For others the answer has to grow old,
	// which only time does.
	for options, pause := range map[string]string{"-m 20G": "0ms", "-x": "0ms", "": "2100ms"} {
		t.Run(options, func(t *testing.T) {
			m := machine(t, "gpu Card total=24G fault=hang")
			m.Write("calls", "")
			p := m.Start("gpurun " + options + " touch ran")
			probe := p.Child("nvml-probe").PID
			launcher := rig.Parent(probe)
			m.Await("the query", func() bool { return len(m.Read("calls")) >= 3 && resting(launcher) })
			p.Signal(syscall.SIGSTOP)
			m.Await("gpurun to stop", func() bool { return stopped(launcher) })
			m.Set("gpu Card total=24G")
			// A call is counted as it begins, and an answer ages from when it is sent.
			m.Await("the answer", func() bool { return len(m.Read("calls")) >= 6 && resting(probe) })
			m.Run("simjob sleep " + pause)
			m.Set("gpu Card total=24G used=24000")
			p.Signal(syscall.SIGCONT)
			p.Wait().Exits(75)
		})
	}
}

func TestACardThatFillsAfterEveryClaimIsRefused(t *testing.T) {
	for _, options := range []string{"-m 20G", "-x"} {
		t.Run(options, func(t *testing.T) {
			m := machine(t, "gpu Card total=24G full-while=state/claim.*")
			m.Run("gpurun " + options + " echo ran").Exits(75)
			equal(t, "records left", len(m.Records("claim", "note", "order")), 0)
		})
	}
}

func TestAWaiterOutlastsACardThatFillsAfterEveryClaim(t *testing.T) {
	m := machine(t, "gpu Card total=24G full-while=state/claim.*")
	p := m.Start("gpurun -w -m 20G true").Says("in line")
	m.Set("gpu Card total=24G")
	p.Wait().Exits(0)
}

func TestASlowDriverIsNotAskedOverAndOver(t *testing.T) {
	calls := func(m *rig.Machine) int {
		m.Write("calls", "")
		m.Run("gpurun -x cp calls before").Exits(0)
		return len(m.Read("before"))
	}
	m := machine(t, card)
	usual := calls(m)
	// One reading now takes longer than a reading stays fresh.
	m.Set("call-cost 500ms\n" + card)
	if slow := calls(m); slow > 3*usual {
		t.Fatalf("%d calls before the job, and %d with a quick driver", slow, usual)
	}
}

func TestNestedJobsQueueInsideTheirParent(t *testing.T) {
	m := machine(t, "idle-4")
	m.Write("sweep", "simjob ready parent await start; for i in 1 2 3 4 5; do gpurun -w "+tell+"ready up await go & done; wait")
	p := m.Start("gpurun -n 2 -x sh sweep")
	m.PID("parent")
	// An earlier waiter wants the parent's GPUs, and must not block its children.
	outside := m.Start("gpurun -w -n 4 true").Says("in line")
	m.Write("start", "")
	m.Ready("up", 2)
	m.Await("the rest to queue", func() bool { return len(m.Status().Queue) == 4 })
	equal(t, "GPUs", fmt.Sprint(slices.Sorted(strings.FieldsSeq(p.Stdout()))), "[2 3]")
	m.Write("go", "")
	p.Wait().Exits(0).Omits("^[01]$")
	equal(t, "jobs", lines(m, "up"), 5)
	outside.Wait().Exits(0)
}

func TestNestedReservationsComeOutOfTheParents(t *testing.T) {
	m := machine(t, "gpu Card total=24G")
	m.Write("inner", "gpurun -m 6G simjob alloc 2G ready up hold & simjob await up; gpurun -m 5G true; echo $?; gpurun -m 4G true; echo $?; gpurun -w -m 11G true; echo $?; simjob ready done hold")
	p := m.Start("gpurun -m 10G sh inner")
	m.PID("done")
	equal(t, "statuses", p.Stdout(), "75\n0\n125\n")
	equal(t, "available outside", *m.Status().GPUs[0].Available, 14*gib)
}

func TestNestedJobsOnASharedCardNeverWaitForEachOthersParents(t *testing.T) {
	m := machine(t, card)
	m.Write("inner", `gpurun -w simjob ready up await both || exit
		gpurun -w -x true; echo $?
		gpurun -w true; echo $?
		GPURUN_MIN_FREE=4G gpurun -w true; echo $?
		simjob ready done await end`)
	var outer []*rig.Process
	for i := range 2 {
		outer = append(outer, m.Start("gpurun -m 4G simjob alloc 1G fork [ exec sh inner ] await end"))
		m.Ready("up", i+1)
	}
	m.Write("both", "")
	m.Ready("done", 2)
	for _, p := range outer {
		equal(t, "statuses", p.Stdout(), "125\n0\n125\n")
		p.Says("is not the enclosing job's alone").Says("only the 3 GiB that the enclosing job has left")
	}
}

func TestNestedJobsWithNoSizeTakeTurnsOnASharedCard(t *testing.T) {
	m := machine(t, card)
	m.Start("gpurun -m 4G simjob alloc 4G hold").Says("using")
	m.Write("sweep", "for i in 1 2; do gpurun -w simjob ready up await go & done; wait")
	p := m.Start("gpurun -m 4G sh sweep").Says("in line")
	m.PID("up")
	equal(t, "jobs at once", lines(m, "up"), 1)
	m.Write("go", "")
	p.Wait().Exits(0)
	equal(t, "jobs", lines(m, "up"), 2)
}

func TestPercentagesLeaveOutTheDriversMemory(t *testing.T) {
	for _, library := range []string{"", "old"} {
		t.Run(library, func(t *testing.T) {
			m := machine(t, "gpu Card total=24G reserved=517 used=3")
			m.UseLibrary(library)
			m.Run("gpurun -m 100% true").Exits(0)
			m.Start("gpurun -m 50% simjob alloc 11G ready up hold")
			m.PID("up")
			m.Start("gpurun -m 50% simjob hold").Says("using")
			m.Run("gpurun -m 1% true").Exits(75)
		})
	}
}

func TestMIGInstances(t *testing.T) {
	const instances = "gpu A100 total=40G\nmig 3g.20gb total=20G compute=3\nmig 2g.10gb total=10G"
	m := machine(t, instances)
	m.Run("gpurun -n all printenv CUDA_VISIBLE_DEVICES").Exits(0).Prints("^MIG-[^,]*,MIG-[^,]*$")
	m.Run("gpurun -n 3 true").Exits(125).Says("count once")
	m.Start("gpurun -d 0:0 -m 15G simjob alloc 5G ready up hold")
	m.PID("up")
	m.Run("gpurun -d 0:1 -m 6G true").Exits(75)
	m.Run("gpurun -d 0:2 -x true").Exits(75)
	m.Run("gpurun -d 0:0,0:1 -m 5G true").Exits(0).Says("using GPU 0:1")
	m.Set("driver 565.57.01\n" + instances)
	m.Run("gpurun -n 2 true").Exits(125).Says("only one")
}

func TestInsideASlurmJob(t *testing.T) {
	m := machine(t, "idle-4").With("SLURM_JOB_ID=7", "SLURM_JOB_GPUS=0,1")
	m.Run("gpurun touch ran").Exits(125).Says("no GPU was allocated to this Slurm job")
	m.With("CUDA_VISIBLE_DEVICES=NoDevFiles").Run("gpurun touch ran").Exits(125).Says("--gres")
	m = m.With("CUDA_VISIBLE_DEVICES=2,1")
	m.Run("gpurun printenv CUDA_VISIBLE_DEVICES").Prints("^2,1$")
	m.Start("gpurun -x -n 1 -d 2 simjob hold").Says("using")
	m.Run("gpurun -x -n 1 printenv CUDA_VISIBLE_DEVICES").Prints("^1$")
	m.With("SLURM_STEP_ID=0").Run("gpurun -x true").Exits(0)
	m.With("SLURM_JOB_ID=8").Run("gpurun -x true").Exits(0)
	m.With("SLURM_SCRIPT_CONTEXT=prolog_task").Run("gpurun").Exits(125).Says("^Usage")
}

func TestSweeps(t *testing.T) {
	const job = "gpurun -q -w -m 12G simjob alloc 12G sleep 50ms ready done"
	for name, script := range map[string]string{
		"bash":     "for i in $(seq 12); do " + job + " & done; wait",
		"xargs":    "seq 12 | xargs -P 8 -I{} " + job,
		"parallel": "parallel --will-cite -j 8 -N0 " + job + " ::: $(seq 12)",
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, "idle-4")
			m.Need(name)
			m.Shell(script).Exits(0).Omits("out of memory")
			equal(t, "jobs", lines(m, "done"), 12)
		})
	}
}
