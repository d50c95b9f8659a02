// Package clean finds the caller's forgotten GPU processes, ends those that there
// is proof against or the user's word, and verifies that their memory came back.
package clean

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/placement/machine"
)

// Options say whose processes may be ended, and how.
type Options struct {
	// AllUsers is for root, who otherwise sees only its own too.
	AllUsers bool
	// Grace is from SIGTERM until SIGKILL. Timeout bounds the wait for the
	// processes to die, and then that for their memory.
	Grace, Timeout time.Duration
}

// A Survey is who held the GPUs at one moment.
type Survey struct {
	// StateErr, if not nil, is why leftovers could not be recognised.
	StateErr error

	options  Options
	machine  *machine.Machine
	snapshot placement.Snapshot
	holders  []cleanup.Holder
}

// Look takes a survey. Leftovers are proven without the driver, so a broken one is
// an error only if there are none to end.
func Look(ctx context.Context, m *machine.Machine, o Options) (Survey, error) {
	snapshot, driverErr := m.Snapshot(ctx)
	leftovers, stateErr := m.Leftovers()
	s := Survey{StateErr: stateErr, options: o, machine: m, snapshot: snapshot, holders: cleanup.Holders(snapshot, leftovers)}
	if slices.ContainsFunc(s.holders, s.mayEnd) {
		return s, nil
	}
	return s, driverErr
}

func (s Survey) mayEnd(h cleanup.Holder) bool {
	// A holder with no start time is gone, concealed or in another namespace.
	return h.ID.Start != 0 && s.coversUser(h.User)
}

func (s Survey) coversUser(uid int) bool { return uid == os.Geteuid() || s.options.AllUsers }

// Forgotten returns the leftovers, suspects and stopped GPU processes.
func (s Survey) Forgotten() []cleanup.Holder {
	return slices.DeleteFunc(slices.Clone(s.holders), func(h cleanup.Holder) bool { return !s.mayEnd(h) || !status.Reclaimable(h) })
}

// HasHolders reports whether some process could be ended by its PID.
func (s Survey) HasHolders() bool {
	return slices.ContainsFunc(s.holders, func(h cleanup.Holder) bool { return s.mayEnd(h) && !h.Resident })
}

// Proven returns those of some holders that may be ended without asking.
func Proven(holders []cleanup.Holder) []cleanup.Holder {
	return slices.DeleteFunc(slices.Clone(holders), func(h cleanup.Holder) bool { return h.State != cleanup.Leftover })
}

// Named checks that each PID holds a GPU, so that a slip of the finger ends nothing.
func (s Survey) Named(pids []int) (named []cleanup.Holder, err error) {
	pids = processesOf(pids)
	slices.Sort(pids)
	for _, pid := range slices.Compact(pids) {
		h, err := s.named(pid)
		if err != nil {
			return nil, err
		}
		named = append(named, h)
	}
	return named, nil
}

// processesOf replaces each thread's ID by its process's. Some drivers list those,
// and nvidia-smi then shows them.
func processesOf(ids []int) (pids []int) {
	for _, id := range ids {
		if owner, isThread := proc.ThreadOwner(id); isThread {
			id = owner
		}
		pids = append(pids, id)
	}
	return pids
}

func (s Survey) named(pid int) (cleanup.Holder, error) {
	stat, _ := proc.ReadStat(pid)
	h, lives := s.holder(stat.ID)
	onNoGPU := len(h.Uses) == 0 && h.State != cleanup.Leftover
	switch {
	case !lives:
		return h, fmt.Errorf("there is no process %d; if the driver still lists it, a process that it forked pins its memory", pid)
	case !s.mayEnd(h):
		return h, fmt.Errorf("process %d is %s's, not yours", pid, users.Name(h.User))
	case onNoGPU:
		return h, fmt.Errorf("process %d (%s) holds no GPU", pid, stat.Name)
	case isAncestor(pid):
		return h, fmt.Errorf("process %d (%s) is what runs this command", pid, stat.Name)
	}
	return h, nil
}

// holder describes a live process, even if it only has a device open.
func (s Survey) holder(id cleanup.ProcessID) (h cleanup.Holder, lives bool) {
	found := cleanup.Describe([]cleanup.ProcessID{id})
	if len(found) == 0 {
		return h, false
	}
	if at := slices.IndexFunc(s.holders, func(known cleanup.Holder) bool { return known.ID == id }); at >= 0 {
		return s.holders[at], true
	}
	h = found[0]
	h.Uses = cleanup.Opened(s.snapshot, id)
	return h, true
}

func isAncestor(pid int) bool {
	for ancestor := range proc.Lineage(os.Getpid()) {
		if ancestor.PID == pid {
			return true
		}
	}
	return false
}
