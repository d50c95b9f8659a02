// Package holding finds out who holds GPU memory, and ends processes that are proven
// to be unwanted. A PID from the driver is never a reason to signal: it may be dead,
// reused, or from another namespace.
package holding

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// A State is what is known of a holder.
type State string

// The states.
const (
	Running State = "running"
	Stopped State = "stopped"
	// Dead: the driver lists it, but it is gone.
	Dead State = "dead"
	// Leftover: proven to remain of a job whose supervisors all died.
	Leftover State = "leftover"
	// Suspect: probably pins a dead process's memory. It was adopted, by init or
	// any subreaper, it has the device open, the driver does not list it, and that
	// GPU has memory with no live owner. A nohup job that is still starting looks
	// the same.
	Suspect State = "suspect"
)

// A Holder is a process that holds GPU memory, or may.
type Holder struct {
	// ID has no start time if the process is gone, concealed, or in another
	// namespace. Such a holder cannot be signalled.
	ID      proc.ID
	User    int      // or placement.Unknown
	Command []string // untrusted text
	State   State
	// Resident marks the desktop and the MPS server.
	Resident bool
	// Uses is empty for a leftover that is on no GPU.
	Uses []Use
}

// A Use is a holder's memory on one GPU.
type Use struct {
	GPU   placement.GPU
	Bytes int64 // or placement.Unknown
}

// Bytes adds up the known uses.
func (h Holder) Bytes() (sum int64) {
	for _, u := range h.Uses {
		sum += max(0, u.Bytes)
	}
	return sum
}

// Listed describes the processes that the driver lists, each once, the largest
// first.
func Listed(s placement.Snapshot) []Holder {
	var holders []Holder
	at := map[int]int{}
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			if _, seen := at[p.PID]; !seen {
				at[p.PID] = len(holders)
				holders = append(holders, lookUp(p, s.ForeignPIDs))
			}
			h := &holders[at[p.PID]]
			h.Uses = append(h.Uses, Use{GPU: g, Bytes: p.Bytes})
		}
	}
	slices.SortStableFunc(holders, func(a, b Holder) int { return cmp.Compare(b.Bytes(), a.Bytes()) })
	return holders
}

func lookUp(p placement.Process, foreign bool) Holder {
	h := Holder{ID: proc.ID{PID: p.PID}, User: placement.Unknown, State: Running}
	s, err := proc.ReadStat(p.PID)
	switch {
	case foreign: // whatever has that PID here is someone else
	case err == nil && !s.Dead():
		h = describe(s)
	case gone(p.PID):
		h.State = Dead
	}
	h.Resident = p.Resident
	return h
}

// Describe looks up those of some processes that still live.
func Describe(ids []proc.ID) []Holder { return lists.Map(proc.Living(ids), describe) }

func describe(s proc.Stat) Holder {
	h := Holder{ID: s.ID, User: placement.Unknown, Command: proc.Cmdline(s.PID), State: Running}
	if uid, ok := proc.Owner(s.PID); ok {
		h.User = uid
	}
	if len(h.Command) == 0 {
		h.Command = []string{s.Name}
	}
	if s.Stopped() {
		h.State = Stopped
	}
	return h
}

// Holders is Listed, with the leftovers marked or added, and with the suspects.
// The caller vouches for the leftovers. Suspects are found only on GPUs whose
// Minor is known.
func Holders(s placement.Snapshot, leftovers []proc.ID) []Holder {
	holders := Listed(s)
	at := map[proc.ID]int{}
	for i, h := range holders {
		at[h.ID] = i
	}
	for _, p := range proc.Living(leftovers) {
		if _, listed := at[p.ID]; !listed {
			h := describe(p)
			h.Uses = opened(s.GPUs, p)
			at[p.ID] = len(holders)
			holders = append(holders, h)
		}
		holders[at[p.ID]].State = Leftover
	}
	for _, h := range suspects(s) {
		if _, known := at[h.ID]; !known {
			holders = append(holders, h)
		}
	}
	return holders
}
