package supervisor

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// `serve & evaluate` and `prepare; train &` both leave a process behind, and the kernel
// keeps no record of which command came last. So the top process is looked at while it
// runs. All times here are since the boot, as a process's start is.

// brief is how long a script may go on after an &, as with `echo "started $(date)"`.
const brief = 100 * time.Millisecond

// wrappers only wait for the script that they run.
var wrappers = []string{"timeout", "time", "flock", "make", "uv", "pixi", "conda", "mamba", "micromamba"}

// An occupation is what one look finds a script doing.
type occupation int

const (
	between occupation = iota // the shell itself is running, or only waiting for a core
	waiting                   // for a command, or it has become one
	pausing                   // in sleep(1)
)

// A script is what the looks at the top process, or at one of its last commands, have shown.
type script struct {
	isProgram    bool          // it was last seen to be no shell, and no wrapper
	isShell      bool          // it, or what it wraps, was last seen to be a shell or setsid
	waitingSince time.Duration // zero after a pause
	waitedAt     time.Duration // the last look that found it waiting for more than a brief time
	pausedAt     time.Duration
	// These are the starts of the last two sleeps.
	lastPause, pauseBefore time.Duration
}

// look reads what the script is doing, and takes that in.
func (s *script) look(pid int) (doing occupation, command proc.Stat) {
	now := proc.Uptime()
	p, err := proc.ReadStat(pid)
	if err != nil {
		return between, p
	}
	if program := proc.Executable(pid); program != "" { // else it is exiting
		s.isProgram = !isShellName(program) && !slices.Contains(wrappers, filepath.Base(program))
	}
	p, found := unwrap(p)
	if !found {
		return between, p
	}
	handsOn := isShell(p) || p.Name == "setsid"
	if isExiting := proc.Executable(p.PID) == ""; !isExiting {
		s.isShell = handsOn
	}
	doing, command = readOccupation(p)
	s.saw(doing, birth(command), now)
	return doing, command
}

// saw takes in a look. began is the start of the command that it found.
func (s *script) saw(doing occupation, began, now time.Duration) {
	switch doing {
	case waiting:
		s.waitingSince = cmp.Or(s.waitingSince, now)
		if now-s.waitingSince >= brief {
			s.waitedAt = now
		}
	case pausing:
		s.waitingSince, s.pausedAt = 0, now
		if began != s.lastPause {
			s.pauseBefore, s.lastPause = s.lastPause, began
		}
	case between:
	}
}

// wentOnAfter reports whether the script waited for a command after it had started p.
func (s *script) wentOnAfter(p proc.Stat) bool { return birth(p)+brief <= s.waitedAt }

// startedLast picks, from the commands that a script has started, those with which it ended.
// Sleeping between them only staggers them, and a loop that does so sleeps once more.
func (s *script) startedLast(left []proc.Stat) []proc.Stat {
	last := slices.DeleteFunc(slices.Clone(left), s.wentOnAfter)
	if len(last) == 0 {
		return nil
	}
	oldest, youngest := birth(slices.MinFunc(last, byBirth)), birth(slices.MaxFunc(last, byBirth))
	endedInSleep := youngest+brief <= s.pausedAt
	staggered := oldest+brief <= youngest && s.pauseBefore < youngest
	if endedInSleep && !staggered {
		return nil
	}
	return last
}

func birth(p proc.Stat) time.Duration { return time.Duration(p.Start) * procfs.Tick }

func byBirth(a, b proc.Stat) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) }

// unwrap returns what a wrapper runs, if it runs anything, and any other process as it is.
func unwrap(p proc.Stat) (_ proc.Stat, found bool) {
	for slices.Contains(wrappers, p.Name) {
		children := proc.Children(p)
		if len(children) == 0 {
			return p, false
		}
		p = slices.MaxFunc(children, byBirth)
	}
	return p, true
}

// readOccupation follows shells down to the command that they started last.
func readOccupation(p proc.Stat) (doing occupation, command proc.Stat) {
	asleep := p.State == 'S'
	switch {
	case p.Name == "sleep":
		return pausing, p
	case !asleep && proc.Executable(p.PID) == "": // it is exiting
		return between, p
	case !asleep && p.Name == "setsid": // it has only to fork and exit
		return between, p
	case !isShell(p):
		return waiting, p
	case !asleep:
		return between, p
	}
	children := proc.Children(p)
	if len(children) == 0 {
		return waiting, p
	}
	return readOccupation(slices.MaxFunc(children, byBirth))
}

// cameOfAmpersand tells a command from a worker that a program left behind. A script's &
// ignores SIGQUIT, and only a program that sets a handler, as timeout(1) does, undoes that.
func cameOfAmpersand(p proc.Stat, jobsGroup int, topIsProgram bool) bool {
	// A fork that is still the shell may not have got so far. So this is read first.
	if isShell(p) {
		return true
	}
	// After `set -m` it gets a process group instead. And nothing marks the program that
	// takes the place of bash's subshell, as in `(cd run; python train.py) &`.
	session, _ := unix.Getsid(0)
	mayBeUnmarked := p.Group != jobsGroup || !topIsProgram
	if mayBeUnmarked && p.Session == session && !proc.ReadOrigin(p.PID).Forked {
		return true
	}
	signals := proc.ReadSignals(p.PID)
	return signals.Ignored.Has(unix.SIGQUIT) || signals.Caught.Has(unix.SIGQUIT)
}

// isProgramsFork spots a worker such as a data loader, where SIGQUIT tells nothing: all
// below an & ignore it.
func isProgramsFork(p proc.Stat) bool {
	return !isShell(p) && p.Name != "setsid" && proc.ReadOrigin(p.PID).Forked
}
