package holding

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// DevicePath is part of the path of every NVIDIA device file.
const DevicePath = "/dev/nvidia"

// services keep the device open by design. The kernel cuts names at 15 bytes.
var services = []string{
	"nvidia-persiste", "nvidia-cuda-mps", "nvidia-powerd", "nvidia-gridd", "nvidia-imex", "nv-fabricmanage", "nv-hostengine",
	"dcgm-exporter", "nvidia-smi", "nvitop", "nvtop", "gpustat", "btop", "nvml-probe", "slurmd", "slurmstepd",
	"Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "kwin_x11",
}

// inits are well-known subreapers.
var inits = []string{"systemd", "init", "tini", "dumb-init", "docker-init", "containerd-shim"}

// suspects returns the orphans that have a GPU with ownerless memory open.
func suspects(s placement.Snapshot) (found []Holder) {
	pinned := lists.Filter(s.GPUs, func(g placement.GPU) bool { return Ownerless(s, g) != 0 })
	if len(pinned) == 0 || s.ForeignPIDs {
		return nil
	}
	isSuspect := func(pid int) bool {
		p, err := proc.ReadStat(pid)
		if err != nil || p.Dead() || slices.Contains(services, p.Name) {
			return false
		}
		return len(opened(pinned, p)) > 0 && adopted(pinned, p)
	}
	pids := proc.Filter(proc.All(), func() func(int) bool { return isSuspect })
	for _, p := range proc.Stats(pids) {
		h := describe(p)
		h.State, h.Uses = Suspect, opened(pinned, p)
		found = append(found, h)
	}
	return found
}

// adopted reports whether p, which has one of gpus open, seems to have lost the
// parent that made it. /proc shows neither that nor who is a subreaper, so this
// looks for what p cannot have inherited from its present parent.
func adopted(gpus []placement.GPU, p proc.Stat) bool {
	if p.Parent == 1 {
		return true
	}
	parent, err := proc.ReadStat(p.Parent)
	if err != nil {
		return false
	}
	// A process either keeps its parent's session or leads a new one.
	strangeSession := p.Session != parent.Session && p.Session != p.PID
	if strangeSession || slices.Contains(inits, parent.Name) {
		return true
	}
	// The driver's files close on exec, so only a plain fork can pin memory.
	origin := proc.ReadOrigin(p.PID)
	if !origin.Forked {
		return false
	}
	sameProgram := origin.Stack == proc.ReadOrigin(parent.PID).Stack
	return !sameProgram || len(opened(gpus, parent)) == 0
}

// Opened returns the GPUs whose device file a process has open, as uses of
// unknown size. It finds only GPUs whose Minor is known.
func Opened(s placement.Snapshot, id proc.ID) []Use {
	p, ok := id.Stat()
	if !ok {
		return nil
	}
	return opened(s.GPUs, p)
}

func opened(gpus []placement.GPU, p proc.Stat) (uses []Use) {
	var devices []string
	for _, file := range proc.OpenFiles(p) {
		if strings.Contains(file, DevicePath) {
			devices = append(devices, filepath.Base(file))
		}
	}
	for _, g := range gpus {
		if slices.Contains(devices, "nvidia"+strconv.Itoa(g.Minor)) {
			uses = append(uses, Use{GPU: g, Bytes: placement.Unknown})
		}
	}
	return uses
}
