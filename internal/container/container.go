package container

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/cgroup"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/procfs"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Container is the one that a job starts. The label is all that is known at first.
type Container struct {
	Engine Engine `json:"engine"`
	Label  string `json:"label"`
	// Remove means that the command has --rm.
	Remove bool `json:"remove,omitzero"`
	// Restarts means that it has a --restart, by which the engine may start it again.
	Restarts bool   `json:"restarts,omitzero"`
	ID       string `json:"id,omitzero"`
	// Ran means that it was seen running. Top is then its first process, unless that
	// cannot be seen from here.
	Ran bool    `json:"ran,omitzero"`
	Top proc.ID `json:"top,omitzero"`
	// Cgroup is the directory of its own cgroup. Where it has none, Parent is the
	// engine's process above Top, which adopts the orphans of --pid=host.
	Cgroup string  `json:"cgroup,omitzero"`
	Parent proc.ID `json:"parent,omitzero"`
}

// Handle returns the container as text, for a claim's note. That lasts until a reboot.
func (c Container) Handle() string {
	text, _ := json.Marshal(c)
	return string(text)
}

// FromHandle undoes Handle. A handle names a program to run, so take only the user's own.
func FromHandle(handle string) (c Container, ok bool) {
	err := json.Unmarshal([]byte(handle), &c)
	return c, err == nil && isID(c.ID)
}

func isID(s string) bool { return len(s) == 64 && strings.Trim(s, "0123456789abcdef") == "" }

func short(id string) string { return id[:min(len(id), 12)] }

// String names it as its engine does.
func (c Container) String() string { return strings.TrimSpace("container " + short(c.ID)) }

// A state is how far a container has got.
type state int

const (
	absent state = iota
	created
	running
	exited
)

// look fills in what is new. It does not wait on the engine for what /proc can tell.
func (c *Container) look() (state, error) {
	if len(c.Processes()) > 0 {
		return running, nil
	}
	answer, err := c.Engine.ask("ps", "--all", "--quiet", "--no-trunc", "--filter", "label="+c.Label)
	// An image that is committed from it passes the label on. The oldest comes last.
	ids := slices.DeleteFunc(strings.Fields(answer), func(id string) bool {
		isAnother := c.ID != "" && id != c.ID
		return !isID(id) || isAnother
	})
	if len(ids) == 0 {
		return absent, err
	}
	c.ID = ids[len(ids)-1]
	answer, err = c.Engine.ask("container", "inspect", "--format", "{{.State.Status}} {{.State.Pid}}", c.ID)
	status, pid, _ := strings.Cut(answer, " ")
	switch {
	case text.Among(status, "running paused restarting stopping"):
		c.Ran = true
		c.prove(pid)
		return running, nil
	case text.Among(status, "created configured initialized"):
		return created, nil
	}
	return exited, err
}

// prove takes the engine's word for a PID only if /proc bears it out. An engine in a
// virtual machine, or outside our own container, means another process by it.
func (c *Container) prove(number string) {
	pid, _ := strconv.Atoi(number)
	p, err := proc.ReadStat(pid)
	if err != nil {
		return
	}
	cgroups := proc.Cgroups(pid)
	parent, _ := proc.ReadStat(p.Parent)
	inCgroup, belowEngine := strings.Contains(cgroups, c.ID), slices.Contains(proc.Cmdline(parent.PID), c.ID)
	switch {
	case !p.Alive():
	case inCgroup:
		c.Top, c.Cgroup = p.ID, ownCgroup(cgroups, c.ID)
	case belowEngine:
		c.Top, c.Parent = p.ID, parent.ID
	}
}

// isEngines spots conmon, containerd's shim and their helpers, by the ID among their
// arguments. A process has none while it changes its program.
func (c Container) isEngines(p proc.Stat) bool {
	args := proc.Cmdline(p.PID)
	return len(args) == 0 || slices.Contains(args, c.ID)
}

// ownCgroup finds the directory that is named for the container, in lines such as
//
//	8:pids:/docker/ID
//	0::/user.slice/libpod-ID.scope/container
func ownCgroup(cgroups, id string) (dir string) {
	for controllers, path := range procfs.Memberships(cgroups) {
		before, after, found := strings.Cut(path, id)
		suffix, _, _ := strings.Cut(after, "/")
		if !found {
			continue
		}
		isFallback := controllers == "" && dir == ""
		if controllers == "pids" || isFallback {
			dir = filepath.Join("/sys/fs/cgroup", controllers, before+id+suffix)
		}
	}
	return dir
}

// Processes lists its live processes, Top first and parents before their children.
func (c Container) Processes() []proc.Stat {
	if c.Top.PID == 0 {
		return nil
	}
	all := proc.Living([]proc.ID{c.Top})
	all = append(all, proc.Descendants(all, nil)...)
	if c.Parent.PID != 0 {
		return append(all, proc.Descendants(proc.Living([]proc.ID{c.Parent}), c.isNoOrphan)...)
	}
	// Those of `docker exec` descend from the engine.
	var joined []proc.Stat
	for _, p := range proc.Stats(unlisted(cgroup.Members(c.Cgroup), all)) {
		if strings.Contains(proc.Cgroups(p.PID), c.ID) && p.Alive() {
			joined = append(joined, p)
		}
	}
	slices.SortFunc(joined, func(a, b proc.Stat) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) })
	return append(all, joined...)
}

// isNoOrphan spots the children that Parent has started itself.
func (c Container) isNoOrphan(p proc.Stat) bool {
	if p.Parent != c.Parent.PID {
		return false
	}
	return p.ID == c.Top || c.isEngines(p)
}

func unlisted(pids []int, list []proc.Stat) []int {
	listed := map[int]bool{}
	for _, p := range list {
		listed[p.PID] = true
	}
	return slices.DeleteFunc(pids, func(pid int) bool { return listed[pid] })
}
