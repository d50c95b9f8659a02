package proc

import (
	"bytes"
	"errors"
	"iter"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// A child that keeps forking and exiting has a new PID before any listing ends,
// but it is always near the PID given out last. These say how near to look.
const (
	newestPIDs = 1024
	nearbyPIDs = 64
)

// defaultPIDMax is the kernel's default for kernel.pid_max.
const defaultPIDMax = 32768

// childrenFile needs CONFIG_PROC_CHILDREN. Linking with another name gives the
// behaviour of a kernel without it.
var childrenFile = "children"

// HasChildrenFiles reports whether the kernel lists each thread's children.
var HasChildrenFiles = sync.OnceValue(func() bool {
	_, err := readChildren(os.Getpid(), os.Getpid())
	return err == nil
})

func readChildren(pid, thread int) ([]byte, error) {
	return procfs.Read(pid, "task/"+strconv.Itoa(thread)+"/"+childrenFile, nil)
}

func threadsOf(pid int) []int { return procfs.Numbers(procfs.Path(pid, "task")) }

// listedChildren reads /proc/PID/task/TID/children for some threads. The list is
// incomplete if the caller had no descriptor or memory to spare.
func listedChildren(pid int, threads []int) (pids []int, complete bool) {
	complete = len(threads) > 0
	for _, thread := range threads {
		list, err := readChildren(pid, thread)
		threadEnded := errors.Is(err, unix.ENOENT)
		if err != nil && !threadEnded {
			complete = false
		}
		for word := range bytes.FieldsSeq(list) {
			if child, err := strconv.Atoi(string(word)); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids, complete
}

// IsChild asks the kernel whether pid is an unreaped child of the caller.
// Until the caller reaps it, that PID cannot be reused.
func IsChild(pid int) bool {
	isChild, _ := childState(pid)
	return isChild
}

func isLiveChild(pid int) bool {
	isChild, exited := childState(pid)
	return isChild && !exited
}

func childState(pid int) (isChild, exited bool) {
	if pid <= 0 {
		return false, false
	}
	// WNOWAIT leaves a zombie unreaped. For a child that runs, info stays zero.
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return err == nil, info.Signo != 0
}

// OwnChildren yields the caller's children, each right after IsChild vouched
// for it. It may yield one twice.
func OwnChildren() iter.Seq[int] { return only(IsChild, possibleChildren) }

// LiveChildren is OwnChildren for a caller with a great many zombies, which it
// leaves out. It tries the newest PIDs before it lists anything.
func LiveChildren() iter.Seq[int] { return only(isLiveChild, newest, possibleChildren) }

// only yields the PIDs of each source in turn that pass a test.
func only(passes func(pid int) bool, sources ...iter.Seq[int]) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, source := range sources {
			for pid := range source {
				if !passes(pid) {
					continue
				}
				if !yield(pid) {
					return
				}
			}
		}
	}
}

// newest yields the PIDs that were given out last, backwards.
func newest(yield func(int) bool) {
	last := lastPID()
	for pid := last; pid > last-newestPIDs; pid-- {
		if !yield(pid) {
			return
		}
	}
}

// possibleChildren yields every PID that may be a child of the caller.
func possibleChildren(yield func(int) bool) {
	listed, complete := listPossibleChildren()
	// The newest first: one that keeps changing its PID is soon stale.
	for _, pid := range slices.Backward(listed) {
		if !yield(pid) {
			return
		}
	}
	first, last := unlistedRange(complete)
	for pid := first; pid <= last; pid++ {
		if !yield(pid) {
			return
		}
	}
}

func listPossibleChildren() (pids []int, complete bool) {
	if HasChildrenFiles() {
		return listedChildren(os.Getpid(), threadsOf(os.Getpid()))
	}
	pids = All()
	return pids, len(pids) > 0
}

// unlistedRange returns the PIDs among which a listing may have missed a child.
func unlistedRange(complete bool) (first, last int) {
	switch {
	// A /proc that cannot be read must not pass for having no children. The
	// kernel can still be asked about every number.
	case !complete && Usable():
		return 1, MaxPID
	// Here no listing ever works, and asking about all each time is too slow.
	case !complete:
		return 1, max(lastPID()+nearbyPIDs, defaultPIDMax)
	// A listing of all of /proc is slow enough to be outrun.
	case !HasChildrenFiles():
		middle := lastPID()
		return middle - nearbyPIDs, middle + nearbyPIDs
	}
	return 1, 0 // none
}

// lastPID reads the PID given out last from /proc/loadavg:
//
//	0.20 0.18 0.12 1/80 11206
func lastPID() int {
	line, _ := procfs.ReadFile("/proc/loadavg", nil)
	lastWord := line[bytes.LastIndexByte(line, ' ')+1:]
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(lastWord)))
	return pid
}
