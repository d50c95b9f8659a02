// Package spawn starts the job, with exactly the state that gpurun inherited,
// and gpurun's own helper processes.
package spawn

// #include <stdlib.h>
// #include "spawn.h"
import "C"

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// State is what a process inherits besides its environment and open files.
type State struct {
	Ignored, Blocked uint64 // bit n-1 stands for signal n
	OpenFiles        uint64
	Closed           int // bit n stands for descriptor n
}

// Inherited returns the state that this process started with.
func Inherited() State {
	was := C.gpurun_inherited
	return State{uint64(was.ignored), uint64(was.blocked), uint64(was.open_files), int(was.closed)}
}

// Ignores reports whether the signal was ignored.
func (s State) Ignores(signal unix.Signal) bool { return s.Ignored>>(signal-1)&1 != 0 }

// A Job is a program to start as the leader of a new process group.
type Job struct {
	Path      string
	Args, Env []string
	State     State
	Streams   [3]int // if not 0, these replace stdin, stdout and stderr
	Dir       int    // if not 0, the working directory
	Terminal  int    // the terminal to take, or -1
	Joined    bool   // the starting process joins the group before the program runs
	Tripwire  [2]int // a pipe whose last close kills the group
	Errors    int    // a pipe that gets errno, as an int32, if exec fails
}

// Start forks and returns without waiting for the exec, which a stop signal or
// a slow file system can hold up.
func (j Job) Start() (pid int, err error) {
	path, args, env := cStrings([]string{j.Path}), cStrings(j.Args), cStrings(j.Env)
	defer free(path, args, env)
	job := C.struct_job{
		path: path[0], argv: &args[0], envp: &env[0],
		inherited: C.struct_inherited{
			ignored: C.uint64_t(j.State.Ignored), blocked: C.uint64_t(j.State.Blocked),
			open_files: C.uint64_t(j.State.OpenFiles), closed: C.int(j.State.Closed),
		},
		streams:  [3]C.int{C.int(j.Streams[0]), C.int(j.Streams[1]), C.int(j.Streams[2])},
		dir:      C.int(j.Dir),
		terminal: C.int(j.Terminal),
		tripwire: [2]C.int{C.int(j.Tripwire[0]), C.int(j.Tripwire[1])},
		errors:   C.int(j.Errors),
	}
	if j.Joined {
		job.joined = 1
	}
	return result(C.gpurun_spawn_job(&job)) //nolint:gocritic // it objects to the check that cgo generates
}

// ArmedBy returns the PID of the job that armed the tripwire, or 0. A job does
// so before it executes anything.
func ArmedBy(tripwire [2]int) int { return int(C.gpurun_owning_group(C.int(tripwire[0]))) }

func result(pidOrErrno C.int) (int, error) {
	if pidOrErrno < 0 {
		return 0, unix.Errno(-pidOrErrno)
	}
	return int(pidOrErrno), nil
}

// cStrings returns an array in C memory that ends in NULL.
func cStrings(list []string) []*C.char {
	size := C.size_t(len(list)+1) * C.size_t(unsafe.Sizeof(uintptr(0)))
	array := unsafe.Slice((**C.char)(C.calloc(1, size)), len(list)+1)
	for i, s := range list {
		array[i] = C.CString(s)
	}
	return array
}

func free(arrays ...[]*C.char) {
	for _, array := range arrays {
		for _, s := range array {
			C.free(unsafe.Pointer(s))
		}
		C.free(unsafe.Pointer(&array[0]))
	}
}
