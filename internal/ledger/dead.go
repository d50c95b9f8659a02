package ledger

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	// A scrap this old has no launcher that is still about to use it.
	scrapAge = time.Minute
	// A dead claim from another PID namespace is kept this long, so that a
	// command run there can still find its leftovers.
	foreignAge = time.Hour
)

// age is also large for a time in the future.
func age(st unix.Stat_t) time.Duration { return time.Since(time.Unix(st.Mtim.Unix())).Abs() }

// dead keeps a claim for as long as it is the proof against some process.
func (r *reading) dead(name string, e Entry, st unix.Stat_t, claim bool) {
	if e.Version > version {
		return
	}
	if claim && e.Scope.Boot == proc.Here().Boot {
		e.Note = r.note(e)
		if !e.Scope.Local() && len(e.Note.Processes) > 0 && age(st) < foreignAge {
			return
		}
		if e.Remains = remains(e); len(e.Remains) > 0 && st.Mode&0o022 == 0 {
			// An unlocked copy of a live job's record proves nothing.
			if !e.Keeper.Alive() && !e.Launcher.Alive() {
				r.Abandoned = append(r.Abandoned, e)
			}
			return
		}
	}
	if r.err == nil && removable(st) {
		r.dir.remove(notePrefix+e.key, bellPrefix+e.key, name)
	}
}

func remains(e Entry) []proc.Stat {
	if !e.Scope.Local() || e.Note.Version != version {
		return nil
	}
	return slices.DeleteFunc(proc.Living(e.Note.Processes), func(p proc.Stat) bool {
		uid, ok := proc.Owner(p.PID)
		return !ok || uid != e.User
	})
}

func removable(st unix.Stat_t) bool { return int(st.Uid) == os.Geteuid() || os.Geteuid() == 0 }

// others reads when users were served, and removes what killed launchers left.
func (r *reading) others(names []string) {
	for _, name := range names {
		kind, key, _ := strings.Cut(name, ".")
		switch kind + "." {
		case servedPrefix:
			if st, ok := r.dir.stat(name); ok && strconv.Itoa(int(st.Uid)) == key {
				r.served[int(st.Uid)] = time.Unix(st.Mtim.Unix())
			}
		case notePrefix, bellPrefix, draftPrefix:
			if r.keys[key] {
				continue
			}
			if st, ok := r.dir.stat(name); ok && removable(st) && age(st) > scrapAge {
				r.dir.remove(name)
			}
		}
	}
}
