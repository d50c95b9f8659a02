package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// awaitIdle waits until the n-th running job has been idle for some seconds.
func awaitIdle(m *rig.Machine, n int, seconds int64) {
	m.T.Helper()
	m.Await("the job to be idle", func() bool {
		jobs := outlookOf(m).Jobs
		return len(jobs) > n && jobs[n].Idle != nil && *jobs[n].Idle >= seconds
	})
}

func TestPolicyEndsTheLongestIdleJobForAWaiter(t *testing.T) {
	m := withPolicy(machine(t, oneCard+" count=3"), "idle_timeout = '1s'")
	users := twoUsers(m)
	busy := users[0].Start("gpurun -x simjob alloc 1G busy 1 hold").Says("using")
	later := users[0].Start("gpurun -x simjob alloc 1G busy 50 await rest free hold").Says("using")
	longest := users[0].Start("gpurun -x simjob alloc 1G hold").Says("using")
	awaitIdle(m, 2, 2)
	m.Write("rest", "")
	awaitIdle(m, 1, 2)

	users[1].Run("gpurun -x true").Exits(75)
	users[1].Run("gpurun -w true").Exits(0)
	longest.Wait().Exits(124).Says(`(?s)will be ended in 1s .*waits .*idle_timeout = "1s" in \S+policy.toml.*ending the job`)
	equal(t, "the others are left alone", busy.Running() && later.Running(), true)
}

func TestPolicySparesAnIdleJobThatIsInNobodysWay(t *testing.T) {
	for name, c := range map[string]struct{ policy, waiter string }{
		"the waiter is over its share": {"max_gpus = 1", "-w -d 0"},
		"the waiter only borrows":      {"", "--preemptible"},
		"it waits for another card":    {"", "-w -d 1"},
		"it would still not fit":       {"", "-w -n 2"},
	} {
		t.Run(name, func(t *testing.T) {
			m := withPolicy(machine(t, oneCard+" count=2"), "idle_timeout = '1s'\n"+c.policy)
			users := twoUsers(m)
			idle := users[0].Start("gpurun -d 0 -x simjob alloc 1G hold").Says("using")
			users[1].Start("gpurun -d 1 -x simjob alloc 1G busy 50 hold").Says("using")
			users[1].Start("gpurun " + c.waiter + " true").Says("waiting")
			awaitIdle(m, 0, 4)
			idle.Signal(syscall.SIGTERM)
			idle.Wait().Omits("no work")
		})
	}
}

func TestPolicySparesAnIdleJobWhenTheWaiterLeaves(t *testing.T) {
	m := withPolicy(machine(t, oneCard), "idle_timeout = '3s'")
	idle := m.Start("gpurun -x simjob alloc 1G hold").Says("using")
	waiter := enqueue(m, "true")
	idle.Says("will be ended")
	waiter.Signal(syscall.SIGTERM)
	idle.Says("no longer needed")
	equal(t, "ended", idle.Ends(100*time.Millisecond), false)
}
