// Package proc finds processes in /proc, and reads what it says about them.
package proc

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
	"github.com/gpurun/gpurun/supervisor/process"
)

// MaxPID is the highest PID that the kernel can give out.
const MaxPID = procfs.MaxPID

// Filter takes one more core for each so many processes, up to a limit.
const (
	pidsPerWorker = 256
	maxWorkers    = 8
)

// ErrForeign means that /proc is missing or numbers another PID namespace.
var ErrForeign = procfs.ErrForeign

// An ID names one process for good.
type ID = process.ID

// Stat is a process's state at one moment.
type Stat = process.Stat

// ReadStat reads /proc/PID/stat.
func ReadStat(pid int) (Stat, error) { return process.ReadStat(pid) }

// Usable reports whether the numbers in /proc are the ones that kill takes.
func Usable() bool { return procfs.Usable() }

// Uptime returns the time since the host's boot.
func Uptime() time.Duration { return procfs.Uptime() }

// HasPidfd reports whether signals can go through a process descriptor.
func HasPidfd() bool {
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	_ = unix.Close(fd)
	return true
}

// Exists reports whether pid is in use, even where hidepid conceals it.
func Exists(pid int) bool {
	if pid <= 0 {
		return false
	}
	_, err := unix.Getpgid(pid)
	return !errors.Is(err, unix.ESRCH)
}

// All lists the processes that the caller can see.
func All() []int {
	if !Usable() {
		return nil
	}
	return procfs.Numbers("/proc")
}

// Stats reads the processes among pids that still exist.
func Stats(pids []int) []Stat {
	stats := make([]Stat, 0, len(pids))
	for _, pid := range pids {
		if s, err := ReadStat(pid); err == nil {
			stats = append(stats, s)
		}
	}
	return stats
}

// Living reads the processes among ids that still run.
func Living(ids []ID) []Stat {
	var stats []Stat
	for _, id := range ids {
		if s, ok := id.Stat(); ok && !s.Dead() {
			stats = append(stats, s)
		}
	}
	return stats
}

// Filter returns the pids that pass a test, in their order, using the cores that
// GOMAXPROCS allows. Each core gets a test of its own from newTest.
func Filter(pids []int, newTest func() func(pid int) bool) []int {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers, len(pids)/pidsPerWorker+1)
	passed := make([][]int, workers)
	var wg sync.WaitGroup
	for worker := range workers {
		from := worker * len(pids) / workers
		to := (worker + 1) * len(pids) / workers
		wg.Go(func() {
			passes := newTest()
			for _, pid := range pids[from:to] {
				if passes(pid) {
					passed[worker] = append(passed[worker], pid)
				}
			}
		})
	}
	wg.Wait()
	return slices.Concat(passed...)
}
