package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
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

	oldCache, cache map[string]cachedRecord
	scanned         int64
	unremovable     int64
	isLive          map[uint64]bool // of each record seen, by inode
	hasRecord       map[string]bool // by key
	listed          map[string]bool // by name
}

type cachedRecord struct {
	inode  uint64
	record Record
}

// Which names a scan looks at.
func everything(string) bool { return true }

func claimsOnly(name string) bool {
	return strings.HasPrefix(name, claimPrefix) || strings.HasPrefix(name, turnPrefix)
}

func scanDir(d dir, wanted func(name string) bool, cache map[string]cachedRecord) (State, map[string]cachedRecord, error) {
	names, err := d.names()
	if err != nil {
		return State{}, nil, err
	}
	names = filter(names, wanted)
	s := scan{
		State: State{served: map[string]time.Time{}}, dir: d,
		oldCache: cache, cache: map[string]cachedRecord{}, isLive: map[uint64]bool{}, hasRecord: map[string]bool{},
		listed: make(map[string]bool, len(names)),
	}
	for _, name := range names {
		s.listed[name] = true
	}
	for _, name := range names {
		switch prefix, key := splitName(name); prefix {
		case claimPrefix, waitPrefix:
			s.readRecord(name, key)
		case endedPrefix:
			s.readEnded(name)
		case servedPrefix, borrowedPrefix:
			s.readServed(name, key)
		}
	}
	markStopped(s.Queue)
	s.readTurns(names)
	s.removeOrphans(names)
	if s.err != nil {
		return State{}, nil, s.err
	}
	return s.State, s.cache, nil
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
	record, valid := s.parse(name, f)
	f.close()
	s.hasRecord[key] = true

	e := Entry{Record: record, User: int(f.Uid), key: key, inode: f.Ino}
	isWaiter := strings.HasPrefix(name, waitPrefix)
	valid = valid && isWaiter == (record.Want != nil)
	switch {
	case !live && valid && !isWaiter:
		s.deadClaim(name, e, f.Stat_t)
	case !live:
		s.removeDead(name, e, f.Stat_t)
	case !valid:
		s.Skipped++
	// A newer claim still reserves, but a newer waiter may want something new.
	case isWaiter && record.Version > version:
		s.Skipped++
	case isWaiter:
		e.Asleep = asleep(e, f.Stat_t)
		e.promoted = s.readPromotion(e)
		s.Queue = append(s.Queue, s.withWaitNote(e))
	default:
		e.Note = s.readNote(e)
		s.Jobs = append(s.Jobs, e)
	}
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

func (s *scan) parse(name string, f file) (Record, bool) {
	cached, found := s.oldCache[name]
	if found && cached.inode == f.Ino {
		s.cache[name] = cached
		return cached.record, true
	}
	record, valid := parseRecord(s.content(f, maxRecord))
	// The names of turns are used again, and so are inodes.
	if valid && !strings.HasPrefix(name, turnPrefix) {
		s.cache[name] = cachedRecord{inode: f.Ino, record: record}
	}
	return record, valid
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

// noteOf trusts only a file that nobody but the record's owner can have written,
// because the processes in it may be signalled.
func (s *scan) noteOf(e Entry, limit int64) (content []byte, touched time.Time) {
	f, err := s.dir.openRegular(notePrefix + e.key)
	if err != nil {
		return nil, time.Time{}
	}
	defer f.close()
	if int(f.Uid) != e.User || othersMayWrite(f.Stat_t) {
		return nil, time.Time{}
	}
	return s.content(f, limit), modified(f.Stat_t)
}

func (s *scan) readNote(e Entry) Note {
	content, touched := s.noteOf(e, maxNote)
	note := Note{touched: touched}
	if err := json.Unmarshal(content, &note); err != nil {
		return Note{}
	}
	// The directory's owner may rename anybody's files, and so give a live job's note
	// to a dead claim.
	if note.ID != "" && note.ID != e.ID {
		return Note{}
	}
	if !note.EndsBy.IsZero() {
		note.EndsBy = boundedTime(note.EndsBy)
	}
	note.Processes = note.Processes[:min(len(note.Processes), maxNoted)]
	if note.IdleSince.Before(e.Since) {
		note.IdleSince = time.Time{}
	}
	return note
}

func (s *scan) readServed(name, user string) {
	st, exists := s.dir.stat(name)
	if exists && strconv.Itoa(int(st.Uid)) == user {
		s.served[name] = modified(st)
	}
}

// readTurns finds the first free number after the last live claim's.
func (s *scan) readTurns(names []string) {
	const bits = 48
	taken := map[uint64]bool{}
	for _, name := range names {
		prefix, digits := splitName(name)
		if prefix != turnPrefix {
			continue
		}
		turn, err := strconv.ParseUint(digits, 10, bits)
		st, exists := s.dir.stat(name)
		if err != nil || !exists {
			continue
		}
		taken[turn] = true
		// A claim takes its turn an instant before it gets its own name.
		if _, seen := s.isLive[st.Ino]; !seen {
			s.readRecord(name, name)
		}
		if s.isLive[st.Ino] {
			s.nextTurn = max(s.nextTurn, turn+1)
		} else if removable(st) {
			s.dir.remove(name)
		}
	}
	// However high a number is planted, the next must still parse.
	s.nextTurn %= 1 << (bits - 1)
	for taken[s.nextTurn] {
		s.nextTurn++
	}
}
