package supervisor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/spawn"
)

// A tripwire is a pipe that the caller and the keeper both hold. Should both die,
// its closing has the kernel kill the job's group. The job arms it, in package spawn.
type tripwire [2]int

// disarm keeps it from killing a kept daemon in the job's group.
func (t tripwire) disarm() {
	for _, fd := range t {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	}
}

func (t tripwire) close() {
	for _, fd := range t {
		_ = unix.Close(fd)
	}
}

func (c Command) terms() terms {
	return terms{
		Grace: c.Grace, KillTimeout: c.KillTimeout, TimeLimit: c.TimeLimit, WaitChildren: c.WaitChildren,
		Keep: c.Keep, UnlessOpen: c.UnlessOpen, Device: cmp.Or(c.Device, c.UnlessOpen), Deputy: c.Deputy, WarmUp: c.WarmUp,
	}
}

func (c Command) containsNUL() bool {
	words := slices.Concat(c.Args, c.Env, []string{c.Path})
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "\x00") })
}

// openDir returns nil for no directory. Opening it here puts the blame for a bad
// one on the directory, and not on the program.
func (c Command) openDir() (*os.File, error) {
	if c.Dir == "" {
		return nil, nil
	}
	// The dot demands the right to enter it.
	fd, err := unix.Open(c.Dir+"/.", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "chdir", Path: c.Dir, Err: err}
	}
	return os.NewFile(uintptr(fd), c.Dir), nil
}

// sendLaunch is the caller's side of sortFiles.
func (j *Job) sendLaunch(c Command, dir *os.File, foreground bool) error {
	self, _ := proc.ReadStat(os.Getpid())
	l := escape.launch(launch{
		Terms: c.terms(), Path: c.Path, Args: c.Args, Env: c.Env,
		Streams: [3]bool{c.Stdin != nil, c.Stdout != nil, c.Stderr != nil}, HasDir: dir != nil,
		State: spawn.Inherited(), Foreground: foreground, Caller: self.ID, CallerGroup: unix.Getpgrp(),
	})
	files := []int{j.tripwire[0], j.tripwire[1]}
	for _, f := range []*os.File{c.Stdin, c.Stdout, c.Stderr, dir, c.Hold} {
		if f != nil {
			files = append(files, int(f.Fd()))
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.conn.Send(order{Launch: &l}, files...)
}

// launchFiles are the descriptors of a launch. One that was not sent is 0, which
// no received descriptor can be: the Go runtime keeps the first three open.
type launchFiles struct {
	tripwire tripwire
	streams  [3]int
	dir      int
}

func (l launch) sortFiles(received []int) (files launchFiles, err error) {
	places := []*int{&files.tripwire[0], &files.tripwire[1]}
	for i, sent := range l.Streams {
		if sent {
			places = append(places, &files.streams[i])
		}
	}
	if l.HasDir {
		places = append(places, &files.dir)
	}
	// The kernel drops those for which the receiver has no room.
	if len(received) < len(places) {
		return files, unix.EMFILE
	}
	for i, place := range places {
		*place = received[i]
	}
	return files, nil
}

// closeJobs closes those that were only for the job, so that a pipe among them
// ends with it.
func (f launchFiles) closeJobs() {
	for _, fd := range append(f.streams[:], f.dir) {
		if fd != 0 {
			_ = unix.Close(fd)
		}
	}
}

func isSubreaper() bool {
	var on int32
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&on)), 0)
	return on != 0
}

func setSubreaper(on bool) error {
	var value uintptr
	if on {
		value = 1
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, value, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	return nil
}
