package proc

import (
	"bytes"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// tick is USER_HZ, which is 100 on amd64 and arm64.
const tick = 10 * time.Millisecond

var errMalformed = errors.New("malformed /proc/PID/stat")

// An ID names one process for good: a PID is reused, but not with the same
// start time.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // clock ticks since boot
}

// Stat is the part of /proc/PID/stat that gpurun uses.
type Stat struct {
	ID
	Name    string
	State   byte
	Parent  int
	Group   int
	Session int
	Threads int
	Ignored uint64 // bit n-1 is set if signal n is ignored
}

// Dead reports whether the process only awaits reaping. A zombie with threads
// has lost just its main thread, and still holds its files.
func (s Stat) Dead() bool { return (s.State == 'Z' || s.State == 'X') && s.Threads <= 1 }

// Stopped reports whether a signal or a debugger has stopped the process.
func (s Stat) Stopped() bool { return s.State == 'T' || s.State == 't' }

// ReadStat reads /proc/PID/stat.
func ReadStat(pid int) (Stat, error) {
	var buf [1024]byte
	line, err := read(pid, "stat", buf[:])
	if err != nil {
		return Stat{}, err
	}
	return parseStat(line)
}

// parseStat parses a line such as
//
//	812 (a (b) c) S 1 812 812 0 -1 4194560 9 0 0 0 0 0 0 0 20 0 1 0 2216 ...
func parseStat(line []byte) (Stat, error) {
	open, end := bytes.IndexByte(line, '('), bytes.LastIndexByte(line, ')')
	if open < 2 || end < open {
		return Stat{}, errMalformed
	}
	var field [34]uint64 // numbered as in proc(5)
	s := Stat{Name: string(line[open+1 : end])}
	n := 3
	for word := range bytes.FieldsSeq(line[end+1:]) {
		switch n {
		case 3:
			s.State = word[0]
		case 4, 5, 6, 20, 22, 33:
			field[n], _ = strconv.ParseUint(string(word), 10, 64)
		}
		if n++; n == len(field) {
			break
		}
	}
	pid, err := strconv.Atoi(string(line[:open-1]))
	if err != nil || pid <= 0 || n < len(field) {
		return Stat{}, errMalformed
	}
	s.ID = ID{PID: pid, Start: field[22]}
	s.Parent, s.Group, s.Session = int(field[4]), int(field[5]), int(field[6])
	s.Threads, s.Ignored = int(field[20]), field[33]
	return s, nil
}

// Stat returns the process's state, unless it has been reaped.
func (id ID) Stat() (Stat, bool) {
	s, err := ReadStat(id.PID)
	return s, err == nil && s.ID == id
}

// Alive reports whether this very process still runs.
func (id ID) Alive() bool {
	s, ok := id.Stat()
	return ok && !s.Dead()
}

// Uptime returns the time since boot.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return time.Duration(now.Nano())
}

// Age returns how long ago the process started.
func (id ID) Age() time.Duration { return max(0, Uptime()-time.Duration(id.Start)*tick) }

// Signal sends signals to this very process, and never to a successor that
// has its PID.
func (id ID) Signal(signals ...unix.Signal) error {
	if id.PID <= 0 || id.PID > MaxPID {
		return unix.ESRCH
	}
	// The pidfd pins whichever process the check below then looks at. Before
	// Linux 5.3 the few microseconds between check and kill stay open.
	send := func(s unix.Signal) error { return unix.Kill(id.PID, s) }
	if fd, err := unix.PidfdOpen(id.PID, 0); err == nil {
		defer unix.Close(fd)
		send = func(s unix.Signal) error { return unix.PidfdSendSignal(fd, s, nil, 0) }
	}
	if _, ok := id.Stat(); !ok {
		return unix.ESRCH
	}
	for _, s := range signals {
		if err := send(s); err != nil {
			return err
		}
	}
	return nil
}
