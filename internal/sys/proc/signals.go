package proc

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// A SignalSet has bit n-1 set for signal n.
type SignalSet uint64

// Has reports whether s is in the set.
func (set SignalSet) Has(s unix.Signal) bool { return set>>(s-1)&1 != 0 }

// Signals is what decides the effect of a signal on a process.
type Signals struct {
	Pending SignalSet // sent to the process, and taken by no thread yet
	Blocked SignalSet // by the main thread
	Ignored SignalSet
	Caught  SignalSet
	// Init means that the process is PID 1 of a namespace. The kernel drops a
	// signal for it rather than take the default action.
	Init bool
}

// ReadSignals reads /proc/PID/status. It gives the zero value if it cannot.
func ReadSignals(pid int) Signals {
	var buf [4096]byte
	status, _ := procfs.Read(pid, "status", buf[:])
	return parseSignals(status)
}

// parseSignals parses lines such as
//
//	NSpid:	5120	1
//	SigCgt:	0000000000014002
func parseSignals(status []byte) (s Signals) {
	for line := range bytes.Lines(status) {
		name, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(":"))
		switch string(name) {
		case "NSpid":
			s.Init = bytes.HasSuffix(value, []byte("\t1"))
		case "ShdPnd":
			s.Pending = parseSignalSet(value)
		case "SigBlk":
			s.Blocked = parseSignalSet(value)
		case "SigIgn":
			s.Ignored = parseSignalSet(value)
		case "SigCgt":
			s.Caught = parseSignalSet(value)
			return s
		}
	}
	return s
}

func parseSignalSet(hex []byte) SignalSet {
	set, _ := strconv.ParseUint(string(bytes.TrimSpace(hex)), 16, 64)
	return SignalSet(set)
}
