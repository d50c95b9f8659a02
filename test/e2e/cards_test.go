package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// drainingHook returns the command line of a prolog that drains, for a job with these
// GPUs. It ends nothing.
func drainingHook(m *rig.Machine, gpus string) string {
	m.Write("slurm.conf", "")
	return fmt.Sprintf("env SLURM_CONF=%s SLURM_JOB_ID=7 SLURM_JOB_UID=1234567 SLURM_JOB_GPUS=%s gpurun slurm prolog --drain --verify-timeout 0.2",
		m.Path("slurm.conf"), gpus)
}

func TestARendererIsNoDesktop(t *testing.T) {
	drawing := func(kind, size string, pids ...int) (lines string) {
		for _, pid := range pids {
			lines += fmt.Sprintf("\nprocess pid=%d memory=%s kind=%s", pid, size, kind)
		}
		return lines
	}
	for name, c := range map[string]struct {
		processes string
		status    int
	}{
		"a desktop and a browser":  {drawing("graphics", "900M", 1) + drawing("both", "1500M", 2), 0},
		"a renderer":               {drawing("graphics", "18G", 1), 75},
		"one that computes too":    {drawing("both", "18G", 1), 75},
		"one beside a desktop":     {drawing("graphics", "300M", 1) + drawing("graphics", "18G", 2), 75},
		"a flock of small ones":    {drawing("graphics", "1800M", 1, 2, 3, 4, 5, 6), 75},
		"one whose size is hidden": {" memory=no-process-figures" + drawing("graphics", "18G", 1), 75},
	} {
		t.Run(name, func(t *testing.T) { machine(t, card+c.processes).Run("gpurun -x true").Exits(c.status) })
	}
}

func TestTheToolkitsStubIsNamed(t *testing.T) {
	t.Run("by its own words", func(t *testing.T) {
		m := machine(t, card)
		m.UseLibrary("stub")
		named := regexp.QuoteMeta(m.Path("libnvidia-ml.so.1")) + " is the CUDA toolkit's stub"
		for _, args := range []string{"touch ran", "--allow-cpu touch ran", "--allow-cpu", "status"} {
			m.Run("gpurun " + args).Exits(125).Says(named).Says("LD_LIBRARY_PATH").Omits("WARNING|--allow-cpu")
		}
		m.Run("gpurun doctor").Exits(1).Prints(named)
		equal(t, "ran", m.Exists("ran"), false)
	})
	t.Run("by its folder", func(t *testing.T) {
		m := machine(t, card)
		m.Shell("mkdir stubs && cp libnvidia-ml.so.1 stubs && echo init not-loaded >stubs/machine").Exits(0)
		m.With("LD_LIBRARY_PATH=" + m.Path("stubs") + ":" + m.Dir).Run("gpurun --allow-cpu true").
			Exits(125).Says("/stubs/libnvidia-ml.so.1 is the CUDA toolkit's stub")
	})
}

func TestRecoveryActions(t *testing.T) {
	for action, status := range []int{0, 125, 125, 125, 125, 0, 125, 125} {
		for name, instances := range map[string]string{"whole": "", "MIG": "\nmig 1g.5gb total=5G"} {
			t.Run(fmt.Sprint(name, action), func(t *testing.T) {
				r := machine(t, fmt.Sprint(card, " recovery=", action, instances)).Run("gpurun true").Exits(status)
				equal(t, "a reset is named", strings.Contains(r.Stderr, "awaits a reset"), status != 0)
			})
		}
	}
}

