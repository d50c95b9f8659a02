package supervisor

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	// janitorTime lets a clean-up helper act once the others are dead.
	janitorTime = 250 * time.Millisecond
	// maxLeftovers bounds the record of a job that forks without end.
	maxLeftovers = 100_000
	maxReaped    = 256
	// maxNames keeps an event within one write to the socket.
	maxNames = 200
)

// sweep is the bookkeeping for ending leftovers.
type sweep struct {
	asked     map[int]bool // children that have had their SIGTERM
	killed    map[int]bool // children that have had SIGKILL
	noted     map[proc.ID]bool
	janitors  []proc.ID
	announced bool
	began     time.Time // of the killing
	bornAt    time.Time // of the youngest child that a round has found
	walkAt    time.Time
}

// forget is for a child that has been reaped.
func (t *tree) forget(pid int) {
	delete(t.sweep.asked, pid)
	delete(t.sweep.killed, pid)
	// In a takeover they need not all be the job's, and one that ends long before
	// the job says nothing about its memory.
	if t.owns == nil && (t.gone && !t.WaitChildren || !t.killAt.IsZero()) {
		t.out.Reaped = append(t.out.Reaped[max(0, len(t.out.Reaped)-maxReaped):], pid)
	}
}

// children yields the children that are the job's and are not kept. They are
// unreaped, so their PIDs are safe to signal.
func (t *tree) children() iter.Seq[int] {
	return func(yield func(int) bool) {
		t.out.Kept = nil
		list := proc.OwnChildren
		if t.flooded {
			list = proc.LiveChildren
		}
		for pid := range list() {
			if !t.exempt(pid) && !yield(pid) {
				return
			}
		}
	}
}

func (t *tree) exempt(pid int) bool {
	if t.owns == nil && len(t.Keep) == 0 || pid == t.top && !t.gone {
		return false
	}
	s, err := proc.ReadStat(pid)
	s.PID = pid
	if t.owns != nil && !t.owns(s) {
		return true
	}
	if err != nil || !t.kept(s) {
		return false
	}
	if !slices.ContainsFunc(t.out.Kept, func(p Process) bool { return p.ID == s.ID }) {
		t.out.Kept = append(t.out.Kept, describe(s))
	}
	return true
}

func (t terms) kept(s proc.Stat) bool {
	if len(t.Keep) == 0 || s.Dead() {
		return false
	}
	args := proc.Cmdline(s.PID)
	if !slices.Contains(t.Keep, s.Name) && (len(args) == 0 || !slices.Contains(t.Keep, filepath.Base(args[0]))) {
		return false
	}
	// Daemons such as ssh-agent hide their descriptors. They are kept on the
	// user's word; the caller can still check what they hold by other means.
	return t.UnlessOpen == "" || !slices.ContainsFunc(append(proc.Descendants([]proc.Stat{s}, nil), s), func(p proc.Stat) bool {
		return slices.ContainsFunc(proc.OpenFiles(p), func(file string) bool { return strings.Contains(file, t.UnlessOpen) })
	})
}

// everyone lists the job's live processes, less those that are kept.
func (t *tree) everyone() []proc.Stat {
	roots := slices.DeleteFunc(proc.Stats(slices.Compact(slices.Sorted(t.children()))), proc.Stat.Dead)
	return append(roots, proc.Descendants(roots, t.kept)...)
}

// withKept is everyone, and those that are kept.
func (t *tree) withKept() []proc.Stat {
	roots := slices.DeleteFunc(proc.Stats(slices.Compact(slices.Sorted(proc.OwnChildren()))), func(s proc.Stat) bool {
		return s.Dead() || t.owns != nil && !t.owns(s)
	})
	return append(roots, proc.Descendants(roots, nil)...)
}

func (t *tree) note(stats ...proc.Stat) {
	if t.sweep.noted == nil {
		t.sweep.noted = map[proc.ID]bool{}
	}
	for _, s := range stats {
		if s.PID != t.top && !t.sweep.noted[s.ID] && len(t.out.Leftovers) < maxLeftovers {
			t.sweep.noted[s.ID] = true
			t.out.Leftovers = append(t.out.Leftovers, describe(s))
		}
	}
}

func (t *tree) announce() {
	if t.sweep.announced || len(t.out.Leftovers) == 0 {
		return
	}
	t.sweep.announced = true
	e := Event{Kind: EndingLeftover, Count: len(t.out.Leftovers)}
	for _, p := range t.out.Leftovers[:min(e.Count, maxNames)] {
		e.Names = append(e.Names, p.Name)
	}
	t.tell(news{Event: &e})
}

