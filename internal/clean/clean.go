// Package clean finds the caller's forgotten GPU processes, ends those that there
// is proof against or the user's word, and verifies that their memory came back.
package clean

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/placement"
)

// Options say whose processes may be ended, and how.
type Options struct {
	// AllUsers is for root, who otherwise sees only its own too.
	AllUsers bool
	// Grace is from SIGTERM until SIGKILL. Timeout bounds the wait for the
	// processes to die, and then that for their memory.
	Grace, Timeout time.Duration
	// DriverTimeout bounds each wait for the driver.
	DriverTimeout time.Duration
}

// A Survey is who held the GPUs at one moment.
type Survey struct {
	// StateErr, if not nil, is why leftovers could not be recognised.
	StateErr error

	options    Options
	machine    *machine.Machine
	snapshot   placement.Snapshot
	holders    []holding.Holder
	containers []leftContainer
}

// Look takes a survey. Leftovers are proven without the driver, so a broken one is
// an error only if there are none to end. The survey must be closed even then.
func Look(ctx context.Context, o Options) (Survey, error) {
	m := machine.Open(machine.Config{DriverTimeout: o.DriverTimeout})
	snapshot, driverErr := m.Snapshot(ctx)
	leftovers, stateErr := m.Leftovers()
	s := Survey{StateErr: stateErr, options: o, machine: m, snapshot: snapshot, containers: leftContainers(m)}
	for _, c := range s.containers {
		leftovers = append(leftovers, c.processes...)
	}
	s.holders = holding.Holders(snapshot, leftovers)
	if slices.ContainsFunc(s.holders, s.mayEnd) {
		return s, nil
	}
	return s, driverErr
}

// Close lets go of the driver.
func (s Survey) Close() { s.machine.Close() }

func (s Survey) mayEnd(h holding.Holder) bool {
	// A holder with no start time is gone, concealed or in another namespace.
	if h.ID.Start == 0 {
		return false
	}
	return s.coversUser(h.User) || s.inContainer(h)
}

func (s Survey) coversUser(uid int) bool { return uid == os.Geteuid() || s.options.AllUsers }

// Forgotten returns the leftovers, suspects and stopped GPU processes.
func (s Survey) Forgotten() []holding.Holder {
	return lists.Filter(s.holders, func(h holding.Holder) bool { return s.mayEnd(h) && status.Reclaimable(h) })
}

// HasHolders reports whether some process could be ended by its PID.
func (s Survey) HasHolders() bool {
	return slices.ContainsFunc(s.holders, func(h holding.Holder) bool { return s.mayEnd(h) && !h.Resident })
}

// Proven returns those of some holders that may be ended without asking.
func Proven(holders []holding.Holder) []holding.Holder {
	return lists.Filter(holders, func(h holding.Holder) bool { return h.State == holding.Leftover })
}

// Named checks that each PID holds a GPU, so that a slip of the finger ends nothing.
func (s Survey) Named(pids []int) (named []holding.Holder, err error) {
	pids = lists.Map(pids, processOf)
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

// processOf replaces a thread's ID by its process's. Some drivers list those, and
// nvidia-smi then shows them.
func processOf(id int) int {
	if owner, isThread := proc.ThreadOwner(id); isThread {
		return owner
	}
	return id
}

func (s Survey) named(pid int) (holding.Holder, error) {
	stat, _ := proc.ReadStat(pid)
	h, lives := s.holder(stat.ID)
	onNoGPU := len(h.Uses) == 0 && h.State != holding.Leftover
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
func (s Survey) holder(id proc.ID) (h holding.Holder, lives bool) {
	found := holding.Describe([]proc.ID{id})
	if len(found) == 0 {
		return h, false
	}
	if at := slices.IndexFunc(s.holders, func(known holding.Holder) bool { return known.ID == id }); at >= 0 {
		return s.holders[at], true
	}
	h = found[0]
	h.Uses = holding.Opened(s.snapshot, id)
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
