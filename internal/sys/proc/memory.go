package proc

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// memoryTimeout bounds a read of another process's memory. That takes its mmap
// lock, which a process stuck in the driver may hold for good.
const memoryTimeout = 2 * time.Second

// A buffer holds a usual environment, so that one system call reads it.
type buffer [32 << 10]byte

var (
	stuck   sync.Map // the PIDs that have a read outstanding
	buffers = sync.Pool{New: func() any { return new(buffer) }}
)

// readMemory parses a file of pid, or gives the zero value. parse must not keep
// its argument.
func readMemory[T any](pid int, name string, patience time.Duration, parse func([]byte) T) T {
	var unknown T
	if _, isStuck := stuck.Load(pid); isStuck {
		return unknown
	}
	done := make(chan T, 1)
	go func() {
		buf, _ := buffers.Get().(*buffer)
		defer buffers.Put(buf)
		content, _ := procfs.Read(pid, name, buf[:])
		done <- parse(content)
	}()
	select {
	case result := <-done:
		return result
	case <-time.After(patience):
	}
	// The read cannot be cancelled. Until it returns, another would only cost
	// one more thread and one more wait.
	stuck.Store(pid, true)
	go func() {
		<-done
		stuck.Delete(pid)
	}()
	return unknown
}

// Cmdline reads the arguments in /proc/PID/cmdline, or gives nil.
func Cmdline(pid int) []string {
	return readMemory(pid, "cmdline", memoryTimeout, func(content []byte) []string {
		content = bytes.TrimRight(content, "\x00")
		if len(content) == 0 {
			return nil
		}
		return strings.Split(string(content), "\x00")
	})
}

// MappedFiles lists the files in dir that /proc/PID/maps shows, or gives nil:
//
//	7f3a10000000-7f3a50000000 rw-s 00000000 00:1a 42    /dev/shm/psm_1c7e
func MappedFiles(pid int, dir string, patience time.Duration) []string {
	return readMemory(pid, "maps", patience, func(content []byte) (paths []string) {
		for line := range bytes.Lines(content) {
			path := bytes.TrimSuffix(line[max(0, bytes.IndexByte(line, '/')):], []byte("\n"))
			if bytes.HasPrefix(path, []byte(dir)) {
				paths = append(paths, string(path))
			}
		}
		return paths
	})
}

// Environ is the environment that a process started with, unless it has
// written over it.
type Environ []byte

// ReadEnviron reads /proc/PID/environ.
func ReadEnviron(pid int) Environ { return readMemory(pid, "environ", memoryTimeout, bytes.Clone) }

// Getenv is ReadEnviron for one variable.
func Getenv(pid int, name string) string {
	return readMemory(pid, "environ", memoryTimeout, func(content []byte) string { return Environ(content).Get(name) })
}

// Get returns the value of the variable name.
func (e Environ) Get(name string) string {
	prefix := []byte(name + "=")
	for entry := range bytes.SplitSeq(e, []byte{0}) {
		if value, found := bytes.CutPrefix(entry, prefix); found {
			return string(value)
		}
	}
	return ""
}
