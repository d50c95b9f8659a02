//go:build bench

package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

func BenchmarkQueue(b *testing.B) {
	for _, waiters := range []int{20, 200} {
		b.Run(fmt.Sprint(waiters), func(b *testing.B) {
			const rounds, period = 5, 15 * time.Second
			m := machine(b, cards(8))
			var outsiders, queue []*rig.Process
			for gpu := range 8 {
				outsiders = append(outsiders, m.Start(fmt.Sprintf("simjob alloc-on %d 20G ready taken hold", gpu)))
			}
			m.Ready("taken", 8)
			for range waiters {
				queue = append(queue, m.Start("gpurun -w simjob ready started hold").Says("in line"))
			}
			time.Sleep(5 * time.Second) // until their arrival is no longer measured
			m.Write("calls", "")
			b.ReportMetric(load(own(queue...), period), "%core")
			b.ReportMetric(float64(len(m.Read("calls")))/period.Seconds(), "driver-calls/s")
			rig.Must(b, os.Remove(m.Path("calls")))

			started := 0
			until := func(end func()) time.Duration {
				began := time.Now()
				end()
				for started++; strings.Count(m.Read("started"), "\n") < started; time.Sleep(time.Millisecond) {
					if time.Since(began) > rig.Patience {
						b.Fatal("no job started")
					}
				}
				took := time.Since(began)
				time.Sleep(1300 * time.Millisecond) // the queue settles, and the polling's phase moves on
				return took
			}
			var noticed, handed []time.Duration
			for i := range rounds {
				noticed = append(noticed, until(func() { outsiders[i].Signal(syscall.SIGKILL) }))
			}
			for i := range rounds {
				job := rig.Identify(m.Ready("started", 1)[i])
				handed = append(handed, until(func() { _ = job.Signal(syscall.SIGKILL) }))
			}
			b.ReportMetric(median(handed), "handover-ms")
			b.ReportMetric(float64(slices.Max(noticed).Milliseconds()), "worst-notice-ms")
		})
	}
}

// Memory has no owner, so every process is examined, and every orphan's files too.
func BenchmarkStatus(b *testing.B) {
	for name, steps := range map[string]string{"2000-processes": "", "2000-orphans": "orphan"} {
		b.Run(name, func(b *testing.B) {
			m := machine(b, cards(7)+"gpu Card used=9G")
			crowd(m, 2000, steps)
			b.ReportMetric(race(m, 9, []string{"gpurun", "status"})[0].wall, "ms")
		})
	}
}

// The driver starts at once here, since its start-up is not the hooks' to save.
func BenchmarkHooks(b *testing.B) {
	for name, uid := range map[string]int{"other-users": os.Geteuid() + 1, "the-jobs-user": os.Geteuid()} {
		b.Run("beside-2000-of-"+name, func(b *testing.B) {
			m := machine(b, cards(8)+"start-cost 0ms")
			crowd(m, 2000, "")
			m.Write("slurm.conf", "")
			m = m.With("SLURM_CONF="+m.Path("slurm.conf"), "SLURM_JOB_ID=7", fmt.Sprint("SLURM_JOB_UID=", uid), "SLURM_JOB_GPUS=1")
			m.Run("gpurun slurm epilog --dry-run").Says(": clean")
			timings := race(m, 15, []string{"gpurun", "slurm", "prolog"}, []string{"gpurun", "slurm", "epilog", "--dry-run"})
			b.ReportMetric(timings[0].wall, "prolog-ms")
			b.ReportMetric(timings[1].wall, "epilog-ms")
		})
	}
}
