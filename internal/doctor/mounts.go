package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// A visibility is who finds the same directory at a path.
type visibility int

const (
	unknown       visibility = iota
	machineWide              // the machine's init does
	containerOnly            // it is in the container's own image
	private                  // not even the nearest init does
)

func visibilityOf(dir string) visibility {
	return judgeVisibility(dir, readMounts("self"), readMounts("1"), proc.InContainer())
}

// readMounts reads /proc/PID/mountinfo, which needs no privilege. hidepid conceals it.
func readMounts(pid string) []*mountinfo.Info {
	f, err := os.Open("/proc/" + pid + "/mountinfo")
	if err != nil {
		return nil
	}
	defer f.Close()
	mounts, _ := mountinfo.GetMountsFromReader(f, nil)
	return mounts
}

// judgeVisibility compares where a path leads for the caller and for PID 1.
func judgeVisibility(dir string, own, ofInit []*mountinfo.Info, inContainer bool) visibility {
	mount := mountOf(dir, own)
	if mount == nil {
		return unknown
	}
	here := locate(dir, mount)
	if strings.Contains(here.path, "/systemd-private-") {
		return private
	}
	initMount := mountOf(dir, ofInit)
	switch {
	case initMount == nil:
		return unknown
	case locate(dir, initMount) != here:
		return private
	case !inContainer:
		return machineWide
	case mount.Mountpoint == "/" && strings.Contains(mount.FSType, "overlay"):
		return containerOnly
	}
	// It may have been mounted from the host, or made for the container.
	return unknown
}

// A location is a directory's path within its file system.
type location struct {
	major, minor int
	path         string
}

func locate(dir string, mount *mountinfo.Info) location {
	below := strings.TrimPrefix(dir, mount.Mountpoint)
	return location{mount.Major, mount.Minor, filepath.Join(mount.Root, below)}
}

// mountOf returns the mount that holds dir, or nil. It descends from the root as
// the kernel does, since a mount hides those that were below its mount point.
func mountOf(dir string, mounts []*mountinfo.Info) *mountinfo.Info {
	hasParent := func(m *mountinfo.Info) bool {
		return slices.ContainsFunc(mounts, func(p *mountinfo.Info) bool { return p.ID == m.Parent && p != m })
	}
	at := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == "/" && !hasParent(m) })
	if at < 0 {
		return nil
	}
	current := mounts[at]
	for {
		next := firstOnPath(dir, current, mounts)
		if next == nil {
			return current
		}
		current = next
	}
}

// firstOnPath returns the child of parent that a lookup of dir meets first, or nil.
func firstOnPath(dir string, parent *mountinfo.Info, mounts []*mountinfo.Info) (first *mountinfo.Info) {
	for _, m := range mounts {
		onPath := strings.HasPrefix(dir+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/")
		if m.Parent != parent.ID || m == parent || !onPath {
			continue
		}
		if first == nil || len(m.Mountpoint) < len(first.Mountpoint) {
			first = m
		}
	}
	return first
}