// askOrphans gives SIGTERM, once, to each process whose parent in the job has
// gone. The others are left to their parents.
func (t *tree) askOrphans() {
	if t.sweep.asked == nil {
		t.sweep.asked = map[int]bool{}
		t.note(t.everyone()...)
		t.announce()
	}
	for pid := range t.children() {
		if !t.sweep.asked[pid] {
			t.sweep.asked[pid] = true
			t.note(proc.Stats([]int{pid})...)
			_ = unix.Kill(pid, unix.SIGTERM)
			_ = unix.Kill(pid, unix.SIGCONT)
		}
	}
}

// kill is one round of SIGKILL. Killing children makes children of theirs, so
// the rounds alone end any tree, and catch up with a process that keeps forking.
func (t *tree) kill(now time.Time) (next time.Time, done bool) {
	s := &t.sweep
	if s.began.IsZero() {
		t.beginKilling()
	}
	spared := map[int]bool{}
	if now.Sub(s.began) < janitorTime {
		for _, j := range proc.Living(s.janitors) {
			spared[j.PID] = true
		}
	}
	var fresh []int
	for pid := range t.children() {
		if !s.killed[pid] && !spared[pid] {
			s.killed[pid] = true
			fresh = append(fresh, pid)
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	// Names are read afterwards: a zombie still has one.
	stats := proc.Stats(fresh)
	t.note(stats...)
	s.noteBirths(stats, len(stats) < len(fresh))

	// A parent that is slow to die, or cannot, shields its children from the rounds.
	if walkBegan := time.Now(); len(fresh) == 0 && walkBegan.After(s.walkAt) {
		for _, p := range t.everyone() {
			if t.note(p); !spared[p.PID] {
				_ = p.Signal(unix.SIGKILL)
			}
		}
		t.announce()
		s.walkAt = time.Now().Add(max(orphanPoll, 4*time.Since(walkBegan)))
	}
	if now.After(t.quitsAt) {
		done = t.giveUp()
		// A process that keeps changing its PID may be alive in no listing.
		t.out.Outrun = done && (t.flooded || now.Sub(s.bornAt) < leastKillTimeout/2)
		return next, done
	}
	if len(fresh) > 0 {
		return now, false
	}
	return time.Now().Add(min(orphanPoll, now.Sub(s.began)/4+time.Millisecond)), false
}

// noteBirths tells forking from adoption. A child that /proc hides may be newborn.
func (s *sweep) noteBirths(children []proc.Stat, hidden bool) {
	if hidden {
		s.bornAt = time.Now()
	}
	for _, p := range children {
		if at := time.Now().Add(-p.Age()); at.After(s.bornAt) {
			s.bornAt = at
		}
	}
}

func (t *tree) leftNothing() bool { return len(t.out.Survivors) == 0 && !t.out.Outrun }

// keepsInGroup reports whether a kill of the job's group would hit what is kept.
func (t *tree) keepsInGroup() bool {
	var kept []proc.Stat
	for _, p := range t.out.Kept {
		if s, ok := p.ID.Stat(); ok {
			kept = append(kept, s)
		}
	}
	return slices.ContainsFunc(append(kept, proc.Descendants(kept, nil)...), func(p proc.Stat) bool { return p.Group == t.top })
}

func (t *tree) beginKilling() {
	s := &t.sweep
	if t.Grace > 0 {
		all := t.everyone()
		t.note(all...)
		for _, p := range all {
			if p.PID != t.top && isJanitor(p) {
				s.janitors = append(s.janitors, p.ID)
			}
		}
	}
	s.killed, s.began = map[int]bool{}, time.Now()
	s.walkAt = s.began.Add(4 * orphanPoll)
	t.quitsAt = earliest(t.quitsAt, s.began.Add(max(t.KillTimeout, leastKillTimeout)))
}

// isJanitor spots helpers such as Python's resource tracker, which ignore
// SIGTERM and remove shared memory once a pipe from their clients closes.
func isJanitor(p proc.Stat) bool {
	if p.Ignored>>(unix.SIGTERM-1)&1 == 0 {
		return false
	}
	return strings.Contains(proc.WaitChannel(p.PID), "pipe") ||
		slices.ContainsFunc(proc.Cmdline(p.PID), func(arg string) bool { return strings.Contains(arg, "resource_tracker") })
}

// giveUp names the survivors. It reports false if all have died meanwhile, and
// only wait to be reaped.
func (t *tree) giveUp() bool {
	all := t.everyone()
	for pid := range t.children() {
		// hidepid conceals a child that has changed its user.
		if _, err := proc.ReadStat(pid); err != nil {
			all = append(all, proc.Stat{ID: proc.ID{PID: pid}, Name: "?", State: '?'})
		}
	}
	for _, p := range all {
		t.out.Survivors = append(t.out.Survivors, describe(p))
	}
	if len(all) > 0 || time.Since(t.quitsAt) < leastKillTimeout {
		return len(all) > 0
	}
	// A zombie that a debugger holds cannot be reaped, but runs no more.
	return true
}

func self() proc.Stat {
	s, _ := proc.ReadStat(os.Getpid())
	return s
}
