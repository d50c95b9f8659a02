package ledger

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

const (
	// Lingering is how long a mark and an ended job's record last. Users have timed 26 s
	// for memory to come back.
	Lingering = time.Minute
	// A dead claim from another PID namespace is kept this long, so that a command run
	// there can still find its leftovers.
	foreignAge = time.Hour
)

// deadClaim keeps a claim for as long as it is the proof against some process, and
// then as a record that the job has just gone.
func (s *scan) deadClaim(name string, e Entry, st unix.Stat_t) {
	if e.Version > Version || e.Scope.Boot != proc.Here().Boot {
		s.removeDead(name, e, st)
		return
	}
	e.Note = s.readNote(e, maxNote)
	mayProveElsewhere := !e.Local && len(e.Note.Processes) > 0 && age(st) < foreignAge
	if mayProveElsewhere {
		return
	}
	living := livingOf(e)
	e.Remains = lists.Filter(living, func(p proc.Stat) bool {
		user, known := proc.Owner(p.PID)
		return known && user == e.User
	})
	if e.Note.Container != "" {
		e.Contained = living
	}
	left := slices.Concat(e.Remains, e.Contained)
	isProof := len(left) > 0 && !othersMayWrite(st)
	// An unlocked copy of a live job's record says nothing of that job.
	isCopy := e.Keeper.Alive() || e.Launcher.Alive()
	switch {
	case isProof && isCopy: // it is neither used nor removed
	case isProof:
		e.Exiting = !slices.ContainsFunc(left, func(p proc.Stat) bool { return !proc.Exiting(p.ID) && p.Alive() })
		s.Abandoned = append(s.Abandoned, e)
	case !strings.HasPrefix(name, claimPrefix):
		s.removeDead(name, e, st)
	case removable(st) && s.err == nil:
		markEnded(s.dir, e.key)
		e.Gone = time.Now()
		fallthrough
	default:
		s.Ended = append(s.Ended, e)
	}
}

// livingOf leaves out what has become a shared service since it was recorded, as a fork of
// podman turns into its pause process.
func livingOf(e Entry) []proc.Stat {
	if !e.Local {
		return nil
	}
	return slices.DeleteFunc(proc.Living(e.Note.Processes), service.IsShared)
}

// removeDead leaves a later version's records to that version. After an error the
// record may have been misjudged.
func (s *scan) removeDead(name string, e Entry, st unix.Stat_t) {
	if e.Version <= Version && s.err == nil && removable(st) {
		removeRecord(s.dir, name, e.key)
	}
}

// removeRecord removes a record, and the files beside it.
func removeRecord(d dir, name, key string) {
	d.remove(name, notePrefix+key, wakePrefix+key, passedPrefix+key, firstPrefix+key)
}

// markEnded turns a claim into a record that reserves nothing, and whose time is when
// the job was found to have gone. A full disk may have no room for its name.
func markEnded(d dir, key string) {
	d.setModified(claimPrefix+key, time.Now())
	_ = d.rename(claimPrefix+key, endedPrefix+key)
	removeRecord(d, claimPrefix+key, key)
}

// appendRecent adds a record that counts by its age, and not by a lock.
func (s *scan) appendRecent(list []Entry, name string) []Entry {
	f, err := s.dir.openRegular(name)
	if err != nil {
		return list
	}
	defer f.close()
	if s.expire(name, f.Stat_t) || !s.affordsDead(f, "") {
		return list
	}
	e, valid := s.parse(name, f)
	if !valid || e.Queued() {
		return list
	}
	e.Gone = modified(f.Stat_t)
	return append(list, e)
}

// removeIfOrphan removes what a killed launcher left beside its record, and the file of
// a poll group that has no waiter left. A new one may be about to be used.
func (s *scan) removeIfOrphan(name, key string) {
	if s.listed[claimPrefix+key] || s.listed[waitPrefix+key] || s.listed[asidePrefix+key] {
		return
	}
	if st, exists := s.dir.stat(name); exists {
		s.expire(name, st)
	}
}

// expire reports whether a file has lingered for long enough, and then removes it.
func (s *scan) expire(name string, st unix.Stat_t) bool {
	expired := age(st) > Lingering
	if expired && removable(st) {
		s.dir.remove(name)
	}
	return expired
}
