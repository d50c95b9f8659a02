//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

// A waiter ends by itself, should the benchmark be killed.
const waiter = "--wait-timeout 10m true"

// fullMachine has a job on each card, and a user of its own, whose jobs it cancels.
func fullMachine(b *testing.B) *rig.Machine {
	m := machine(b, cards(8)).AsNewUser()
	for range 8 {
		m.Start("gpurun -w simjob alloc 2G ready running hold")
	}
	m.Ready("running", 8)
	b.Cleanup(func() { m.Run("gpurun cancel --all") })
	return m
}

func threads(pids []int) float64 {
	return sum(pids, "task/*/comm", func(string) string { return "1" })
}

// reportWaiters gives the means of the waiters, without the one probe that they share.
func reportWaiters(b *testing.B, m *rig.Machine, waiters int) {
	time.Sleep(15 * time.Second) // each has had a heartbeat
	var pids []int
	for _, job := range m.Status().Queue {
		pids = append(pids, job.PID)
	}
	if len(pids) != waiters {
		b.Fatalf("%d jobs are queued, and not %d", len(pids), waiters)
	}
	b.ReportMetric(pssMiB(pids)/float64(waiters), "MiB/job")
	b.ReportMetric(threads(pids)/float64(waiters), "threads/job")
}

func BenchmarkQueuedJob(b *testing.B) {
	for _, waiters := range []int{50, 500} {
		b.Run(fmt.Sprint("foreground-", waiters), func(b *testing.B) {
			m := fullMachine(b)
			for range waiters {
				m.Start("gpurun " + waiter).Says("in line")
			}
			reportWaiters(b, m, waiters)
		})
		b.Run(fmt.Sprint("detached-", waiters), func(b *testing.B) {
			m := fullMachine(b)
			for range waiters {
				m.Run("gpurun --detach " + waiter).Exits(0)
			}
			reportWaiters(b, m, waiters)
			raceDetach(b, m)
		})
	}
}

// raceDetach times --detach in turns with a plain launch that meets no queue, since it
// has a state directory and a history of its own.
func raceDetach(b *testing.B, m *rig.Machine) {
	timings := race(m, 31,
		strings.Fields("env gpurun --detach "+waiter),
		// The new waiter is still settling, which must not slow the yardstick.
		[]string{"sleep", "0.2"},
		[]string{"env", "GPURUN_STATE_DIR=" + m.Path("no-queue"), "XDG_STATE_HOME=" + m.Path("no-history"), "gpurun", "true"},
	)
	b.ReportMetric(timings[0].wall, "detach-ms")
	b.ReportMetric(timings[2].wall, "launch-ms")
	b.ReportMetric(timings[0].wall/timings[2].wall, "x-launch")
}
