package compat

import (
	"syscall"
	"testing"
)

func TestTheNextTrialWaitsForAKilledJobOfTheRelease(t *testing.T) {
	m := machine(t)
	m.Set("release-delay 1s\ngpu Card total=24G")
	first := released(m).Start("gpurun simjob block TERM alloc 20G ready top await-signal TERM await saved")
	m.PID("top")
	first.Signal(syscall.SIGKILL)
	next := m.Start("gpurun -m 20G simjob alloc 20G").Says("waiting .*for job")
	m.Write("saved", "")
	next.Wait().Exits(0)
}

// The release takes 100% for the card's total, which never fits.
func TestAWaiterForAWholeCardIsServedBesideTheRelease(t *testing.T) {
	m := machine(t)
	const cards = "gpu Card total=24G used=20G\ngpu Card total=24G reserved=512"
	m.Set(cards)
	old := released(m)
	m.Start("gpurun -d 1 -m 2G --verify-timeout 0.1 simjob await go").Says("using")
	// This one is the first to poll the driver, and stays.
	old.Start("gpurun -w -d 0 true").Says("in line")
	whole := m.Start("gpurun -w -m 100% true").Says("in line")
	old.Run("gpurun -d 1 true").Exits(75).Says("held back for a queued job")

	m.Set(cards + " used=1G")
	m.Write("go", "")
	m.Await("the first job to end", func() bool { return len(m.Status().Jobs) == 0 })
	m.Set(cards)
	whole.Wait().Exits(0)
}
