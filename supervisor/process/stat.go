package process

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

var errMalformed = errors.New("malformed /proc/PID/stat")

// Stat is a process's state at one moment, from /proc/PID/stat.
type Stat struct {
	ID
	Name    string // the kernel's short name for it, which the process may set to any bytes
	State   byte   // as in ps: R running, S sleeping, D uninterruptible, T or t stopped, Z or X dead
	Parent  int    // the parent's PID, or 0 if that is outside the PID namespace
	Group   int    // the process group
	Session int    // the session
	Threads int    // how many threads it has
	Ignored uint64 // bit n-1 is set if signal n, up to 31, is ignored
}

// Dead reports whether the process only awaits reaping. A zombie with threads
// has lost just its main thread, and still holds its files.
func (s Stat) Dead() bool {
	exited := s.State == 'Z' || s.State == 'X'
	return exited && s.Threads <= 1
}

// Stopped reports whether a signal or a debugger has stopped the process.
func (s Stat) Stopped() bool { return s.State == 'T' || s.State == 't' }

// ReadStat returns the identity and state of the process that has pid now. It
// fails if there is none, or if /proc does not show the caller's PID namespace.
func ReadStat(pid int) (Stat, error) {
	var buf [1024]byte
	line, err := procfs.Read(pid, "stat", buf[:])
	if err != nil {
		return Stat{}, err
	}
	return parseStat(line)
}

// The fields of /proc/PID/stat, numbered as in proc(5).
const (
	stateField   = 3
	parentField  = 4
	groupField   = 5
	sessionField = 6
	threadsField = 20
	startField   = 22
	ignoredField = 33
)

// parseStat parses a line such as
//
//	812 (a (b) c) S 1 812 812 0 -1 4194560 9 0 0 0 0 0 0 0 20 0 1 0 2216 ...
func parseStat(line []byte) (Stat, error) {
	// The name may hold anything, so only the last parenthesis ends it.
	nameStart := bytes.IndexByte(line, '(')
	nameEnd := bytes.LastIndexByte(line, ')')
	if nameStart < 2 || nameEnd < nameStart {
		return Stat{}, errMalformed
	}
	pid, err := strconv.Atoi(string(line[:nameStart-1]))
	if err != nil || pid <= 0 {
		return Stat{}, errMalformed
	}
	s := Stat{ID: ID{PID: pid}, Name: string(line[nameStart+1 : nameEnd])}
	field := stateField
	for word := range bytes.FieldsSeq(line[nameEnd+1:]) {
		switch field {
		case stateField:
			s.State = word[0]
		case parentField:
			s.Parent = int(number(word))
		case groupField:
			s.Group = int(number(word))
		case sessionField:
			s.Session = int(number(word))
		case threadsField:
			s.Threads = int(number(word))
		case startField:
			s.Start = procfs.OwnTimeOffset().HostStart(number(word))
		case ignoredField:
			s.Ignored = number(word)
			return s, nil
		}
		field++
	}
	return Stat{}, errMalformed
}

// number gives 0 for the -1 that is the group and session of a dying process.
func number(word []byte) uint64 {
	n, _ := strconv.ParseUint(string(word), 10, 64)
	return n
}
