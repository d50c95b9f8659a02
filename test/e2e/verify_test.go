package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

const card = "gpu Card total=24G reserved=300 used=3"

func TestAForkedWorkerPinsADeadProcesssMemory(t *testing.T) {
	for _, listing := range []string{"listed", "hidden"} {
		t.Run(listing, func(t *testing.T) {
			m := machine(t, "dead-pids "+listing+"\n"+card)
			m.Run("gpurun --grace 0.4 simjob alloc 8G fork [ mark job setsid hold ] raise KILL").
				DiesOf(syscall.SIGKILL).Says("ending 1 leftover").Says("memory freed")
			equal(t, "free", *m.Status().GPUs[0].Free, 24*gib-303*mib)
		})
	}
}

func TestSlowRelease(t *testing.T) {
	for _, c := range []struct {
		name, settings, job string
		code                int
		says                string
	}{
		{"in time", "release-delay 1s", "", 0, "memory freed$"},
		{"in time, unlisted", "release-delay 1s\ndead-pids hidden", "", 0, "memory freed$"},
		{"never", "release-delay 500s", "--verify-timeout 0.5", 123, `still held: process \d+ \(gone\) still holds 8 GiB on GPU 0`},
		{"never, unlisted", "release-delay 500s\ndead-pids hidden", "--verify-timeout 0.5", 0, "unverified: GPU 0 has 8 GiB more in use"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := machine(t, c.settings+"\n"+card)
			m.Run("gpurun " + c.job + " simjob alloc 8G").Exits(c.code).Says(c.says)
			equal(t, "all is free", *m.Status().GPUs[0].Free > 23*gib, strings.HasPrefix(c.name, "in time"))
		})
	}
	t.Run("a failed job keeps its status", func(t *testing.T) {
		machine(t, "release-delay 500s\n"+card).Run("gpurun -q --verify-timeout 0 simjob alloc 8G exit 2").Exits(2).Says("still held")
	})
	t.Run("on a card that the job escaped to", func(t *testing.T) {
		m := machine(t, "release-delay 500s\n"+card+" count=2")
		m.Run("gpurun -d 1 --verify-timeout 0.2 simjob alloc-on 0 2G").Exits(123).Says("2 GiB on GPU 0")
	})
}

// With a timeout longer than the test's patience, passing shows that there was no wait.
const noWait = "gpurun --verify-timeout 500 "

// liveEntry is one for a live process outside the job: the test itself.
func liveEntry() string { return fmt.Sprintf("\nprocess pid=%d memory=12G", os.Getpid()) }

func TestNeighboursChangeNothing(t *testing.T) {
	m := machine(t, card)
	leaver := m.Start("simjob alloc 6G ready up hold")
	m.PID("up")
	p := m.Start(noWait + "simjob alloc 1G ready top await go")
	m.PID("top")
	leaver.Signal(syscall.SIGKILL)
	m.Set(card + liveEntry())
	m.Write("go", "")
	p.Wait().Exits(0).Says("memory freed")
}

func TestANeighbourThatLeavesDoesNotHideALeak(t *testing.T) {
	m := machine(t, card+liveEntry())
	p := m.Start(noWait + "simjob ready top await go")
	m.PID("top")
	m.Set(card + " used=2G")
	m.Write("go", "")
	p.Wait().Exits(0).Says("unverified: .*it has other users")
}

func TestWithoutItsKeeperAJobCannotRuleOutANewcomer(t *testing.T) {
	for name, gpu := range map[string]string{"on its GPU": "0", "on one that it strayed to": "1"} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, card+" count=2")
			p := m.Start("gpurun -d 0 simjob alloc-on 1 1G hold").Says("was not given")
			newcomer := m.Start("simjob alloc-on " + gpu + " 4G ready came hold")
			m.PID("came")
			keeper, _ := p.FindChild("job-keeper")
			rig.Must(t, keeper.Signal(syscall.SIGKILL))
			p.Wait().Says(fmt.Sprintf("unverified: .*4 GiB charged to process %d may be the job's", newcomer.PID))
			equal(t, "the newcomer lives", newcomer.Running(), true)
		})
	}
}

