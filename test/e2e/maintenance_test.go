package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

func drainFrom(from time.Time) string {
	return "[[gpus]]\ndevices = 0\nusers = []\nreason = 'new driver'\nfrom = " + from.UTC().Format(time.RFC3339)
}

func TestAServerIsDrainedForANewDriverAndTheQueueGoesOn(t *testing.T) {
	const reason = "set aside for no one from .*: new driver"
	m := ruled(t, oneCard, drainFrom(time.Now().Add(time.Hour)))
	m.Write("order", "")
	m.Run("gpurun true").Exits(75).Says(reason + ".*--time-limit")
	m.Run("gpurun --time-limit 50m true").Exits(0)
	m.Write("borrower", `[ "$GPURUN_JOB_RESTARTS" = 1 ] || exec simjob ready up hold`)
	borrower := m.Start("gpurun --preemptible sh borrower")
	m.PID("up")
	waiters := []*rig.Process{enqueue(m, logs("1")).Says(reason), enqueue(m, logs("2")), enqueue(m, logs("3"))}
	m.Run("gpurun status").Prints("^GPU 0: set aside for no one from").Prints("^GPU 0: new driver").Prints("its GPUs are set aside")

	// A borrower keeps the rule through a syntax error too.
	m.Write("rules", drainFrom(time.Now()))
	borrower.Says("yielding GPU 0, since .*" + reason)
	m.Write("rules", "users = = []")
	waiters = append(waiters, borrower)
	for _, p := range waiters {
		p.Says("line 1.*keeping the last rules")
		m.Await("the driver to be let go", func() bool { _, found := p.FindChild("nvml-probe"); return !found })
	}
	equal(t, "waiters", len(m.Status().Queue), 4)
	m.Run("gpurun status --prometheus").Prints("^gpurun_policy_broken 1").Prints("^gpurun_queue_length 4")

	m.Write("rules", "")
	for _, p := range waiters {
		p.Wait().Exits(0)
	}
	equal(t, "order", m.Read("order"), "1\n2\n3\n")
}

func TestAJobThatFollowsAnotherKeepsTheLastRulesThatItCouldRead(t *testing.T) {
	m := ruled(t, oneCard, "")
	first := m.Start("gpurun --name first simjob await go").Says("using")
	awaitLive(m, 1)
	follower := m.Start("gpurun --after first true")
	m.Await("it to queue", func() bool { return len(m.Status().Queue) == 1 })
	m.Write("rules", "max_gpus = 0\nmistake = 1")
	follower.Says("unknown key mistake")
	m.Write("rules", "max_gpus = = 1")
	follower.Says("keeping the last rules")
	m.Write("go", "")
	first.Wait().Exits(0)
	follower.Says("you may have 0")
	m.Write("rules", "max_gpus = 1")
	follower.Wait().Exits(0)
}

func TestASweepsLaterRunsFareAsIfTheyHadBeenQueued(t *testing.T) {
	root := ruled(t, oneCard, "")
	m := root.AsNewUser()
	id := sweep(m, "--max-running 1 --each n=1..4 simjob ready up{n} await go{n}")
	awaitHeld := func(run, why string) {
		m.Await("run "+run+" to be held", func() bool { return strings.Contains(m.Run("gpurun logs "+id+"r"+run).Stdout, why) })
	}
	m.PID("up1")
	root.Write("rules", "max_gpus = 0")
	m.Run("gpurun --each n=1..2 true").Exits(125).Says("you may have 0")
	m.Write("go1", "")
	awaitHeld("2", "you may have 0")

	root.Write("rules", "max_gpus = = 1")
	m.Run("gpurun cancel " + id + "r2").Exits(0)
	awaitHeld("3", "you may have 0")
	root.Write("rules", "")
	m.PID("up3")

	root.Run("gpurun cancel " + id).Exits(0)
	m.Run("gpurun await " + id)
	for _, run := range []string{"r3", "r4"} {
		m.Run("gpurun history " + id + run).Prints("cancelled by root")
	}
}

