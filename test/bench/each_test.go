//go:build bench

package bench

import (
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/test/rig"
)

var (
	racedRuns = flag.Int("raced-runs", 400, "runs of 2 s in BenchmarkSweepRace")
	endedRuns = flag.Int("ended-runs", 10_000, "runs of the larger sweep in BenchmarkSweepGrowth")
)

// timed runs a script that may outlast the rig's patience.
func timed(m *rig.Machine, script string) time.Duration {
	began := time.Now()
	p := m.StartShell("set -e; " + script)
	p.Ends(time.Hour)
	return p.Wait().Exits(0).Ended.Sub(began)
}

// sweeper is a user of the sweep's own, whose jobs are cancelled at the end.
func sweeper(b *testing.B, m *rig.Machine) *rig.Machine {
	m = m.AsNewUser()
	b.Cleanup(func() { m.Run("gpurun cancel --all") })
	return m
}

func BenchmarkSweepQueued(b *testing.B) {
	m := sweeper(b, fullMachine(b))
	b.ReportMetric(timed(m, "gpurun --name big --each n=1..10000 "+waiter+" {n}").Seconds(), "queueing-s")
	time.Sleep(15 * time.Second) // each waiter has had a heartbeat
	var pids []int
	for _, p := range m.Processes() {
		pids = append(pids, p.PID)
	}
	b.ReportMetric(float64(len(pids)), "processes")
	b.ReportMetric(pssMiB(pids), "MiB")
	b.ReportMetric(load(pids, 5*time.Second), "%core")
	b.ReportMetric(race(m, 5, []string{"gpurun", "status"})[0].wall, "status-ms")
	reportJobs(b, m)
	b.ReportMetric(timed(m, "gpurun update big --time-limit 1h").Seconds(), "update-s")
}

// reportJobs times the sweep's one line, and a row for each of its runs.
func reportJobs(b *testing.B, m *rig.Machine) {
	timings := race(m, 5, strings.Fields("gpurun jobs"), strings.Fields("gpurun jobs big"), strings.Fields("gpurun jobs big --json"))
	b.ReportMetric(timings[0].wall, "jobs-ms")
	b.ReportMetric(timings[1].wall, "runs-ms")
	b.ReportMetric(timings[2].wall, "json-ms")
}

// The rivals have a slot for each card, and neither choose one nor check it.
func BenchmarkSweepRace(b *testing.B) {
	m := sweeper(b, machine(b, cards(8)))
	m.Need("parallel", "tsp")
	m = m.With(fmt.Sprint("RUNS=", *racedRuns), "TMPDIR="+m.Dir, "TS_SOCKET="+m.Path("spooler"), "TS_SLOTS=8")
	parallel := timed(m, `seq $RUNS | parallel -j 8 -N0 simjob alloc 2G sleep 2s`)
	spooler := timed(m, `trap 'tsp -K' EXIT
		for n in $(seq $RUNS); do tsp simjob alloc 2G sleep 2s; done
		for n in $(seq $((RUNS - 8)) $((RUNS - 1))); do tsp -w $n; done`)
	sweep := timed(m, `gpurun await $(gpurun --each n=1..$RUNS simjob alloc 2G sleep 2s say {n})`)
	b.ReportMetric(parallel.Seconds(), "parallel-s")
	b.ReportMetric(spooler.Seconds(), "task-spooler-s")
	b.ReportMetric(sweep.Seconds(), "sweep-s")
	b.ReportMetric(float64(sweep)/float64(min(parallel, spooler)), "x-faster")
}

func BenchmarkSweepGrowth(b *testing.B) {
	run := func(runs int) (m *rig.Machine, took time.Duration, disk int64) {
		m = sweeper(b, machine(b, cards(8)))
		m = m.With("XDG_STATE_HOME=" + m.Path("stored"))
		took = timed(m, fmt.Sprintf("gpurun await $(gpurun --name big -m auto --each n=1..%d simjob alloc 10G say {n})", runs))
		return m, took, diskUse(m.Path("stored"))
	}
	_, smallTime, smallDisk := run(*endedRuns / 10)
	m, largeTime, largeDisk := run(*endedRuns)
	b.ReportMetric(float64(largeTime)/float64(smallTime), "x-time")
	b.ReportMetric(float64(largeDisk)/float64(smallDisk), "x-disk")
	reportJobs(b, m)
}

func diskUse(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var info syscall.Stat_t
		_ = syscall.Lstat(path, &info)
		bytes += info.Blocks * 512
		return nil
	})
	return bytes
}
