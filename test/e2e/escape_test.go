package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// Each escape holds memory, and says `ready up` once it is in place.
var escapes = map[string]string{
	"own group":      "fork [ setpgid alloc 1G ready up hold ]",
	"setsid":         "fork [ setsid alloc 1G ready up hold ]",
	"double fork":    "daemon [ setsid alloc 1G ready up hold ]",
	"deaf":           "fork [ setsid ignore TERM ignore INT ignore HUP alloc 1G ready up hold ]",
	"stopped":        "fork [ setsid alloc 1G ready up raise STOP hold ]",
	"no environment": "daemon [ setsid clearenv name renamed alloc 1G ready up hold ]",
	"breeding":       "fork [ setsid ignore TERM alloc 1G ready up breed ]",
	"changing PID":   "fork [ setsid ignore TERM alloc 1G ready up hop ]",
	"zombie leader":  "fork [ setsid ignore TERM alloc 1G ready up zombie ]",
	"deep":           "fork [ setsid ignore TERM fork [ setpgid fork [ setsid alloc 1G ready up hold ] hold ] hold ]",
}

type ending struct {
	options, last string
	trigger       func(m *rig.Machine, p *rig.Process)
	code          int
	// unseen means that gpurun is dead, and its keeper ends the tree after it.
	unseen bool
}

func send(s syscall.Signal) func(*rig.Machine, *rig.Process) {
	return func(_ *rig.Machine, p *rig.Process) { p.Signal(s) }
}

func letGo(m *rig.Machine, _ *rig.Process) { m.Write("go", "") }

var endings = map[string]ending{
	"exit":                 {last: "await go exit 3", trigger: letGo, code: 3},
	"crash":                {last: "await go raise SEGV", trigger: letGo, code: 139},
	"SIGINT":               {last: "hold", trigger: send(syscall.SIGINT), code: 130},
	"SIGTERM":              {last: "hold", trigger: send(syscall.SIGTERM), code: 143},
	"time limit":           {last: "hold", options: "--time-limit 1s", code: 124},
	"kill -9":              {last: "hold", trigger: send(syscall.SIGKILL), code: 137, unseen: true},
	"kill -9 of the group": {last: "hold", code: 137, unseen: true, trigger: func(_ *rig.Machine, p *rig.Process) { p.KillGroup() }},
	"kill -9 of the keeper": {last: "hold", code: 143, trigger: func(m *rig.Machine, p *rig.Process) {
		rig.Must(m.T, p.Child("job-keeper").Signal(syscall.SIGKILL))
	}},
}

func escapeAndEnd(m *rig.Machine, tree string, count int, e ending) {
	bystander(m)
	p := m.Start(fmt.Sprintf("gpurun --grace 0.2 %s simjob mark job %s ready top %s", e.options, tree, e.last))
	// A time limit may find the tree at any stage of its growth.
	if e.trigger != nil {
		m.Ready("up", count)
		m.PID("top")
		e.trigger(m, p)
	}
	r := p.Wait()
	equal(m.T, "status, after\n"+r.Stderr, r.Code, e.code)
	if e.unseen {
		m.Await("the keeper to end the tree", func() bool { return !m.Lives("job") })
		return
	}
	equal(m.T, "a survivor", m.Lives("job"), false)
	r.Says("memory freed")
	equal(m.T, "records left", len(m.Records("claim", "note", "order", "draft")), 0)
}

func TestEscapesByEndings(t *testing.T) {
	t.Parallel()
	for name, e := range endings {
		var all []string
		for escape, tree := range escapes {
			all = append(all, tree)
			t.Run(name+"/"+escape, func(t *testing.T) { escapeAndEnd(machine(t, "idle-4"), tree, 1, e) })
		}
		t.Run(name+"/all, on an old kernel", func(t *testing.T) {
			escapeAndEnd(machine(t, "idle-4").OnOldKernel(), strings.Join(all, " "), len(all), e)
		})
	}
}

func TestKillingEverySupervisorKillsTheGroup(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun simjob fork [ setsid alloc 2G ready far hold ] mark group fork [ ignore TERM ready near hold ] hold")
	far := m.PID("far")
	abandon(m, p, far, m.PID("near"))
	m.Await("the job's group to die", func() bool { return !m.Lives("group") })

	m.Run("gpurun true").Exits(0).Says(fmt.Sprintf(`earlier job of yours left 1 process behind: %d \(simjob\)`, far))
	m.Run("gpurun -x true").Exits(75).Says("run 'gpurun clean'")
	equal(t, "state", m.Status().State(far), "leftover")
}

