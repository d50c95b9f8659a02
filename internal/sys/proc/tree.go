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

const newestPIDs = 1024

// childrenFile needs CONFIG_PROC_CHILDREN. Linking with another name gives the
// behaviour of a kernel without it.
var childrenFile = "children"

// HasChildrenFiles reports whether the kernel lists each thread's children.
var HasChildrenFiles = sync.OnceValue(func() bool {
	_, err := procfs.Read(os.Getpid(), "task/"+strconv.Itoa(os.Getpid())+"/"+childrenFile, nil)
	return err == nil
})

// HasPidfd reports whether signals can go through a process descriptor.
func HasPidfd() bool {
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	return err == nil && unix.Close(fd) == nil
}

// listedChildren reports false if the caller had no descriptor or memory to spare.
func listedChildren(pid int, threads []int) (pids []int, complete bool) {
	complete = len(threads) > 0
	for _, tid := range threads {
		list, err := procfs.Read(pid, "task/"+strconv.Itoa(tid)+"/"+childrenFile, nil)
		complete = complete && (err == nil || errors.Is(err, unix.ENOENT))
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
	child, _ := askChild(pid)
	return child
}

func askChild(pid int) (child, ended bool) {
	var info unix.Siginfo
	child = pid > 0 && unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
	return child, info.Signo != 0
}

// OwnChildren yields the caller's children, each right after IsChild vouched
// for it. It may yield one twice.
func OwnChildren() iter.Seq[int] {
	return func(yield func(int) bool) {
		tryChildren(func(pid int) bool { return IsChild(pid) && !yield(pid) })
	}
}

// LiveChildren is OwnChildren for a caller with a great many zombies, which it
// leaves out. It starts with the newest PIDs, because a child that keeps changing
// its PID is among those, and would be gone before a listing ended.
func LiveChildren() iter.Seq[int] {
	return func(yield func(int) bool) {
		stop := func(pid int) bool {
			child, ended := askChild(pid)
			return child && !ended && !yield(pid)
		}
		last := lastPID()
		for pid := last; pid > last-newestPIDs; pid-- {
			if stop(pid) {
				return
			}
		}
		tryChildren(stop)
	}
}

// tryChildren offers stop every PID that may be a child, until it returns true.
func tryChildren(stop func(pid int) bool) {
	pids, complete := childCandidates()
	// The newest first: one that keeps changing its PID is soon stale.
	slices.Reverse(pids)
	if slices.ContainsFunc(pids, stop) {
		return
	}
	first, last := 1, 0
	switch {
	// A /proc that cannot be read must not pass for having no children. The
	// kernel can still be asked about every number.
	case !complete && Usable():
		last = MaxPID
	case !complete:
		last = max(lastPID()+64, 32768)
	// A child that keeps changing its PID outruns a listing of /proc, but it
	// is always among the newest.
	case !HasChildrenFiles():
		first = lastPID() - 64
		last = first + 128
	}
	for pid := first; pid <= last && !stop(pid); {
		pid++
	}
}

func childCandidates() (pids []int, complete bool) {
	if HasChildrenFiles() {
		return listedChildren(os.Getpid(), procfs.Numbers(procfs.Path(os.Getpid(), "task")))
	}
	pids = All()
	return pids, len(pids) > 0
}

// lastPID reads the PID given out last from /proc/loadavg:
//
//	0.20 0.18 0.12 1/80 11206
func lastPID() int {
	line, _ := procfs.ReadFile("/proc/loadavg", nil)
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(line[bytes.LastIndexByte(line, ' ')+1:])))
	return pid
}

// Descendants lists the live processes below roots, parents first. It does not
// look at or below a process that skip, if not nil, accepts.
func Descendants(roots []Stat, skip func(Stat) bool) []Stat {
	childrenOf := childFinder()
	seen := make(map[int]bool, len(roots))
	for _, root := range roots {
		seen[root.PID] = true
	}
	all := slices.Clone(roots)
	for i := 0; i < len(all); i++ {
		parent := all[i]
		children := slices.DeleteFunc(childrenOf(parent), func(s Stat) bool {
			return s.Parent != parent.PID || s.Start < parent.Start || s.Dead() || seen[s.PID] || skip != nil && skip(s)
		})
		if len(children) == 0 {
			continue
		}
		// Had the parent's PID been reused meanwhile, these would be a stranger's.
		if _, same := parent.Stat(); same {
			for _, child := range children {
				seen[child.PID] = true
			}
			all = append(all, children...)
		}
	}
	return all[len(roots):]
}

func childFinder() func(Stat) []Stat {
	if HasChildrenFiles() {
		return func(parent Stat) []Stat {
			threads := []int{parent.PID}
			if parent.Threads != 1 {
				threads = procfs.Numbers(procfs.Path(parent.PID, "task"))
			}
			pids, _ := listedChildren(parent.PID, threads)
			return Stats(pids)
		}
	}
	byParent := sync.OnceValue(func() map[int][]Stat {
		children := map[int][]Stat{}
		for _, s := range Stats(All()) {
			children[s.Parent] = append(children[s.Parent], s)
		}
		return children
	})
	return func(parent Stat) []Stat { return byParent()[parent.PID] }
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

// Lineage yields pid and then its ancestors, nearest first.
func Lineage(pid int) iter.Seq[Stat] {
	return func(yield func(Stat) bool) {
		youngest := ^uint64(0)
		// The bound ends a cycle that PID reuse could make.
		for range 1 << 16 {
			s, err := ReadStat(pid)
			if err != nil || s.Start > youngest || !yield(s) {
				return
			}
			pid, youngest = s.Parent, s.Start
		}
	}
}
