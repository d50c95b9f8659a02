package proc

import (
	"iter"
	"math"
	"slices"
	"sync"
)

// maxDepth ends a cycle of parents, which PID reuse could make.
const maxDepth = 1 << 16

// Descendants lists the live processes below roots, parents first. It does not
// look at or below a process that skip, if not nil, accepts.
func Descendants(roots []Stat, skip func(Stat) bool) []Stat {
	childrenOf := childFinder()
	seen := make(map[int]bool, len(roots))
	for _, root := range roots {
		seen[root.PID] = true
	}
	unwanted := func(s Stat) bool {
		if s.Dead() || seen[s.PID] {
			return true
		}
		return skip != nil && skip(s)
	}
	all := slices.Clone(roots)
	for i := 0; i < len(all); i++ {
		parent := all[i]
		children := slices.DeleteFunc(childrenOf(parent), func(s Stat) bool {
			return !isParentOf(parent, s) || unwanted(s)
		})
		if len(children) == 0 {
			continue
		}
		// Had the parent's PID been reused meanwhile, these would be a stranger's.
		if _, same := parent.Stat(); !same {
			continue
		}
		for _, child := range children {
			seen[child.PID] = true
		}
		all = append(all, children...)
	}
	return all[len(roots):]
}

// Children lists the live children of parent.
func Children(parent Stat) []Stat { return slices.DeleteFunc(childFinder()(parent), Stat.Dead) }

// isParentOf also compares ages, since either PID may have been reused.
func isParentOf(parent, child Stat) bool {
	return child.Parent == parent.PID && child.Start >= parent.Start
}

// childFinder returns the cheapest way that this kernel has to list the
// children of any process.
func childFinder() func(parent Stat) []Stat {
	if HasChildrenFiles() {
		return childrenFromFiles
	}
	byParent := sync.OnceValue(allByParent)
	return func(parent Stat) []Stat { return byParent()[parent.PID] }
}

func childrenFromFiles(parent Stat) []Stat {
	threads := []int{parent.PID}
	if parent.Threads != 1 {
		threads = threadsOf(parent.PID)
	}
	pids, _ := listedChildren(parent.PID, threads)
	return Stats(pids)
}

func allByParent() map[int][]Stat {
	children := map[int][]Stat{}
	for _, s := range Stats(All()) {
		children[s.Parent] = append(children[s.Parent], s)
	}
	return children
}

// Lineage yields pid and then its ancestors, nearest first.
func Lineage(pid int) iter.Seq[Stat] {
	return func(yield func(Stat) bool) {
		childStart := uint64(math.MaxUint64)
		for range maxDepth {
			s, err := ReadStat(pid)
			// One that is younger than its child has only inherited the PID.
			if err != nil || s.Start > childStart {
				return
			}
			if !yield(s) {
				return
			}
			pid, childStart = s.Parent, s.Start
		}
	}
}