func TestALeftoverWithoutMemoryKeepsItsGPUFromBeingIdle(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun simjob fork [ setsid ready far hold ] hold")
	abandon(m, p, m.PID("far"))
	m.Run("gpurun -x true").Exits(75)
	signal(m.PID("far"), syscall.SIGKILL)
	m.Await("the GPU to be idle", func() bool { return m.Run("gpurun -x true").Code == 0 })
	equal(t, "records left", len(m.Records("claim", "note", "order")), 0)
}

func TestGpurunsOwnChildrenAreNotTheJobs(t *testing.T) {
	for _, name := range []string{"exit", "kill -9 of the keeper"} {
		t.Run(name, func(t *testing.T) {
			m, e := machine(t, "idle-1"), endings[name]
			p := m.StartShell(`simjob mark own await top daemon [ count TERM hit ready orphan hold ] count TERM hit ready child hold &
				exec gpurun --grace 0.2 simjob mark job daemon [ setsid ignore TERM ready up hold ] ready top ` + e.last)
			m.PID("up")
			child, orphan := m.PID("child"), m.PID("orphan")
			e.trigger(m, p)
			r := p.Wait()
			equal(t, "status", r.Code, e.code)
			if name != "exit" {
				r.Says(fmt.Sprintf(`unverified: left alone for lack of proof.*\(%d\)`, orphan))
			}
			equal(t, "a survivor", m.Lives("job"), false)
			equal(t, "untouched", alive(child) && alive(orphan) && m.Read("hit") == "", true)
		})
	}
}

func TestAsPID1(t *testing.T) {
	m := machine(t, "idle-1")
	m.NeedNamespaces()
	const job = "gpurun --grace 0.2 simjob daemon [ setsid ignore TERM alloc 1G ready up hold ] await up "
	m.Run(rig.Container + job + "raise SEGV").Exits(139).Says("ending 1 leftover").Says("memory freed")
	m.Run("unshare --pid --fork --kill-child " + strings.ReplaceAll(job, " up", " up2") + "exit 3").Exits(3).Says("memory freed")

	p := m.Start(rig.Container + "gpurun simjob block TERM ready top await-signal TERM exit 7")
	m.PID("top")
	rig.Must(t, p.Child("gpurun").Signal(syscall.SIGTERM))
	p.Wait().Exits(7)
}

// freeze makes a process immune to SIGKILL, in state D, as a sick driver does.
func freeze(m *rig.Machine, pid int) (thaw func()) {
	dir, err := os.MkdirTemp("/sys/fs/cgroup/freezer", "gpurun-test-")
	if err != nil {
		m.T.Skipf("it takes the cgroup v1 freezer to make a process unkillable: %v", err)
	}
	id := rig.Identify(pid)
	thaw = func() { _ = os.WriteFile(dir+"/freezer.state", []byte("THAWED"), 0) }
	m.T.Cleanup(func() {
		thaw()
		_ = id.Signal(syscall.SIGKILL)
		rig.Eventually(rig.Patience, func() bool { return os.Remove(dir) == nil })
	})
	rig.Must(m.T, os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, pid), 0))
	rig.Must(m.T, os.WriteFile(dir+"/freezer.state", []byte("FROZEN"), 0))
	m.Await("the freeze", func() bool {
		state, _ := os.ReadFile(dir + "/freezer.state")
		return string(state) == "FROZEN\n"
	})
	return thaw
}

func TestAProcessThatWillNotDie(t *testing.T) {
	m := machine(t, "idle-1")
	p := m.Start("gpurun --grace 0.1 --verify-timeout 1 --report r simjob fork [ setsid fork [ mark below ready child hold ] alloc 3G ready stuck hold ] await go")
	stuck := m.PID("stuck")
	m.PID("child")
	freeze(m, stuck)
	m.Write("go", "")
	p.Wait().Exits(123).Says(fmt.Sprintf(`process %d \(simjob, state D\) still holds 3 GiB on GPU 0`, stuck))
	equal(t, "its child lives", m.Lives("below"), false)
	equal(t, "verdict", *m.Report("r").Memory, "held")
	equal(t, "survivor", m.Report("r").Survivors[0].PID, stuck)
	equal(t, "state", m.Status().State(stuck), "leftover")
}

