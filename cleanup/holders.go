package cleanup

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// DevicePath is part of the path of every NVIDIA device file.
const DevicePath = "/dev/nvidia"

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
	// Suspect: probably pins a dead process's memory. Its parent is gone, it has
	// the device open, the driver does not list it, and that GPU has memory with
	// no live owner. A nohup job that is still starting looks the same.
	Suspect State = "suspect"
)

// A Holder is a process that holds GPU memory, or may.
type Holder struct {
	// ID has no start time if the process is gone, concealed, or in another
	// namespace. Such a holder cannot be signalled.
	ID      ProcessID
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

// Ownerless returns the memory of g that no live process is listed for, or 0 if
// that is no more than an idle card has, or cannot be told.
func Ownerless(s placement.Snapshot, g placement.GPU) int64 {
	if !g.Listed || g.Used == placement.Unknown {
		return 0
	}
	alive := func(p placement.Process) bool { return s.ForeignPIDs || !gone(p.PID) }
	dead := g.Held(func(p placement.Process) bool { return !alive(p) })
	if g.Unified || slices.ContainsFunc(g.Processes, func(p placement.Process) bool { return alive(p) && p.Bytes == placement.Unknown }) {
		return dead
	}
	if ownerless := g.Used - g.Held(alive); ownerless > g.Overhead+tolerance(g, false) {
		return ownerless
	}
	return dead
}

func gone(pid int) bool {
	s, err := proc.ReadStat(pid)
	return err == nil && s.Dead() || err != nil && !proc.Exists(pid)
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
	h := Holder{ID: ProcessID{PID: p.PID}, User: placement.Unknown, State: Running}
	switch s, err := proc.ReadStat(p.PID); {
	case foreign: // whatever has that PID here is someone else
	case err == nil && !s.Dead():
		h = describe(s)
	case gone(p.PID):
		h.State = Dead
	}
	h.Resident = p.Resident
	return h
}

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
// The caller vouches for the leftovers.
func Holders(s placement.Snapshot, leftovers []ProcessID) []Holder {
	holders := Listed(s)
	known := map[ProcessID]int{}
	for i, h := range holders {
		known[h.ID] = i
	}
	for _, p := range proc.Living(leftovers) {
		if _, listed := known[p.ID]; !listed {
			known[p.ID] = len(holders)
			holders = append(holders, describe(p))
			holders[len(holders)-1].Uses = Opened(s, p.ID)
		}
		holders[known[p.ID]].State = Leftover
	}

	pinned := s
	pinned.GPUs = slices.DeleteFunc(slices.Clone(s.GPUs), func(g placement.GPU) bool { return Ownerless(s, g) == 0 })
	if len(pinned.GPUs) == 0 || s.ForeignPIDs {
		return holders
	}
	for _, p := range proc.Stats(proc.Filter(proc.All(), func() func(int) bool { return suspectTest(pinned) })) {
		if _, listed := known[p.ID]; !listed {
			h := describe(p)
			h.State, h.Uses = Suspect, Opened(pinned, p.ID)
			holders = append(holders, h)
		}
	}
	return holders
}

// services keep the device open by design. The kernel cuts names at 15 bytes.
var services = []string{
	"nvidia-persiste", "nvidia-cuda-mps", "nvidia-powerd", "nvidia-gridd", "nvidia-imex", "nv-fabricmanage", "nv-hostengine",
	"dcgm-exporter", "nvidia-smi", "nvitop", "nvtop", "gpustat", "btop", "nvml-probe", "slurmd", "slurmstepd",
	"Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "kwin_x11",
}

// adopters are where orphans go, besides PID 1.
var adopters = []string{"systemd", "init", "tini", "dumb-init", "docker-init", "containerd-shim"}

func suspectTest(pinned placement.Snapshot) func(int) bool {
	adopts := map[int]bool{1: true}
	return func(pid int) bool {
		p, err := proc.ReadStat(pid)
		if err != nil || p.Dead() || slices.Contains(services, p.Name) {
			return false
		}
		if _, known := adopts[p.Parent]; !known {
			parent, _ := proc.ReadStat(p.Parent)
			adopts[p.Parent] = slices.Contains(adopters, parent.Name)
		}
		return adopts[p.Parent] && len(opened(pinned, p)) > 0
	}
}

// Opened returns the GPUs whose device file a process has open, as uses of
// unknown size.
func Opened(s placement.Snapshot, id ProcessID) []Use {
	p, ok := id.Stat()
	if !ok {
		return nil
	}
	return opened(s, p)
}

func opened(s placement.Snapshot, p proc.Stat) (uses []Use) {
	files := proc.OpenFiles(p)
	files = slices.DeleteFunc(files, func(file string) bool { return !strings.Contains(file, DevicePath) })
	for _, g := range s.GPUs {
		if slices.ContainsFunc(files, func(file string) bool { return filepath.Base(file) == "nvidia"+strconv.Itoa(g.Minor) }) {
			uses = append(uses, Use{GPU: g, Bytes: placement.Unknown})
		}
	}
	return uses
}

// Describe looks up those of some processes that still live.
func Describe(ids []ProcessID) (holders []Holder) {
	for _, p := range proc.Living(ids) {
		holders = append(holders, describe(p))
	}
	return holders
}
