// Package slowfs uses a file system that may never answer, such as a home
// directory on a dead NFS server.
//
// A goroutine is enough to give up on a read. A write to a frozen file system
// sleeps beyond SIGKILL, and a process cannot exit while a thread of it does. So
// writes are made by a child, which is left behind if it must be.
package slowfs

// #include <stdlib.h>
// #include "slowfs.h"
import "C"

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

// ErrNoAnswer means that the file system took too long.
var ErrNoAnswer = errors.New("its file system does not answer")

// Within runs f, and gives up on it after patience or when ctx ends. f must
// change files only through Write.
func Within[T any](ctx context.Context, patience time.Duration, f func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := f()
		done <- result{value, err}
	}()
	var zero T
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	case <-time.After(patience):
		return zero, ErrNoAnswer
	}
}

// Do is Within for work that has no result.
func Do(ctx context.Context, patience time.Duration, f func() error) error {
	_, err := Within(ctx, patience, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// A Step is one change to the file system.
type Step struct {
	kind       C.enum_step_kind
	number     int
	path, data string
}

// Create makes a new file.
func Create(path string, content []byte, mode fs.FileMode) Step {
	return Step{kind: C.STEP_CREATE, path: path, data: string(content), number: int(mode)}
}

// Append adds to a file in a directory that others can write to, or makes it. It
// refuses what is not the caller's own plain file, and a directory that is a link.
// The umask does not apply, and a file that it could put nothing in is removed.
func Append(path string, content []byte, mode fs.FileMode) Step {
	return Step{kind: C.STEP_APPEND, path: path, data: string(content), number: int(mode)}
}

// Mkdir makes a directory, unless there is one. The umask does not apply.
func Mkdir(path string, mode fs.FileMode) Step {
	return Step{kind: C.STEP_MKDIR, path: path, number: int(mode)}
}

// Sync makes a file, or a directory's entries, outlast a crash of the machine.
func Sync(path string) Step { return Step{kind: C.STEP_SYNC, path: path} }

// Rename moves a file, replacing any other.
func Rename(from, to string) Step { return Step{kind: C.STEP_RENAME, path: from, data: to} }

// Remove removes a file, if there is one.
func Remove(path string) Step { return Step{kind: C.STEP_REMOVE, path: path} }

// Tidy is a Remove that is tried even after a failure, and cannot fail.
func Tidy(path string) Step { return Step{kind: C.STEP_TIDY, path: path} }

// MkdirAll returns the steps that make what is missing of a directory's path.
func MkdirAll(path string, mode fs.FileMode) []Step {
	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return nil
	}
	return append(MkdirAll(filepath.Dir(path), mode), Mkdir(path, mode))
}

// Write takes the steps in a child, up to the first that fails. It may block for
// good, so call it from Within.
func Write(steps ...Step) error {
	if len(steps) == 0 {
		return nil
	}
	var list []C.struct_step
	for _, s := range slices.Concat(closeAll(), steps) {
		path, data := C.CString(s.path), C.CString(s.data)
		defer C.free(unsafe.Pointer(path))
		defer C.free(unsafe.Pointer(data))
		list = append(list, C.struct_step{kind: s.kind, number: C.int(s.number), path: path, data: data, size: C.size_t(len(s.data))})
	}
	if errno := C.gpurun_run_steps(&list[0], C.size_t(len(list))); errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}

// closeAll keeps a stuck child from holding a claim, or a pipe that someone reads.
func closeAll() (steps []Step) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		steps = append(steps, Step{kind: C.STEP_CLOSE, number: fd})
	}
	return steps
}
