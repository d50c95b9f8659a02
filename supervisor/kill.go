package supervisor

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	// janitorTime lets a clean-up helper act once the others are dead.
	janitorTime = 250 * time.Millisecond
	// leastKillTimeout keeps a timeout of zero from abandoning the dying.
	leastKillTimeout = time.Second
	// maxLooks keeps the search for GPU holders and shared files from slowing the kill of a huge job.
	maxLooks = 64
)

// killing is the time after the grace.
type killing struct {
	began     time.Time
	giveUpAt  time.Time
	killed    map[int]bool // children that have had SIGKILL
	janitors  []proc.ID
	lastBirth time.Time // of the youngest child that a round has found
	nextWalk  time.Time
	looksLeft int
	// amongServices means that some children served a container when it began.
	amongServices bool
}

// kill is one round of SIGKILL. Killing children makes children of theirs, so
// the rounds alone end any tree, and catch up with a process that keeps forking.
func (t *tree) kill(now time.Time) (next time.Time, done bool) {
	k := &t.killing
	if k.began.IsZero() {
		t.beginKilling()
	}
	spared := k.sparedJanitors(now)
	foundNew := t.killChildren(spared)
	if !foundNew && time.Now().After(k.nextWalk) {
		t.killDescendants(spared)
	}
	switch {
	case now.After(k.giveUpAt):
		return time.Time{}, t.giveUp(now)
	case foundNew:
		return now, false
	default:
		pause := min(pollInterval, now.Sub(k.began)/4+time.Millisecond)
		return time.Now().Add(pause), false
	}
}

func (t *tree) beginKilling() {
	k := &t.killing
	// With no grace, the SIGKILL does not wait for a walk of the tree.
	if t.grace.length == 0 {
		k.looksLeft = maxLooks
	} else {
		for _, holder := range proc.Living(t.grace.holders) {
			t.outcome.KilledHolders = append(t.outcome.KilledHolders, describe(holder))
		}
		for _, p := range t.everyone() {
			t.noteLeftover(p)
			if p.PID != t.top && isJanitor(p) {
				k.janitors = append(k.janitors, p.ID)
			}
		}
	}
	k.killed, k.amongServices = map[int]bool{}, t.hasServices()
	k.began = time.Now()
	k.nextWalk = k.began.Add(4 * pollInterval)
	k.giveUpAt = earliest(k.giveUpAt, k.began.Add(max(t.terms.KillTimeout, leastKillTimeout)))
}

// isJanitor spots helpers such as Python's resource tracker, which ignore
// SIGTERM and remove shared memory once a pipe from their clients closes.
func isJanitor(p proc.Stat) bool {
	if !proc.SignalSet(p.Ignored).Has(unix.SIGTERM) {
		return false
	}
	if strings.Contains(proc.WaitChannel(p.PID), "pipe") {
		return true
	}
	return slices.ContainsFunc(proc.Cmdline(p.PID), func(arg string) bool { return strings.Contains(arg, "resource_tracker") })
}

func (k *killing) sparedJanitors(now time.Time) map[int]bool {
	spared := map[int]bool{}
	if now.Sub(k.began) < janitorTime {
		for _, janitor := range proc.Living(k.janitors) {
			spared[janitor.PID] = true
		}
	}
	return spared
}

func (t *tree) killChildren(spared map[int]bool) (foundNew bool) {
	k := &t.killing
	var found []int
	for pid := range t.children() {
		if k.killed[pid] || spared[pid] || t.serviceOf(pid).EndsByItself() {
			continue
		}
		t.takeLastLook(pid)
		_ = unix.Kill(pid, unix.SIGKILL)
		k.killed[pid] = true
		found = append(found, pid)
	}
	// Names are read afterwards: a zombie still has one.
	shown := proc.Stats(found)
	for _, p := range shown {
		t.noteLeftover(p)
		k.noteBirth(time.Now().Add(-p.Age()))
	}
	// A child that /proc hides may be newborn.
	if len(shown) < len(found) {
		k.noteBirth(time.Now())
	}
	return len(found) > 0
}

// takeLastLook comes just before a child's SIGKILL, after which its files are gone.
func (t *tree) takeLastLook(child int) {
	if t.killing.looksLeft == 0 {
		return
	}
	t.killing.looksLeft--
	p, err := proc.ReadStat(child)
	if err != nil {
		return
	}
	files, _ := proc.Descriptors(p)
	t.shared.note(p, files)
	if includeDevice(files, t.terms.Device) {
		t.outcome.KilledHolders = append(t.outcome.KilledHolders, describe(p))
		t.leftovers.noteHolder(p.ID)
	}
}

// noteBirth serves to tell forking from adoption.
func (k *killing) noteBirth(at time.Time) {
	if at.After(k.lastBirth) {
		k.lastBirth = at
	}
}

// killDescendants gets past a parent that is slow to die, or cannot, and so
// shields its children from the rounds.
func (t *tree) killDescendants(spared map[int]bool) {
	began := time.Now()
	for _, p := range t.everyone() {
		t.noteLeftover(p)
		if !spared[p.PID] && !endsByItself(p) {
			_ = p.Signal(unix.SIGKILL)
		}
	}
	t.announceLeftovers()
	t.killing.nextWalk = time.Now().Add(max(pollInterval, 4*time.Since(began)))
}

// giveUp names the survivors. It reports false if all have died meanwhile, and
// only wait to be reaped.
func (t *tree) giveUp(now time.Time) bool {
	survivors := slices.DeleteFunc(t.everyoneEvenHidden(), endsByItself)
	// A zombie that a debugger holds cannot be reaped, so that wait ends too.
	if len(survivors) == 0 && time.Since(t.killing.giveUpAt) < leastKillTimeout {
		return false
	}
	for _, p := range survivors {
		t.outcome.Survivors = append(t.outcome.Survivors, describe(p))
	}
	// A process that keeps changing its PID may be alive in no listing.
	stillForking := now.Sub(t.killing.lastBirth) < leastKillTimeout/2
	t.outcome.Outrun = t.flooded || stillForking
	return true
}
