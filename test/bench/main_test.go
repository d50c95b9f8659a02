//go:build bench

// Package bench measures the built binary beside its yardsticks. Each benchmark
// repeats its own measurement and reports medians, so run it with -benchtime 1x.
package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// costs are assumed, not measured on a real driver.
const costs = "start-cost 20ms\ncall-cost 100us\n"

func cards(n int) string {
	return fmt.Sprintf("%sgpu Card total=24G reserved=300 used=3 count=%d\n", costs, n)
}

func machine(b *testing.B, description string) *rig.Machine {
	b.ReportMetric(0, "ns/op")
	return rig.New(b, description)
}

func median(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2]) / float64(time.Millisecond)
}

// A timing has the medians of a command, in milliseconds. cpu includes the
// processes that it waited for.
type timing struct{ wall, cpu float64 }

// race times commands in turns, so that noise falls on all alike. No shell is
// between the clock and a command.
func race(m *rig.Machine, rounds int, commands ...[]string) (timings []timing) {
	wall := make([][]time.Duration, len(commands))
	cpu := make([][]time.Duration, len(commands))
	for i, words := range commands {
		commands[i][0] = strings.TrimSpace(m.Run("sh -c 'command -v " + words[0] + "'").Exits(0).Stdout)
	}
	for range rounds {
		for i, words := range commands {
			cmd := m.Command("")
			cmd.Path, cmd.Args = words[0], words
			began := time.Now()
			rig.Must(m.T, cmd.Run())
			wall[i] = append(wall[i], time.Since(began))
			cpu[i] = append(cpu[i], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		}
	}
	for i := range commands {
		timings = append(timings, timing{median(wall[i]), median(cpu[i])})
	}
	return timings
}

// useOneCore confines the calling goroutine, and the processes that it starts, to
// one core until the benchmark ends.
func useOneCore(b *testing.B) {
	runtime.LockOSThread()
	var all, one unix.CPUSet
	rig.Must(b, unix.SchedGetaffinity(0, &all))
	for core := 0; one.Count() == 0; core++ {
		if all.IsSet(core) {
			one.Set(core)
		}
	}
	rig.Must(b, unix.SchedSetaffinity(0, &one))
	b.Cleanup(func() {
		rig.Must(b, unix.SchedSetaffinity(0, &all))
		runtime.UnlockOSThread()
	})
}

// crowd starts n sleeping processes beside whatever is measured.
func crowd(m *rig.Machine, n int, steps string) {
	if n == 0 {
		return
	}
	m.T.Cleanup(func() { m.Await("the crowd to go", func() bool { return !m.Lives("crowd") }) })
	p := m.Start(fmt.Sprintf("simjob mark crowd forks %d [ %s ready crowded hold ] hold", n, steps))
	m.T.Cleanup(p.KillGroup)
	m.Ready("crowded", n)
}

// own lists gpurun's processes below and including some launchers.
func own(launchers ...*rig.Process) (pids []int) {
	for _, p := range launchers {
		pids = append(pids, p.PID)
		for _, name := range []string{"job-keeper", "job-witness", "nvml-probe"} {
			if id, ok := p.FindChild(name); ok {
				pids = append(pids, id.PID)
			}
		}
	}
	return pids
}

func sum(pids []int, pattern string, field func(content string) string) (total float64) {
	for _, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))
		for _, file := range files {
			content, _ := os.ReadFile(file)
			n, _ := strconv.ParseFloat(field(string(content)), 64)
			total += n
		}
	}
	return total
}

// load returns the percentage of one core that processes use over a period.
func load(pids []int, period time.Duration) float64 {
	used := func() float64 {
		return sum(pids, "task/*/schedstat", func(s string) string { first, _, _ := strings.Cut(s, " "); return first })
	}
	before := used()
	time.Sleep(period)
	return 100 * (used() - before) / float64(period)
}

func pssMiB(pids []int) float64 {
	return sum(pids, "smaps_rollup", func(s string) string {
		_, rest, _ := strings.Cut(s, "\nPss:")
		return strings.Fields(rest + " 0")[0]
	}) / 1024
}

// descriptors leaves out the three standard ones.
func descriptors(pids []int) (n float64) {
	for _, p := range proc.Stats(pids) {
		n += float64(len(proc.OpenFiles(p)))
	}
	return n
}