func TestWithoutItsKeeperAJobCannotRuleOutTheDeadOnOtherGPUs(t *testing.T) {
	m := machine(t, "release-delay 500s\n"+card+" count=2")
	p := m.Start("gpurun -d 0 simjob ready top hold")
	m.PID("top")
	// To gpurun this looks like an orphan of the job that no sample saw.
	m.Run("simjob alloc-on 1 4G ready brief").Exits(0)
	rig.Must(t, p.Child("job-keeper").Signal(syscall.SIGKILL))
	p.Wait().Says(fmt.Sprintf("unverified: .*4 GiB charged to process %d may be the job's", m.PID("brief")))
}

func TestWithoutItsKeeperAJobIgnoresTheLivingOnOtherGPUs(t *testing.T) {
	m := machine(t, card+" count=2")
	p := m.Start("gpurun -d 0 simjob ready top hold")
	m.PID("top")
	m.Start("simjob alloc-on 1 4G ready came hold")
	m.PID("came")
	rig.Must(t, p.Child("job-keeper").Signal(syscall.SIGKILL))
	p.Wait().Says("memory freed")
}

func TestWorkUnderADaemonIsNamedAndSpared(t *testing.T) {
	m := machine(t, card)
	server := m.Start("simjob await request alloc 4G ready served hold")
	m.Write("docker", "#!/bin/sh\nexec simjob ready request await served ready top hold")
	for _, client := range []string{"./docker exec box train", "sh docker"} {
		p := m.Start("gpurun " + client)
		m.Ready("top", 1)
		p.Signal(syscall.SIGINT)
		r := p.Wait().Says(fmt.Sprintf("process %d, outside the job, took 4 GiB", server.PID))
		if client != "sh docker" {
			r.Says("docker hands its work to a daemon").Says("hint: run gpurun inside").Says("memory unverified")
		}
		equal(t, "the server lives", server.Running(), true)
		server.Signal(syscall.SIGKILL)
		server.Wait()
		m.Run("rm request served top")
		server = m.Start("simjob await request alloc 4G ready served hold")
	}
	m.Write("ray", "#!/bin/sh\n")
	m.Run("gpurun ./ray start --head").Says("ray start --block")
	m.Run("gpurun ./ray start --block").Omits("daemon")
}

func TestTheDriverFailsDuringTheJob(t *testing.T) {
	for name, c := range map[string]struct{ after, says string }{
		"hang":               {"init hang\n" + card + " count=2", "unverified: .*does not answer"},
		"crash":              {"init crash\n" + card + " count=2", "unverified: the NVIDIA library crashed"},
		"access lost":        {"init unknown\n" + card + " count=2", "unverified: GPU 0 is lost"},
		"its card is lost":   {card + " fault=lost\n" + card, "unverified: GPU 0 is lost"},
		"its card hangs":     {card + " fault=hang\n" + card, "unverified: .*does not answer"},
		"its memory is gone": {card + " memory=all-ones\n" + card, "unverified: GPU 0 does not report"},
		"another is lost":    {card + "\n" + card + " fault=lost", "memory freed"},
		"another hangs":      {card + "\n" + card + " fault=hang", "memory freed"},
		"another crashes":    {card + "\n" + card + " fault=crash", "memory freed"},
	} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, card+" count=2")
			p := m.Start("gpurun -d 0 --grace 0.2 --verify-timeout 2 simjob mark job alloc 1G daemon [ setsid hold ] ready top await go exit 6")
			m.PID("top")
			probe := p.Child("nvml-probe")
			m.Set(c.after)
			m.Write("go", "")
			p.Wait().Exits(6).Says(c.says)
			equal(t, "a survivor", m.Lives("job") || probe.Alive(), false)
		})
	}
}

func TestOneHungCardIsSkippedAtTheStart(t *testing.T) {
	m := machine(t, card+" fault=hang\n"+card)
	m.Run("gpurun --driver-timeout 3 true").Exits(0).Says("skipping GPU 0, which does not answer").Says("GPU 1 memory freed")
}

