package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/lists"
)

const (
	// maxScanned bounds the bytes that one scan parses.
	maxScanned = 64 << 20
	// maxUnremovable bounds the part of that which other users' dead records get.
	// Nobody else can remove them, and they must not slow every launch.
	maxUnremovable = 512 << 10
)

// A scan is one pass over the directory.
type scan struct {
	State
	dir dir
	err error

	oldCache, cache      map[string]cachedRecord
	scanned, unremovable int64
	isLive               map[uint64]bool // of each record seen, by inode
	listed               map[string]bool // by name
}

type cachedRecord struct {
	inode  uint64
	record Record
}

// Which names a scan looks at.
func everything(string) bool { return true }

func claimsOnly(name string) bool {
	return strings.HasPrefix(name, claimPrefix) || strings.HasPrefix(name, orderPrefix)
}

func scanDir(path string, wanted func(name string) bool, cache map[string]cachedRecord) (State, map[string]cachedRecord, error) {
	d, err := openExactly(path)
	if err != nil {
		return State{}, nil, err
	}
	defer d.close()
	names, err := d.names()
	names = lists.Filter(names, wanted)
	s := scan{
		State: State{Served: map[int]time.Time{}, Borrowed: map[int]time.Time{}}, dir: d, err: err,
		oldCache: cache, cache: map[string]cachedRecord{}, isLive: map[uint64]bool{}, listed: make(map[string]bool, len(names)),
	}
	for _, name := range names {
		s.listed[name] = true
	}
	for _, name := range names {
		s.read(name)
	}
	s.readOrder(names)
	s.readReports(names, wanted)
	s.readPasses()
	return s.State, s.cache, s.err
}

func (s *scan) read(name string) {
	switch prefix, key := splitName(name); prefix {
	case claimPrefix, waitPrefix, asidePrefix:
		s.readRecord(name, key)
	case endedPrefix:
		s.Ended = s.appendRecent(s.Ended, name)
	case markPrefix:
		s.Marks = s.appendRecent(s.Marks, name)
	case servedPrefix:
		s.readServed(s.Served, name, key)
	case borrowedPrefix:
		s.readServed(s.Borrowed, name, key)
	case notePrefix, wakePrefix, passedPrefix, firstPrefix, draftPrefix, pollerPrefix, cancelPrefix:
		s.removeIfOrphan(name, key)
	}
}

// readReports comes after the claims. A job reports on its card and then gives it up, so if
// a listed claim has gone, the listing may lack the report that makes its card a bad choice.
func (s *scan) readReports(names []string, wanted func(name string) bool) {
	claims := lists.Filter(names, func(name string) bool { return strings.HasPrefix(name, claimPrefix) })
	if len(s.Jobs) < len(claims) {
		names, _ = s.dir.names()
	}
	for _, name := range lists.Filter(names, wanted) {
		if key, isReport := strings.CutPrefix(name, healthPrefix); isReport {
			s.readReport(name, key)
		}
	}
}

// splitName splits "claim.KEY" into "claim." and "KEY".
func splitName(name string) (prefix, key string) {
	dot := strings.IndexByte(name, '.')
	return name[:dot+1], name[dot+1:]
}

func (s *scan) readRecord(name, key string) {
	f, err := s.dir.openRegular(name)
	// Missing a claim for want of descriptors would book its GPU twice.
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
		s.err = err
	}
	if err != nil {
		return
	}
	live := f.locked()
	s.isLive[f.Ino] = live
	if !live && !s.affordsDead(f, key) {
		f.close()
		return
	}
	e, valid := s.parse(name, f)
	f.close()

	e.key = key
	isAside := strings.HasPrefix(name, asidePrefix)
	isWaiter := isAside || strings.HasPrefix(name, waitPrefix)
	valid = valid && isWaiter == e.Queued()
	switch {
	case !live && valid && !isWaiter:
		s.deadClaim(name, e, f.Stat_t)
	case !live:
		s.removeDead(name, e, f.Stat_t)
	case !valid, isWaiter && e.Version != Version:
		s.Skipped++
	case isAside:
		s.Asides = append(s.Asides, s.waiter(e))
	case isWaiter:
		s.Queue = append(s.Queue, s.waiter(e))
	default:
		e.Note = s.readNote(e, maxNote)
		e.TimeLimit = boundedDuration(*cmp.Or(e.Note.TimeLimit, &e.TimeLimit))
		e.Suspended, e.Orphaned = e.launcherState()
		s.Jobs = append(s.Jobs, e)
	}
}

// waiter adds what the files beside a waiter's record say.
func (s *scan) waiter(e Entry) Entry {
	e.Suspended = !e.Beating
	if s.listed[notePrefix+e.key] {
		e.Note = s.readNote(e, maxRecord)
	}
	if r := e.Note.Revised; r != nil && r.valid() && r.Queued() && r.ID == e.ID {
		e.Record = r.bounded()
	}
	if !s.listed[firstPrefix+e.key] {
		return e
	}
	if st, exists := s.dir.stat(firstPrefix + e.key); exists && int(st.Uid) == e.User {
		e.Promoted = modified(st)
	}
	return e
}

