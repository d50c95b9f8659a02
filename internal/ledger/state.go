package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	// maxRead bounds the bytes that one reading of the directory parses.
	maxRead = 64 << 20
	// maxForeign bounds the part of that which other users' dead records get.
	// Nobody else can remove them, and they must not slow every launch.
	maxForeign = 512 << 10
)

// A Ledger is a state directory. It is for one goroutine at a time.
type Ledger struct {
	Path   string
	parsed map[string]parsed // by name, since a record never changes
}

type parsed struct {
	inode  uint64
	record Record
}

// An Entry is a record as it was found.
type Entry struct {
	Record
	User int
	Note Note
	// Asleep marks a waiter that is suspended.
	Asleep bool
	// Remains are an abandoned job's recorded processes that still live.
	Remains []proc.Stat

	key   string
	inode uint64
}

// State is the content of the directory.
type State struct {
	Jobs  []Entry
	Queue []Entry
	// Abandoned are jobs whose supervisors all died, and left processes.
	Abandoned []Entry
	// Skipped counts the live records that could not be understood.
	Skipped int

	served   map[int]time.Time
	nextTurn uint64
}

// Read reads the directory, and removes the caller's dead records. A directory
// that does not exist is empty.
func (l *Ledger) Read() (State, error) {
	d, err := openDir(l.Path, false)
	if errors.Is(err, unix.ENOENT) {
		return State{}, nil
	}
	if err != nil {
		return State{}, l.unusable(err)
	}
	defer d.close()
	return l.read(d, true)
}

func (l *Ledger) unusable(err error) error {
	return fmt.Errorf("cannot use the state directory %s: %w", l.Path, err)
}

// A reading is one pass over the directory.
type reading struct {
	State
	dir    dir
	old    map[string]parsed
	parsed map[string]parsed
	budget int64
	spent  int64           // on other users' dead records
	live   map[uint64]bool // by inode
	keys   map[string]bool
	err    error
}

func (l *Ledger) read(d dir, withQueue bool) (State, error) {
	names, err := d.names()
	if err != nil {
		return State{}, l.unusable(err)
	}
	if !withQueue {
		names = slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, claimPrefix) && !strings.HasPrefix(name, turnPrefix)
		})
	}
	r := reading{dir: d, old: l.parsed, parsed: map[string]parsed{}, budget: maxRead, live: map[uint64]bool{}, keys: map[string]bool{}}
	r.served = map[int]time.Time{}
	for _, name := range names {
		if key, ok := strings.CutPrefix(name, claimPrefix); ok {
			r.record(name, key)
		} else if key, ok := strings.CutPrefix(name, waitPrefix); ok {
			r.record(name, key)
		}
	}
	r.turns(names)
	r.others(names)
	if l.parsed = r.parsed; r.err != nil {
		return State{}, l.unusable(r.err)
	}

	// For an instant a starting job is both.
	running := map[string]bool{}
	for _, job := range r.Jobs {
		running[job.ID] = true
	}
	r.Queue = slices.DeleteFunc(r.Queue, func(e Entry) bool { return running[e.ID] })
	for _, list := range [][]Entry{r.Jobs, r.Queue, r.Abandoned} {
		slices.SortFunc(list, func(a, b Entry) int { return a.Since.Compare(b.Since) })
	}
	return r.State, nil
}

func (r *reading) record(name, key string) {
	fd, st, err := r.dir.open(name, unix.O_RDONLY, unix.S_IFREG)
	// Missing a claim for want of descriptors would book its GPU twice.
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
		r.err = err
	}
	if err != nil {
		return
	}
	live := locked(fd)
	if !live && int(st.Uid) != os.Geteuid() {
		note, _ := r.dir.stat(notePrefix + key)
		if r.spent += min(st.Size, maxRecord) + min(note.Size, maxNote); r.spent > maxForeign && os.Geteuid() != 0 {
			r.live[st.Ino] = false
			_ = unix.Close(fd)
			return
		}
	}
	record, ok := r.parse(name, fd, st)
	_ = unix.Close(fd)
	r.keys[key], r.live[st.Ino] = true, live
	e := Entry{Record: record, User: int(st.Uid), key: key, inode: st.Ino}
	waits := strings.HasPrefix(name, waitPrefix)
	ok = ok && waits == (record.Want != nil)

	switch {
	case !live:
		r.dead(name, e, st, ok && !waits)
	// A newer claim still reserves, but a newer waiter may want something new.
	case !ok || waits && record.Version > version:
		r.Skipped++
	case waits:
		e.Asleep = asleep(e, st)
		r.Queue = append(r.Queue, e)
	default:
		e.Note = r.note(e)
		r.Jobs = append(r.Jobs, e)
	}
}

func (r *reading) parse(name string, fd int, st unix.Stat_t) (Record, bool) {
	if known, ok := r.old[name]; ok && known.inode == st.Ino {
		r.parsed[name] = known
		return known.record, true
	}
	record, ok := parseRecord(r.content(fd, st, maxRecord))
	if ok && !strings.HasPrefix(name, turnPrefix) {
		r.parsed[name] = parsed{st.Ino, record}
	}
	return record, ok
}

func (r *reading) content(fd int, st unix.Stat_t, limit int64) []byte {
	if st.Size > limit {
		return nil
	}
	if r.budget -= st.Size; r.budget < 0 {
		r.err = fmt.Errorf("its records exceed %d MiB", maxRead>>20)
		return nil
	}
	return readAll(fd, st.Size)
}

// note trusts only a file that nobody but the record's owner can have written,
// because its processes may be signalled.
func (r *reading) note(e Entry) (n Note) {
	fd, st, err := r.dir.open(notePrefix+e.key, unix.O_RDONLY, unix.S_IFREG)
	if err != nil {
		return n
	}
	defer unix.Close(fd)
	if int(st.Uid) != e.User || st.Mode&0o022 != 0 || json.Unmarshal(r.content(fd, st, maxNote), &n) != nil {
		return Note{}
	}
	n.Processes = n.Processes[:min(len(n.Processes), maxNoted)]
	return n
}

func asleep(e Entry, st unix.Stat_t) bool {
	if left := time.Until(time.Unix(st.Mtim.Unix())); left < 0 || left > 4*backBeat {
		return true
	}
	if !e.Scope.Local() {
		return false
	}
	s, ok := e.Launcher.Stat()
	return ok && s.State == 'T'
}

// turns finds the first free number after the last live claim's.
func (r *reading) turns(names []string) {
	taken := map[uint64]bool{}
	for _, name := range names {
		digits, ok := strings.CutPrefix(name, turnPrefix)
		n, err := strconv.ParseUint(digits, 10, 48)
		if !ok || err != nil {
			continue
		}
		st, ok := r.dir.stat(name)
		if !ok {
			continue
		}
		// A claim takes its turn an instant before it gets its own name.
		if _, seen := r.live[st.Ino]; !seen {
			r.record(name, name)
		}
		if taken[n] = true; r.live[st.Ino] {
			r.nextTurn = max(r.nextTurn, n+1)
		} else if removable(st) {
			r.dir.remove(name)
		}
	}
	for r.nextTurn %= 1 << 47; taken[r.nextTurn]; {
		r.nextTurn++
	}
}

func (s State) live() []Entry { return slices.Concat(s.Queue, s.Jobs) }

func (e Entry) sameJob(other Entry) bool { return e.ID == other.ID && e.User == other.User }

func filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}