func TestMemoryThatIsANUMANode(t *testing.T) {
	const gh200 = "gpu GH200 total=96G memory=numa"
	const cached = gh200 + " used=30G"
	t.Run("the kernel's pages are no job", func(t *testing.T) {
		m := machine(t, cached)
		m.Run("gpurun -x simjob alloc 4G").Exits(0).Says("memory freed$")
		m.Run("gpurun status").Exits(0).Omits("no live owner")
		m.Run(drainingHook(m, "0")).Exits(0).Omits("dirty")
	})
	t.Run("a process is one", func(t *testing.T) {
		m := machine(t, cached)
		m.Start("simjob alloc 4G ready up hold")
		m.PID("up")
		m.Run("gpurun -x true").Exits(75).Says("runs a compute process")
		m.Run(drainingHook(m, "0")).Exits(1).Says("dirty")
	})
	t.Run("so is memory charged to the dead", func(t *testing.T) {
		m := machine(t, "release-delay 500s\n"+cached)
		m.Run("gpurun --verify-timeout 0.2 simjob alloc 4G").Exits(123).Says("still holds 4 GiB")
		m.Run(drainingHook(m, "0")).Exits(1).Says("4 GiB in use with no live owner")
	})
	t.Run("pages that came during the job are not waited for", func(t *testing.T) {
		m := machine(t, gh200)
		p := m.Start(noWait + "simjob alloc 4G ready top await go")
		m.PID("top")
		m.Set(cached)
		m.Write("go", "")
		p.Wait().Exits(0).Says("unverified: GPU 0 has 30 GiB .* operating system")
	})
}

func TestComputeInstancesShareTheirMemory(t *testing.T) {
	m := machine(t, "gpu A100 total=40G\nmig 3g.20gb total=20G compute=2")
	first, second := m.Status().GPUs[0].UUID, m.Status().GPUs[1].UUID
	p := m.Start(noWait + "-d " + first + " simjob alloc 2G ready top await go")
	m.PID("top")
	m.With("CUDA_VISIBLE_DEVICES=" + second).Start("simjob alloc 8G ready sibling hold")
	m.PID("sibling")
	equal(t, "free", *m.Status().GPUs[0].Free, 10*gib)
	m.Run("gpurun status").Exits(0).Omits("no live owner")
	m.Write("go", "")
	p.Wait().Exits(0).Says("memory freed")
}

func TestThreadIDsStandForTheirProcess(t *testing.T) {
	const threads = "driver 570.144\npids threads\n"
	t.Run("status and clean", func(t *testing.T) {
		m := machine(t, threads+card).AsNewUser()
		p := m.Start("simjob alloc 4G ready up hold")
		m.PID("up")
		listed := m.Status().GPUs[0].Processes
		equal(t, "processes", len(listed), 1)
		equal(t, "listed", fmt.Sprint(listed[0].PID, listed[0].State, *listed[0].Used), fmt.Sprint(p.PID, "running", 4*gib))
		m.Run(fmt.Sprint("gpurun clean ", p.PID)).Exits(0).Says("ended 1 process, GPU 0 memory freed")
		p.Wait().DiesOf(syscall.SIGTERM)
	})
	t.Run("peak, reservation and verdict", func(t *testing.T) {
		m := machine(t, threads+"release-delay 500s\n"+card)
		p := m.Start("gpurun -m 8G --report r --verify-timeout 0.2 simjob alloc 4G ready top await go")
		top := m.PID("top")
		m.AwaitSample()
		equal(t, "available", *m.Status().GPUs[0].Available, 24*gib-303*mib-8*gib)
		m.Write("go", "")
		p.Wait().Exits(123).Says(fmt.Sprintf(`process %d \(gone\) still holds 4 GiB`, top))
		equal(t, "peak", *m.Report("r").GPUs[0].Peak, 4*gib)
	})
	t.Run("a limit", func(t *testing.T) {
		machine(t, threads+card).Run("gpurun --max-memory 1G simjob alloc 4G hold").Says("more than --max-memory").Says("memory freed")
	})
}

func TestASuspectUnderAnySubreaper(t *testing.T) {
	for name, steps := range map[string]string{"in its session": "", "in a new one": "setsid"} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, card).AsNewUser()
			m.Need("tini")
			m.Shell("cp $(command -v tini) manager").Exits(0)
			m.Write("trial", "simjob alloc 20G fork [ "+steps+" ready worker hold ]; exec simjob ready orphaned hold")
			m.Start("./manager -s sh trial")
			// These have the device open too, but are not orphans.
			m.Write("watcher", fmt.Sprintf("exec 5<dev/nvidia%d; (simjob ready innocent hold; :); :", m.FirstMinor))
			m.PID("orphaned")
			m.Start("sh watcher")
			m.PID("innocent")

			worker := m.PID("worker")
			equal(t, "state", m.Status().State(worker), "suspect")
			m.Run("gpurun status").Prints(fmt.Sprintf("probably pinned by %d$", worker))
			m.Run("gpurun -m 10G true").Exits(75).Says(fmt.Sprintf(`your own process %d \(.*suspect\)`, worker)).Says("gpurun clean")
			m.Run(fmt.Sprint("gpurun clean ", worker)).Exits(0).Says("memory freed")
		})
	}
}

