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

func TestPolicySparesAnIdleJobWhenTheWaiterLeaves(t *testing.T) {
	m := withPolicy(machine(t, oneCard), "idle_timeout = '3s'")
	idle := m.Start("gpurun -x simjob alloc 1G hold").Says("using")
	waiter := enqueue(m, "true")
	idle.Says("will be ended")
	// Killed, it is gone at once. Leaving by itself could take it longer than the notice.
	waiter.Signal(syscall.SIGKILL)
	// The reason is another if a sample fails first.
	idle.Says("will not be ended after all")
	equal(t, "ended", idle.Ends(100*time.Millisecond), false)
}
