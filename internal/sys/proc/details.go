package proc

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// memoryPatience bounds a read of another process's memory. That takes its mmap
// lock, which a process stuck in the driver may hold for good.
const memoryPatience = 2 * time.Second

var (
	stuck   sync.Map // the PIDs that have a read outstanding
	buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}
)

// readMemory parses a file of pid, or gives the zero value. parse must not keep
// its argument.
func readMemory[T any](pid int, name string, parse func([]byte) T) (result T) {
	if _, hangs := stuck.Load(pid); hangs {
		return result
	}
	done := make(chan T, 1)
	go func() {
		buf, _ := buffers.Get().(*[32 << 10]byte)
		defer buffers.Put(buf)
		raw, _ := procfs.Read(pid, name, buf[:])
		done <- parse(raw)
	}()
	timer := time.NewTimer(memoryPatience)
	defer timer.Stop()
	select {
	case result = <-done:
	case <-timer.C:
		stuck.Store(pid, true)
		go func() { <-done; stuck.Delete(pid) }()
	}
	return result
}

// Cmdline returns the arguments of pid, or nil if they cannot be read.
func Cmdline(pid int) []string {
	return readMemory(pid, "cmdline", func(raw []byte) []string {
		if raw = bytes.TrimRight(raw, "\x00"); len(raw) == 0 {
			return nil
		}
		return strings.Split(string(raw), "\x00")
	})
}

// Environ is the environment that a process started with, unless it has
// written over it.
type Environ []byte

// ReadEnviron reads /proc/PID/environ.
func ReadEnviron(pid int) Environ { return readMemory(pid, "environ", bytes.Clone) }

// Getenv is ReadEnviron for one variable.
func Getenv(pid int, name string) string {
	return readMemory(pid, "environ", func(raw []byte) string { return Environ(raw).Get(name) })
}

// Get returns the value of the variable name.
func (e Environ) Get(name string) string {
	for entry := range bytes.SplitSeq(e, []byte{0}) {
		if len(entry) > len(name) && entry[len(name)] == '=' && string(entry[:len(name)]) == name {
			return string(entry[len(name)+1:])
		}
	}
	return ""
}

// Cgroups returns the text of /proc/PID/cgroup.
func Cgroups(pid int) string {
	var buf [1024]byte
	raw, _ := procfs.Read(pid, "cgroup", buf[:])
	return string(raw)
}

// WaitChannel returns the kernel function in which pid sleeps.
func WaitChannel(pid int) string {
	raw, _ := procfs.Read(pid, "wchan", nil)
	return string(raw)
}

// OpenFiles lists what the descriptors of a process point to, from 3 up.
func OpenFiles(s Stat) (files []string) {
	name := procfs.Path(s.PID, "fd")
	// Once the main thread has gone, the files show only under the others.
	if s.State == 'Z' {
		if threads := procfs.Numbers(procfs.Path(s.PID, "task")); len(threads) > 1 {
			name = procfs.Path(s.PID, "task/"+strconv.Itoa(threads[len(threads)-1])+"/fd")
		}
	}
	dir, err := unix.Open(name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(dir)
	var target [unix.PathMax]byte
	for _, fd := range procfs.NumbersIn(dir) {
		if fd <= 2 {
			continue
		}
		if n, err := unix.Readlinkat(dir, strconv.Itoa(fd), target[:]); err == nil {
			files = append(files, string(target[:n]))
		}
	}
	return files
}

// Filter returns the pids that a predicate accepts, using several cores. Each
// core gets a predicate of its own from newTest.
func Filter(pids []int, newTest func() func(pid int) bool) []int {
	workers := min(runtime.GOMAXPROCS(0), 8, len(pids)/256+1)
	found := make([][]int, workers)
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			test := newTest()
			for _, pid := range pids[w*len(pids)/workers : (w+1)*len(pids)/workers] {
				if test(pid) {
					found[w] = append(found[w], pid)
				}
			}
		})
	}
	wg.Wait()
	return slices.Concat(found...)
}

// HostMemory reads MemTotal and MemAvailable from /proc/meminfo:
//
//	MemAvailable:   23981476 kB
func HostMemory() (total, available int64, ok bool) {
	raw, _ := procfs.ReadFile("/proc/meminfo", nil)
	for line := range strings.Lines(string(raw)) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		kib, _ := strconv.ParseInt(fields[1], 10, 64)
		switch fields[0] {
		case "MemTotal:":
			total = kib << 10
		case "MemAvailable:":
			available, ok = kib<<10, true
		}
	}
	return total, available, ok
}

// HasOpen reports whether a process has the file with that inode open for
// writing.
func HasOpen(s Stat, inode uint64) bool {
	dir := procfs.Path(s.PID, "fd")
	return slices.ContainsFunc(procfs.Numbers(dir), func(fd int) bool {
		var link, file unix.Stat_t
		name := dir + "/" + strconv.Itoa(fd)
		// The link's mode shows how the file was opened.
		return unix.Lstat(name, &link) == nil && link.Mode&unix.S_IWUSR != 0 && unix.Stat(name, &file) == nil && file.Ino == inode
	})
}
