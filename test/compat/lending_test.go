package compat

import (
	"strings"
	"testing"
)

func TestTheReleaseSeesARunningBorrowerAsAnOrdinaryJob(t *testing.T) {
	m := machine(t).AsNewUser()
	old := released(m)
	borrower := m.Start("gpurun --preemptible simjob ready top hold")
	m.PID("top")
	old.Run("gpurun -m 1G simjob").Exits(75).Says("held exclusively")
	if jobs := old.Status().Jobs; len(jobs) != 1 || strings.Contains(borrower.Stderr(), "yield") {
		t.Fatalf("the release shows %+v, and the borrower says:\n%s", jobs, borrower.Stderr())
	}

	// Its waiters cannot ask, but the borrower sees them.
	old.Run("gpurun -w simjob").Exits(0)
	m.Ready("top", 2)
}

func TestAQueuedBorrowerDoesNotHoldTheReleaseUp(t *testing.T) {
	m := machine(t).AsNewUser()
	old := released(m)
	old.Start("gpurun -m 14G simjob ready top await go")
	m.PID("top")
	borrower := m.Start("gpurun --preemptible -m 20G sh -c 'echo borrower >>order'").Says("in line")
	old.Run("gpurun -m 2G simjob").Exits(0)
	waiter := old.Start("gpurun -w sh -c 'echo release >>order'").Says("in line")
	m.Write("go", "")
	waiter.Wait().Exits(0)
	borrower.Wait().Exits(0)
	if order := m.Read("order"); order != "release\nborrower\n" {
		t.Errorf("the order is %q", order)
	}
}
