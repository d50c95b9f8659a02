package supervisor

import (
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

// hiddenState is the state of a child that /proc does not show.
const hiddenState = '?'

// children yields our children that are the job's and are not kept, and lists
// the kept ones anew. They are unreaped, so their PIDs are safe to signal.
func (t *tree) children() iter.Seq[int] {
	if t.flooded {
		return t.unspared(proc.LiveChildren())
	}
	return t.unspared(proc.OwnChildren())
}

func (t *tree) unspared(children iter.Seq[int]) iter.Seq[int] {
	return func(yield func(int) bool) {
		t.outcome.Kept, t.sharesServices = nil, false
		for pid := range children {
			if t.spares(pid) {
				continue
			}
			if !yield(pid) {
				return
			}
		}
	}
}

// maySpareSome reports whether a child can be a stranger, or kept.
func (t *tree) maySpareSome() bool { return t.isTakeOver() || len(t.terms.Keep) > 0 }

func (t *tree) spares(child int) bool {
	isTop := child == t.top && !t.topGone
	if isTop {
		return false
	}
	if t.serviceOf(child) == service.Shared {
		t.sharesServices = true
		return true
	}
	if !t.maySpareSome() {
		return false
	}
	p, err := proc.ReadStat(child)
	p.PID = child
	if t.isStranger(p) {
		return true
	}
	if err != nil || !t.terms.keeps(p) {
		return false
	}
	listed := slices.ContainsFunc(t.outcome.Kept, func(kept Process) bool { return kept.ID == p.ID })
	if !listed {
		t.outcome.Kept = append(t.outcome.Kept, describe(p))
	}
	return true
}

func (t *tree) isStranger(child proc.Stat) bool { return t.isTakeOver() && !t.owns(child) }

// keeps reports whether p is a daemon to spare.
func (t terms) keeps(p proc.Stat) bool {
	if len(t.Keep) == 0 || p.Dead() || !t.namesDaemon(p) {
		return false
	}
	if t.UnlessOpen == "" {
		return true
	}
	// Daemons such as ssh-agent hide their descriptors. They are kept on the
	// user's word; the caller can still check what they hold by other means.
	forbidden := func(file string) bool { return strings.Contains(file, t.UnlessOpen) }
	for _, relative := range withDescendants([]proc.Stat{p}) {
		if slices.ContainsFunc(proc.OpenFiles(relative), forbidden) {
			return false
		}
	}
	return true
}

func (t terms) namesDaemon(p proc.Stat) bool {
	return slices.Contains(t.Keep, p.Name) || slices.Contains(t.Keep, filepath.Base(firstArgument(p.PID)))
}

// everyone lists the job's live processes, parents first, less those that are kept.
func (t *tree) everyone() []proc.Stat {
	roots := liveStats(t.children())
	return append(roots, proc.Descendants(roots, t.terms.leavesAlone)...)
}

// everyoneEvenHidden also lists the children that /proc does not show. hidepid
// conceals one that has changed its user, and a foreign /proc conceals all.
func (t *tree) everyoneEvenHidden() []proc.Stat {
	var shown, hidden []proc.Stat
	for _, pid := range distinct(t.children()) {
		p, err := proc.ReadStat(pid)
		if err != nil {
			hidden = append(hidden, proc.Stat{ID: proc.ID{PID: pid}, Name: "?", State: hiddenState})
		} else if !p.Dead() {
			shown = append(shown, p)
		}
	}
	return slices.Concat(hidden, shown, proc.Descendants(shown, t.terms.leavesAlone))
}

// everyoneAndKept is everyone, and those that are kept.
func (t *tree) everyoneAndKept() []proc.Stat {
	return withDescendants(slices.DeleteFunc(liveStats(proc.OwnChildren()), t.isStranger))
}

// keepsInGroup reports whether a kill of the job's group would hit what is kept.
func (t *tree) keepsInGroup() bool {
	var kept []proc.Stat
	for _, daemon := range t.outcome.Kept {
		if p, ok := daemon.ID.Stat(); ok {
			kept = append(kept, p)
		}
	}
	return slices.ContainsFunc(withDescendants(kept), t.inGroup)
}

func (t *tree) inGroup(p proc.Stat) bool { return p.Group == t.top }

func distinct(pids iter.Seq[int]) []int { return slices.Compact(slices.Sorted(pids)) }

func liveStats(pids iter.Seq[int]) []proc.Stat {
	return slices.DeleteFunc(proc.Stats(distinct(pids)), proc.Stat.Dead)
}

func withDescendants(roots []proc.Stat) []proc.Stat {
	return append(roots, proc.Descendants(roots, nil)...)
}