func TestOneDeadPIDDoesNotMakeAllForeign(t *testing.T) {
	m := machine(t, "pids container\n"+card)
	m.NeedNamespaces()
	// The worker pins its dead parent's memory until the job has started. The job's
	// own is then released too slowly.
	m.Write("script", `simjob alloc 8G fork [ mark pinned await started ]
		gpurun --max-memory 6G --verify-timeout 0.3 simjob ready started await slow alloc 4G`)
	p := m.Start(rig.Container + "sh script")
	m.PID("started")
	m.Await("the worker to go", func() bool { return !m.Lives("pinned") })
	m.Set("pids container\nrelease-delay 500s\n" + card)
	m.Write("slow", "")
	p.Wait().Exits(123).Says("still holds 4 GiB").Omits("cannot be enforced")
}

func TestMemoryThatOthersFreeDoesNotHideTheJobs(t *testing.T) {
	const slow = "release-delay 500s\n"
	for name, c := range map[string]struct{ settings, prefix, before string }{
		"it had no owner": {slow + "dead-pids hidden\n", "", " used=8G"},
		"the host's PIDs": {slow + "driver 470.256.02\npids host\n", rig.Container, "\nprocess pid=4000000 memory=4G"},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, c.settings+card+c.before)
			if c.prefix != "" {
				m.NeedNamespaces()
			}
			p := m.Start(c.prefix + "gpurun --verify-timeout 0.3 simjob alloc 4G ready top await go")
			m.PID("top")
			m.Set(c.settings + card)
			m.Write("go", "")
			p.Wait().Exits(0).Says("unverified: GPU 0 has 4 GiB")
		})
	}
}

func TestForeignPIDsOnACurrentDriver(t *testing.T) {
	const job = "gpurun --max-memory 1G --report r simjob await go alloc 9G await end"
	t.Run("gVisor is known at once", func(t *testing.T) {
		m := machine(t, "pids sandbox\n"+card)
		m.NeedNamespaces()
		rig.Must(t, os.WriteFile(m.Path("version"), []byte("Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016\n"), 0o644))
		m.Write("script", "mount --bind version /proc/version && "+job)
		p := m.Start(rig.Container + "sh script").Says("cannot be enforced")
		m.Write("go", "")
		m.Write("end", "")
		p.Wait().Exits(0).Says("freed .judged by the total")
		equal(t, "peak", m.Report("r").GPUs[0].Peak, nil)
	})
	for _, pids := range []string{"host", "sandbox"} {
		t.Run("another "+pids+" shows when the job is listed", func(t *testing.T) {
			m := machine(t, "pids "+pids+"\n"+card)
			m.NeedNamespaces()
			p := m.Start(rig.Container + job).Says("using")
			m.Write("go", "")
			p.Says("cannot be enforced")
			m.Write("end", "")
			p.Wait().Exits(0).Says("memory freed")
			equal(t, "peak", m.Report("r").GPUs[0].Peak, nil)
		})
	}
	t.Run("a sandbox's init is no neighbour", func(t *testing.T) {
		m := machine(t, "pids sandbox\nrelease-delay 500s\n"+card)
		m.NeedNamespaces()
		m.Run(rig.Container + "gpurun --verify-timeout 0.3 simjob alloc 9G").Exits(0).Says("unverified: GPU 0 has 9 GiB more")
	})
	t.Run("our own init may use a GPU", func(t *testing.T) {
		m := machine(t, "pids container\n"+card)
		m.NeedNamespaces()
		m.Write("script", "simjob await begun; gpurun --max-memory 1G simjob alloc 9G hold 2>said; touch done")
		m.Run(rig.Container + `sh -c 'sh script & exec simjob alloc 1G ready begun await done'`).Exits(0)
		m.Run("cat said").Prints("it holds 9 GiB on GPU 0, more than --max-memory")
	})
}
