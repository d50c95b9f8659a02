package driver

import (
	"slices"
	"strings"
	"sync"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

var inGVisor = sync.OnceValue(proc.InGVisor)

// hostPIDs reports whether the driver is known to give PIDs from outside our
// namespace. Drivers before 535.113.01 give the host's. gVisor makes all calls
// from one process of its own, and passes the lists back untranslated.
func (lib *library) hostPIDs() bool {
	if !proc.InContainer() {
		return false
	}
	return inGVisor() || lib.olderThan(535, 113)
}

// unsized reports whether the driver is known to give no figure for a process.
func (lib *library) unsized() bool {
	if lib.wsl {
		return true
	}
	return proc.InContainer() && lib.olderThan(565, 0)
}

// A pidTable turns the numbers in the driver's lists into PIDs.
type pidTable struct {
	mu      sync.Mutex
	foreign bool
	// owners has the process of each number in the last lists. A thread's ID
	// stays listed after the thread has ended, when it cannot be looked up.
	owners map[int]int
}

// translate puts PIDs in place of thread IDs, which drivers 535.113 to 575 list.
// It changes nothing and reports true if the numbers are another namespace's.
func (t *pidTable) translate(gpus []placement.GPU, knownForeign bool) (foreign bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var listed []int
	for _, g := range gpus {
		for _, p := range g.Processes {
			listed = append(listed, p.PID)
		}
	}
	t.foreign = knownForeign || listsAnotherInit(listed) || lookForeign(listed, t.foreign)
	if t.foreign {
		return true
	}
	t.owners = ownersOf(listed, t.owners)
	for i, g := range gpus {
		gpus[i].Processes = byOwner(g, t.owners)
		if g.Work != nil {
			putOwners(g.Work.PIDs, t.owners)
		}
	}
	return false
}

// listsAnotherInit reports whether PID 1 is listed though ours has no GPU open. That
// number is never reused, so it is the init of a sandbox that makes all driver calls.
func listsAnotherInit(listed []int) bool {
	if !slices.Contains(listed, 1) || !proc.InContainer() || !proc.Usable() {
		return false
	}
	ours, err := proc.ReadStat(1)
	if err != nil {
		return false
	}
	files, readable := proc.Descriptors(ours)
	isGPU := func(d proc.Descriptor) bool { return strings.Contains(d.Target, cleanup.DevicePath) }
	return readable && !slices.ContainsFunc(files, isGPU)
}

// lookForeign weighs the evidence in the lists. A PID that does not exist proves
// nothing, since the dead stay listed. One that our namespace has yet to give out
// does, unless the numbers have wrapped around. So a PID that exists outweighs it.
func lookForeign(listed []int, lookedForeign bool) bool {
	if !proc.InContainer() || slices.ContainsFunc(listed, proc.Exists) {
		return false
	}
	if lookedForeign || len(listed) == 0 {
		return lookedForeign
	}
	return slices.Max(listed) > proc.NewestPID()
}

func ownersOf(listed []int, known map[int]int) map[int]int {
	owners := make(map[int]int, len(listed))
	for _, id := range listed {
		pid, found := known[id]
		if !found {
			pid, found = proc.ThreadOwner(id)
		}
		if found {
			owners[id] = pid
		}
	}
	return owners
}

func putOwners(ids []int, owners map[int]int) {
	for i, id := range ids {
		if pid, found := owners[id]; found {
			ids[i] = pid
		}
	}
}

// byOwner returns the processes of g under their PIDs, each once.
func byOwner(g placement.GPU, owners map[int]int) (processes []placement.Process) {
	for _, p := range g.Processes {
		if pid, found := owners[p.PID]; found {
			p.PID = pid
		}
		i := slices.IndexFunc(processes, func(q placement.Process) bool { return q.PID == p.PID })
		if i < 0 {
			processes = append(processes, p)
			continue
		}
		// Two threads may each have been given the whole process's figure. Too
		// high a one could end a job over --max-memory.
		first := &processes[i]
		sum := first.Bytes + p.Bytes
		addsUp := first.Bytes > 0 && p.Bytes > 0 && sum <= g.Used
		first.Bytes = max(first.Bytes, p.Bytes)
		if addsUp {
			first.Bytes = sum
		}
		first.Resident = first.Resident && p.Resident
	}
	return processes
}
