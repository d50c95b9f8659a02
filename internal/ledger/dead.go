package ledger

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	// A file without a record that is this old has no launcher about to use it.
	orphanAge = time.Minute
	// A dead claim from another PID namespace is kept this long, so that a
	// command run there can still find its leftovers.
	foreignAge = time.Hour
	// lateMemory is how long after a job's end its memory may still come back. Users
	// have timed 26 s.
	lateMemory = time.Minute
)

// deadClaim keeps a claim for as long as it is the proof against some process, and
// then as a record that the job has just gone.
func (s *scan) deadClaim(name string, e Entry, st unix.Stat_t) {
	if e.Version > version || e.Scope.Boot != proc.Here().Boot {
		s.removeDead(name, e, st)
		return
	}
	e.Note = s.readNote(e)
	mayProveElsewhere := !e.Scope.Local() && len(e.Note.Processes) > 0 && age(st) < foreignAge
	if mayProveElsewhere {
		return
	}
	e.Remains = remains(e)
	isProof := len(e.Remains) > 0 && !othersMayWrite(st)
	// An unlocked copy of a live job's record says nothing of that job.
	isCopy := e.Keeper.Alive() || e.Launcher.Alive()
	switch {
	case isProof && isCopy: // it is neither used nor removed
	case isProof:
		s.Abandoned = append(s.Abandoned, e)
	case !strings.HasPrefix(name, claimPrefix):
		s.removeDead(name, e, st)
	case removable(st) && s.err == nil:
		markEnded(s.dir, e.key)
		e.ended = time.Now()
		s.gone = append(s.gone, e)
	default:
		s.gone = append(s.gone, e)
	}
}

// remains returns the noted processes that still live, and are the job's user's.
func remains(e Entry) []proc.Stat {
	if !e.Scope.Local() || e.Note.Version != version {
		return nil
	}
	return filter(proc.Living(e.Note.Processes), func(p proc.Stat) bool {
		user, known := proc.Owner(p.PID)
		return known && user == e.User
	})
}

// removeDead leaves a later release's records to that release. After an error the
// record may have been misjudged.
func (s *scan) removeDead(name string, e Entry, st unix.Stat_t) {
	if e.Version <= version && s.err == nil && removable(st) {
		s.dir.remove(notePrefix+e.key, bellPrefix+e.key, passedPrefix+e.key, firstPrefix+e.key, name)
	}
}

// markEnded turns a claim into a record that reserves nothing, and whose time is
// when the job was found to have gone.
func markEnded(d dir, key string) {
	d.setModified(claimPrefix+key, time.Now())
	err := d.rename(claimPrefix+key, endedPrefix+key)
	if err != nil { // a full disk may have no room for a name
		d.remove(claimPrefix + key)
	}
	d.remove(notePrefix+key, bellPrefix+key)
}

func (s *scan) readEnded(name string) {
	st, exists := s.dir.stat(name)
	if !exists {
		return
	}
	if age(st) > lateMemory {
		if removable(st) {
			s.dir.remove(name)
		}
		return
	}
	f, err := s.dir.openRegular(name)
	if err != nil {
		return
	}
	defer f.close()
	if !s.affordsDead(f, "") {
		return
	}
	record, valid := s.parse(name, f)
	if valid && record.Want == nil {
		s.gone = append(s.gone, Entry{Record: record, User: int(f.Uid), ended: modified(st)})
	}
}

// removeOrphans removes what killed launchers left beside their records, and the leases
// of poll groups that have no waiter left.
func (s *scan) removeOrphans(names []string) {
	for _, name := range names {
		prefix, key := splitName(name)
		switch prefix {
		case notePrefix, bellPrefix, passedPrefix, firstPrefix, draftPrefix, pollerPrefix:
		default:
			continue
		}
		if s.hasRecord[key] {
			continue
		}
		st, exists := s.dir.stat(name)
		if exists && removable(st) && age(st) > orphanAge {
			s.dir.remove(name)
		}
	}
}