// In a namespace, a group that is led from outside has the number 0, and so has
// a job that never started.
func TestAKeeperKilledBeforeTheJobStartsCostsNoSignal(t *testing.T) {
	m := machine(t, card)
	m.NeedNamespaces()
	m.Set(card + " fault=hang")
	m.Write("inside", "gpurun true; true")
	p := m.StartShell("simjob ready neighbour hold & simjob await neighbour; " + rig.Container + "sh inside; simjob ready over hold")
	neighbour := m.PID("neighbour")
	signal(neighbour, syscall.SIGSTOP)
	keeper := p.Descendant("job-keeper")
	rig.Must(t, keeper.Signal(syscall.SIGSTOP))
	m.Await("both to stop", func() bool { return stopped(neighbour) && stopped(keeper.PID) })
	m.Set(card)
	p.Says("using GPU")
	m.Await("the launch to be ordered", func() bool { return asleep(rig.Parent(keeper.PID)) })
	rig.Must(t, keeper.Signal(syscall.SIGKILL))
	m.PID("over")
	equal(t, "the neighbour is still stopped", stopped(neighbour), true)
	signal(neighbour, syscall.SIGKILL)
}

func TestTheStatusSurvivesAKeeperKilledBeforeGpurunHeardOfTheStart(t *testing.T) {
	m := machine(t, card+" fault=hang")
	p := m.Start("gpurun simjob ready top hold")
	keeper := p.Descendant("job-keeper")
	front := rig.Parent(keeper.PID)
	rig.Must(t, keeper.Signal(syscall.SIGSTOP))
	m.Await("the keeper to stop", func() bool { return stopped(keeper.PID) })
	m.Set(card)
	// The order carries descriptors, which the kernel counts until it is read.
	socket := fmt.Sprintf("/proc/%d/fdinfo/%s", keeper.PID, proc.Cmdline(keeper.PID)[1])
	m.Await("the launch to be ordered", func() bool {
		info, err := os.ReadFile(socket)
		rig.Must(t, err)
		if !strings.Contains(string(info), "scm_fds:") {
			t.Skip("this kernel does not count the descriptors in a socket")
		}
		return !strings.Contains(string(info), "scm_fds: 0") || m.Exists("top")
	})
	signal(front, syscall.SIGSTOP)
	m.Await("gpurun to stop", func() bool { return stopped(front) })
	rig.Must(t, keeper.Signal(syscall.SIGCONT))
	top := rig.Identify(m.PID("top"))
	rig.Must(t, keeper.Signal(syscall.SIGKILL))
	m.Await("the job to be handed on", func() bool { return rig.Parent(top.PID) == front })
	rig.Must(t, top.Signal(syscall.SIGKILL))
	m.Await("the job to die", func() bool { return !top.Alive() })
	signal(front, syscall.SIGCONT)
	p.Wait().Says("killed by SIGKILL").DiesOf(syscall.SIGKILL)
}

// Without CAP_KILL, root cannot signal another user. The namespace ends what is left.
const withoutKill = "setpriv --bounding-set=-kill gpurun --grace 0.1 --verify-timeout 1 "

func TestAnUnkillableProcessThatKeepsChangingItsPIDIsNoCleanEnd(t *testing.T) {
	for name, description := range map[string]string{"on a GPU": card, "with none": "init not-loaded"} {
		t.Run(name, func(t *testing.T) {
			m := machine(t, description)
			m.NeedNamespaces()
			m.Run(rig.Container + withoutKill + "--allow-cpu " +
				fmt.Sprintf("simjob fork [ exec prlimit --nproc=2000 setpriv --reuid=%d simjob ready up hop ] await up", m.AsNewUser().UID)).
				Says("still coming and going|will not die").Omits("memory freed")
		})
	}
}

func TestAKeptProcessGoesOnBesideOneThatWillNotDie(t *testing.T) {
	m := machine(t, card)
	m.NeedNamespaces()
	m.Write("inside", withoutKill+"--keep cache simjob fork [ name cache ready kept await go ready alive ready told ] "+
		fmt.Sprintf("fork [ exec setpriv --reuid=%d simjob ready up hold ] await up await kept\n", m.AsNewUser().UID)+
		// The container ends with this, so it must not while the PID is being written.
		"simjob ready go await told")
	p := m.Start(rig.Container + "sh inside")
	m.PID("alive")
	p.Wait().Says("keeping cache").Says("will not die")
}