func TestAHungProbeEndsWithGpurun(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT, syscall.SIGTERM} {
		t.Run(s.String(), func(t *testing.T) {
			m := machine(t, "init hang")
			m.Write("calls", "")
			p := m.Start("gpurun touch ran")
			probe, keeper := p.Child("nvml-probe"), p.Child("job-keeper")
			m.Await("the driver to be called", func() bool { return m.Read("calls") != "" })
			p.Signal(s)
			p.Wait().DiesOf(s)
			m.Await("the helpers to end", func() bool { return !probe.Alive() && !keeper.Alive() })
			equal(t, "ran", m.Exists("ran"), false)
		})
	}
}

func TestContainers(t *testing.T) {
	const job = "simjob alloc 4G ready top await go"
	t.Run("the host's PIDs", func(t *testing.T) {
		// PID 2 is an innocent process in the container, and 4000000 is none.
		m := machine(t, "driver 535.104.05\npids host\n"+card+"\nprocess pid=2 memory=1G\nprocess pid=4000000 memory=1G")
		m.NeedNamespaces()
		m.Write("job", "simjob count TERM hit hold & gpurun --report r --max-memory 1G simjob alloc 4G sleep 200ms && gpurun status && gpurun doctor && kill -0 2")
		m.Run(rig.Container + "sh job").Exits(0).Says("freed .judged by the total").Says("cannot be enforced").
			Prints("host's PIDs").Omits("TERM hit")
		equal(t, "peak", m.Report("r").GPUs[0].Peak, nil)
		equal(t, "signals", m.Read("hit"), "")
	})
	t.Run("the host's PIDs, and a leak", func(t *testing.T) {
		m := machine(t, "driver 470.256.02\npids host\nrelease-delay 500s\n"+card)
		m.NeedNamespaces()
		m.Run(rig.Container + "gpurun --verify-timeout 0.3 simjob alloc 4G").Exits(0).Says("unverified: GPU 0 has 4 GiB more")
	})
	t.Run("no figures, and hidden outsiders", func(t *testing.T) {
		m := machine(t, "driver 550.163.01\npids container-no-memory\n"+card+"\nprocess pid=77 memory=6G")
		m.NeedNamespaces()
		m.Run(rig.Container + "gpurun -x true").Exits(75)
		p := m.Start(rig.Container + "gpurun --report r -m 8G " + job)
		m.PID("top")
		m.AwaitSample()
		// What it has taken cannot be told from outside, so it all counts as to come.
		equal(t, "available", *m.Status().GPUs[0].Available, 24*gib-303*mib-6*gib-4*gib-8*gib)
		m.Write("go", "")
		p.Wait().Exits(0).Says("memory freed")
		equal(t, "peak", m.Report("r").GPUs[0].Peak, nil)
	})
}

func TestWSL2(t *testing.T) {
	m := machine(t, "wsl2")
	p := m.Start("gpurun --max-memory 1G --report r simjob alloc 4G await go")
	p.Says("cannot be enforced")
	equal(t, "used_bytes", m.Status().GPUs[0].Processes[0].Used, nil)
	m.Write("go", "")
	p.Wait().Exits(0).Says("memory freed").Omits("peak")
	equal(t, "peak", m.Report("r").GPUs[0].Peak, nil)
}

func TestAnMPSServerIsSpared(t *testing.T) {
	m := machine(t, card+" mode=exclusive")
	server := m.Start("simjob name nvidia-cuda-mps-server alloc 30M ready up hold")
	m.PID("up")
	m.Run("gpurun -x printenv CUDA_VISIBLE_DEVICES").Exits(0).Prints("^GPU-").Says("memory freed$")
	equal(t, "the server lives", server.Running(), true)
}

// The simulator must look right to a client that was not written for it.
func TestTheSimulatorUnderGpustat(t *testing.T) {
	m := machine(t, "shared-server").WithPython("gpustat")
	p := m.Start("simjob alloc-on 2 5457 ready up hold")
	m.PID("up")
	m.Run("python3 -m gpustat -cp --no-color").Exits(0).Prints(fmt.Sprintf(`^\[2\] Simulated RTX 3090 .* 88 %% \| 23130 / 24268 MB \| simjob/%d\(5457M\)`, p.PID))
}
