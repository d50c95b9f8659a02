package compat

import (
	"syscall"
	"testing"

	"github.com/gpurun/gpurun/test/rig"
)

// eachWay runs a test twice, with the release in either role.
func eachWay(t *testing.T, test func(t *testing.T, first, second *rig.Machine)) {
	t.Parallel()
	t.Run("the release first", func(t *testing.T) {
		m := machine(t).AsNewUser()
		test(t, released(m), m)
	})
	t.Run("the release second", func(t *testing.T) {
		m := machine(t).AsNewUser()
		test(t, m, released(m))
	})
}

func TestSideBySideClaimsAreHonoured(t *testing.T) {
	eachWay(t, func(t *testing.T, first, second *rig.Machine) {
		job := first.Start("gpurun -m 20G simjob ready top hold")
		first.PID("top")
		second.Run("gpurun -m 6G simjob").Exits(75)
		second.Run("gpurun -m 2G simjob").Exits(0)
		jobs := second.Status().Jobs
		if len(jobs) != 1 || jobs[0].PID != job.PID || jobs[0].Reserved != 20<<30 {
			t.Errorf("status shows %+v", jobs)
		}
	})
}

func TestSideBySideTheQueueKeepsItsOrder(t *testing.T) {
	eachWay(t, func(t *testing.T, first, second *rig.Machine) {
		job := first.Start("gpurun -x simjob ready top await go")
		first.PID("top")
		launches := []*rig.Process{
			job,
			second.Start("gpurun -w sh -c 'echo 1 >>order'").Says("in line"),
			first.Start("gpurun -w sh -c 'echo 2 >>order'").Says("in line"),
			second.Start("gpurun -w sh -c 'echo 3 >>order'").Says("in line"),
		}
		first.Write("go", "")
		for _, launch := range launches {
			launch.Wait().Exits(0)
		}
		if order := first.Read("order"); order != "1\n2\n3\n" {
			t.Errorf("they ran in the order %q", order)
		}
	})
}

func TestSideBySideCancel(t *testing.T) {
	eachWay(t, func(_ *testing.T, first, second *rig.Machine) {
		job := first.Start("gpurun -x simjob ready top hold")
		first.PID("top")
		waiter := first.Start("gpurun -w simjob").Says("in line")
		second.Run("gpurun cancel --all").Exits(0)
		waiter.Wait().Exits(75)
		job.Wait().DiesOf(syscall.SIGTERM)
	})
}

func TestSideBySideHistory(t *testing.T) {
	eachWay(t, func(_ *testing.T, first, second *rig.Machine) {
		teachHistory(first, "").Wait().Exits(0)
		second.Run("gpurun history").Exits(0).Prints("2 GiB .* sh -c")
		second.Run("env -C / gpurun -m auto " + learnedJob).Exits(0).Says(`2\.\d+ GiB reserved`)
	})
}
