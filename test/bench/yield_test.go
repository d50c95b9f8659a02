//go:build bench

package bench

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

// From an ordinary launch to the start of its job, less the borrower's time to save.
func BenchmarkYield(b *testing.B) {
	for name, options := range map[string]string{"at-once": "-x", "wait": "-w"} {
		b.Run(name, func(b *testing.B) {
			const rounds, saving = 11, time.Second
			m := machine(b, cards(1))
			var overheads []time.Duration
			for round := range rounds {
				// A new borrower each time, since one would back off.
				borrower := m.Start(fmt.Sprintf("gpurun --preemptible simjob alloc 20G count TERM asked ready up.%d await-count sleep %dms", round, saving.Milliseconds()))
				m.PID(fmt.Sprint("up.", round))
				time.Sleep(time.Second + time.Duration(round)*90*time.Millisecond) // it settles, and any polling's phase moves on

				started := fmt.Sprint("started.", round)
				began := time.Now()
				job := m.Start("gpurun " + options + " simjob ready " + started + " hold")
				for !m.Exists(started) && job.Running() {
					time.Sleep(time.Millisecond)
				}
				overheads = append(overheads, time.Since(began)-saving)

				borrower.Signal(syscall.SIGTERM)
				borrower.Wait().Says("yielded after")
				job.Signal(syscall.SIGTERM)
				job.Wait().DiesOf(syscall.SIGTERM)
			}
			b.ReportMetric(median(overheads), "over-saving-ms")
			b.ReportMetric(float64(slices.Max(overheads).Milliseconds()), "worst-ms")
		})
	}
}