// affordsDead reports whether a dead record is within maxUnremovable.
func (s *scan) affordsDead(f file, key string) bool {
	if removable(f.Stat_t) {
		return true
	}
	note, _ := s.dir.stat(notePrefix + key)
	s.unremovable += min(f.Size, maxRecord) + min(note.Size, maxNote)
	return s.unremovable <= maxUnremovable
}

func (s *scan) parse(name string, f file) (_ Entry, valid bool) {
	cached, valid := s.oldCache[name]
	if !valid || cached.inode != f.Ino {
		cached.inode = f.Ino
		cached.record, valid = parseRecord(s.content(f, maxRecord))
	}
	// The numbers of the order are used again, and so are inodes.
	if valid && !strings.HasPrefix(name, orderPrefix) {
		s.cache[name] = cached
	}
	return entryOf(cached.record, f), valid
}

func entryOf(r Record, f file) Entry {
	ahead := time.Until(modified(f.Stat_t))
	beating := r.Version == Version && ahead > 0 && ahead < (missedBeats+1)*SlowHeartbeat
	return Entry{Record: r, User: int(f.Uid), Local: r.Scope.Local(), Beating: beating, inode: f.Ino}
}

// content returns nothing of a file that is over the limit.
func (s *scan) content(f file, limit int64) []byte {
	if f.Size > limit {
		return nil
	}
	s.scanned += f.Size
	if s.scanned > maxScanned {
		s.err = fmt.Errorf("its records exceed %d MiB", maxScanned>>20)
		return nil
	}
	return f.read(limit)
}

// readNote trusts only a file that nobody but the record's owner can have written,
// because the processes in it may be signalled.
func (s *scan) readNote(e Entry, limit int64) (note Note) {
	f, err := s.dir.openRegular(notePrefix + e.key)
	if err != nil {
		return Note{}
	}
	defer f.close()
	if int(f.Uid) != e.User || othersMayWrite(f.Stat_t) {
		return Note{}
	}
	// The directory's owner may rename anybody's files, and so give a live job's note
	// to a dead claim.
	if err := json.Unmarshal(s.content(f, limit), &note); err != nil || note.ID != e.ID {
		return Note{}
	}
	if !note.EndsBy.IsZero() {
		note.EndsBy = boundedTime(note.EndsBy)
	}
	if note.IdleSince.Before(e.Since) {
		note.IdleSince = time.Time{}
	}
	if len(note.Ask.GPUs) > maxGPUs || len(note.Ask.Attempts) > maxIDs {
		note.Ask = Ask{}
	}
	if len(note.Container) > maxContainer {
		note.Container = ""
	}
	note.Progress = note.Progress.bounded()
	note.Processes = note.Processes[:min(len(note.Processes), maxNoted)]
	return note
}

func (s *scan) readServed(times map[int]time.Time, name, user string) {
	if st, exists := s.dir.stat(name); exists && strconv.Itoa(int(st.Uid)) == user {
		times[int(st.Uid)] = modified(st)
	}
}

// readOrder finds the first free number after the last live claim's.
func (s *scan) readOrder(names []string) {
	const bits = 48
	for _, name := range names {
		digits, isOrder := strings.CutPrefix(name, orderPrefix)
		if !isOrder {
			continue
		}
		number, err := strconv.ParseUint(digits, 10, bits)
		st, exists := s.dir.stat(name)
		if err != nil || !exists {
			continue
		}
		// A claim takes its number an instant before it gets its own name.
		if _, seen := s.isLive[st.Ino]; !seen {
			s.readRecord(name, name)
		}
		if s.isLive[st.Ino] {
			s.nextOrder = max(s.nextOrder, number+1)
		} else if removable(st) {
			s.dir.remove(name)
		}
	}
	// However high a number is planted, the next must still parse.
	s.nextOrder %= 1 << (bits - 1)
	for s.listed[orderName(s.nextOrder)] {
		s.nextOrder++
	}
}

func orderName(number uint64) string { return orderPrefix + strconv.FormatUint(number, 10) }

func (s *scan) readPasses() {
	// One that is still queued, and not running, lost a race after it wrote its ID.
	lostRace := func(id string) bool {
		hasID := func(e Entry) bool { return e.ID == id }
		return slices.ContainsFunc(s.Queue, hasID) && !slices.ContainsFunc(s.Jobs, hasID)
	}
	for i, e := range s.Queue {
		// Most are empty, and this is the cheapest way to see that.
		if st, _ := s.dir.stat(passedPrefix + e.key); st.Size == 0 {
			continue
		}
		if f, err := s.dir.openRegular(passedPrefix + e.key); err == nil {
			ids := slices.Sorted(strings.FieldsSeq(string(f.read(maxPassed))))
			s.Queue[i].Passed = len(slices.DeleteFunc(slices.Compact(ids), lostRace))
			f.close()
		}
	}
}
