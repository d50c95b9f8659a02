//go:build bench

package bench

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/test/rig"
)

// The yardstick is one kill of the process group, until all are reaped.
func BenchmarkEnding(b *testing.B) {
	for _, c := range []struct{ size, beside, rounds int }{{1000, 0, 15}, {1000, 2000, 7}, {2000, 0, 3}} {
		b.Run(fmt.Sprintf("%d-beside-%d", c.size, c.beside), func(b *testing.B) {
			m := machine(b, cards(8))
			crowd(m, c.beside, "")
			var bare, wrapped []time.Duration
			start := func(wrapper string) *rig.Process {
				m.Run("rm -f up")
				p := m.Start(fmt.Sprintf("%s simjob mark job ignore TERM alloc 1G forks %d [ ready up hold ] ready up hold", wrapper, c.size-1))
				m.Ready("up", c.size)
				return p
			}
			for range c.rounds {
				rig.Must(b, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
				p := start("")
				began := time.Now()
				p.KillGroup()
				p.Wait()
				for err := error(nil); !errors.Is(err, syscall.ECHILD); {
					_, err = syscall.Wait4(-p.PID, nil, 0, nil)
				}
				bare = append(bare, time.Since(began))
				rig.Must(b, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0))

				p = start("gpurun --grace 0")
				began = time.Now()
				p.Signal(syscall.SIGTERM)
				wrapped = append(wrapped, p.Wait().Says("memory freed").Ended.Sub(began))
				if m.Lives("job") {
					b.Fatal("a process survived")
				}
			}
			b.ReportMetric(median(bare), "group-kill-ms")
			b.ReportMetric(median(wrapped), "gpurun-ms")
			b.ReportMetric(median(wrapped)/median(bare), "x-group-kill")
		})
	}
}

// Sampling slows down over the first minute, so that is measured apart.
func BenchmarkWatching(b *testing.B) {
	for _, c := range []struct{ gpus, size int }{{8, 10}, {64, 2000}} {
		b.Run(fmt.Sprintf("%d-gpus-%d-processes", c.gpus, c.size), func(b *testing.B) {
			m := machine(b, cards(c.gpus))
			p := m.Start(fmt.Sprintf("gpurun --grace 0 simjob busy 90 alloc 4G forks %d [ ready up hold ] hold", c.size-1))
			m.Ready("up", c.size-1)
			pids := own(p)
			b.ReportMetric(load(pids, time.Minute), "first-minute-%core")
			b.ReportMetric(load(pids, 30*time.Second), "%core")
			b.ReportMetric(pssMiB(pids), "PSS-MiB")
			p.Signal(syscall.SIGTERM)
			p.Wait()
		})
	}
}

// Samples come 200 times as often as usual, so 30 s stand for 100 minutes.
func BenchmarkLongJob(b *testing.B) {
	m := machine(b, rig.Description("idle-8"))
	p := m.Start("gpurun --warm-up 0.3 sh -c 'for i in $(seq 9000); do simjob busy 90 alloc 1G sleep 20ms; done'").Says("using")
	pids := own(p)
	for _, when := range []string{"early", "late"} {
		time.Sleep(30 * time.Second)
		b.ReportMetric(pssMiB(pids), when+"-PSS-MiB")
		b.ReportMetric(descriptors(pids), when+"-fds")
	}
	p.Signal(syscall.SIGTERM)
	p.Wait()
}