func TestRootCancelsAnotherUsersJobByItsWholeID(t *testing.T) {
	m := machine(t, oneCard)
	ana, bo := m.AsNewUser(), m.AsNewUser()
	ana.Write("job", "trap 'echo saved; exit 0' TERM; simjob ready up hold & wait")
	running := detach(ana, "sh job")
	m.PID("up")
	queued := detach(ana, "true")

	bo.Run("gpurun cancel " + running).Exits(125).Says("not yours")
	m.With("SUDO_USER=cy").Run(fmt.Sprint("gpurun cancel ", running, " ", queued)).Exits(0).Says("1 queued job").Says("1 running job")
	ana.Run("gpurun await " + running + " " + queued)
	for _, id := range []string{running, queued} {
		ana.Run("gpurun logs " + id).Prints("cancelled by cy as root")
		ana.Run("gpurun history " + id).Prints("cancelled by cy as root")
	}
	ana.Run("gpurun logs " + running).Prints("^saved")
	equal(t, "files left", len(m.Records("cancel")), 0)
}

func TestWaitersAtTheirUsersProcessLimitLetOthersPassAndTryAgain(t *testing.T) {
	m := machine(t, oneCard).Plain()
	ana, bo := m.AsNewUser(), m.AsNewUser()
	running := bo.Start("gpurun -x simjob await go").Says("using")
	other := enqueue(bo, "true")
	var stuck []*rig.Process
	for range 2 {
		stuck = append(stuck, ana.Start("prlimit --nproc=120 gpurun -w true").Says("in line"))
	}
	hog := ana.Start("simjob forks 120 [ ready up await enough ] await enough")
	m.Ready("up", 120)
	m.Write("go", "")
	running.Wait().Exits(0)
	other.Wait().Exits(0)
	m.Await("both to stand aside", func() bool { return strings.Count(m.Run("gpurun status").Stdout, "ulimit -u") == 2 })
	bo.Run("gpurun -x true").Exits(0)

	m.Write("enough", "")
	hog.Wait()
	for _, p := range stuck {
		p.Wait().Exits(0).Says("ulimit -u")
	}
}

func TestJobsAreQueuedWhileTheDriverIsBeingReplaced(t *testing.T) {
	m := ruled(t, "init not-loaded", drainFrom(time.Now().Add(time.Hour)))
	m.Run("gpurun --detach true").Exits(125).Says("no NVIDIA driver")

	m.Write("rules", drainFrom(time.Now().Add(-time.Hour)))
	m.Run("gpurun true").Exits(75).Says("no NVIDIA driver.*new driver")
	m.Run("gpurun --wait-timeout 100ms true").Exits(75).Says("new driver")
	m.Run("gpurun --allow-cpu true").Exits(0)
	first := detach(m, "-m auto simjob alloc 1G")
	ids := []string{first, detach(m, "-n all --after "+first+" simjob alloc 1G"), sweep(m, "--each n=1..2 simjob alloc {n}G")}
	m.Run("gpurun cancel " + detach(m, "true")).Exits(0).Says("1 queued job")
	m.Run("gpurun logs " + first).Prints("#1 in line.*idle GPU.*new driver")
	m.Run("gpurun doctor").Exits(1).Prints("policy .*set aside for no one").Omits("no rule")
	m.Write("rules", "max_time_limit = '5h'\n"+drainFrom(time.Now().Add(-time.Hour)))
	m.Run("gpurun update --time-limit 4h " + strings.Join(ids, " ")).Exits(0).Says("updated 4 jobs")
	m.Run("gpurun update --time-limit +2h " + first).Exits(125).Says("max_time_limit")

	m.Set(oneCard)
	equal(t, "waiters", len(m.Status().Queue), 4)
	m.Write("rules", "")
	m.Run("gpurun await " + strings.Join(ids, " ")).Exits(0)
}

func TestAJobWithNoGPULetsGoOfTheDriver(t *testing.T) {
	m := machine(t, oneCard)
	p := m.Start("gpurun -n 0 simjob ready up hold")
	m.PID("up")
	m.Await("the probe to go", func() bool { _, found := p.FindChild("nvml-probe"); return !found })
}
