package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

// inTimeNamespace is a prefix that runs a command as m's user, with the boot clock
// moved by some seconds. Root must run it.
func inTimeNamespace(m *rig.Machine, seconds int) string {
	return fmt.Sprintf("unshare --time --fork --kill-child --boottime=%d --setuid %d --setgid %[2]d env HOME=%s ", seconds, m.UID, m.Path("away"))
}

// The kernel shifts each start time in /proc by the reader's boot clock.
func TestCancelAcrossTimeNamespaces(t *testing.T) {
	t.Parallel()
	const host, ahead = 0, 86400
	for name, offsets := range map[string]struct{ job, cancel int }{
		"into one":    {ahead, host},
		"out of one":  {host, ahead},
		"between two": {-1, ahead},
	} {
		t.Run(name, func(t *testing.T) {
			root := machine(t, "idle-1")
			user := newUserWithTimeNamespaces(root)
			job := root.Start(inTimeNamespace(user, offsets.job) + "gpurun simjob alloc 1G ready top hold")
			top := rig.Identify(root.PID("top"))
			root.Run(inTimeNamespace(user, offsets.cancel) + "gpurun cancel --all").Exits(0).Says("cancelled 1 running job")
			job.Wait().DiesOf(syscall.SIGTERM).Says("memory freed")
			equal(t, "the job lives", top.Alive(), false)
		})
	}
}

// A start time before the namespace's zero wraps around.
func TestCancelFromAClockThatStartedAfterTheJob(t *testing.T) {
	root := machine(t, "idle-1")
	user := newUserWithTimeNamespaces(root)
	job := user.Start("gpurun simjob ready top hold")
	root.PID("top")
	zero := int(proc.Uptime().Seconds()) + 1
	root.Await("the next second", func() bool { return int(proc.Uptime().Seconds()) >= zero })
	root.Run(inTimeNamespace(user, -zero) + "gpurun cancel --all").Exits(0).Says("cancelled 1 running job")
	job.Wait().DiesOf(syscall.SIGTERM)
}

func TestLeftoversAreProvenAcrossTimeNamespaces(t *testing.T) {
	root := machine(t, "idle-1")
	user := newUserWithTimeNamespaces(root)
	job := user.Start("gpurun simjob daemon [ setsid alloc 1G ready worker hold ] hold")
	worker := root.PID("worker")
	abandon(user, job, worker)
	root.Run(inTimeNamespace(user, 86400) + "gpurun clean --yes").Exits(0)
	equal(t, "the leftover lives", alive(worker), false)
}

func newUserWithTimeNamespaces(root *rig.Machine) *rig.Machine {
	root.T.Helper()
	user := root.AsNewUser()
	if r := root.Run(inTimeNamespace(user, 1) + "true"); r.Code != 0 {
		root.T.Skipf("cannot make a time namespace: %s", r.Stderr)
	}
	return user
}
