package e2e

import (
	"fmt"
	"testing"
)

// Each limit is reached at another stage: before main, in a helper, or in the queue.
func TestALaunchThatCannotHaveItsThreadsSaysSoAtOnce(t *testing.T) {
	for _, options := range []string{"--detach", "--wait"} {
		for _, limit := range []int{1, 6, 12, 19, 22, 26} {
			t.Run(fmt.Sprint(options, "/", limit), func(t *testing.T) {
				m := machine(t, "idle-1").Plain()
				m.Start("gpurun -x simjob ready top hold")
				m.PID("top")
				user := m.AsNewUser()
				user.Run(fmt.Sprintf("prlimit --nproc=%d gpurun %s true", limit, options)).Exits(125).Says("ulimit -u")
				equal(t, "waiters", len(m.Status().Queue), 0)
			})
		}
	}
}

func TestDetachingWhileOtherProcessesUseTheLimitUp(t *testing.T) {
	m := unattended(t, "idle-1").Plain()
	m.Start("simjob forks 45 [ ready up hold ] hold")
	m.Ready("up", 45)
	m.Run("prlimit --nproc=60 gpurun --detach true").Exits(125).Says("ulimit -u")
	equal(t, "runs", fates(m, ""), "")
}
