// Package cgroup reads cgroups: their members, and the memory one that the caller, and so its job, is in.
package cgroup

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

const root = "/sys/fs/cgroup"

// An OOMCounter is the number of processes that the kernel's out-of-memory killer
// had killed in a cgroup, at some moment. Its zero value counts none.
type OOMCounter struct {
	file  string
	kills int
}

// CountOOMKills begins to count.
func CountOOMKills() OOMCounter {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mount, group, name := locate(string(membership))
	// A container may see only its own part of the path. In version 2, a cgroup
	// without the controller is counted in the nearest one above that has it.
	for ; group != ""; group = parent(group) {
		file := path.Join(mount, group, name)
		if kills, ok := readKills(file); ok {
			return OOMCounter{file, kills}
		}
	}
	return OOMCounter{}
}

// Since returns how many have been killed since the counting began.
func (c OOMCounter) Since() int {
	kills, _ := readKills(c.file)
	return max(0, kills-c.kills)
}

// locate reads /proc/self/cgroup, whose lines are of version 1 or 2:
//
//	4:memory:/user.slice
//	0::/user.slice/session-7.scope
func locate(membership string) (mount, group, file string) {
	for controllers, path := range procfs.Memberships(membership) {
		switch {
		case slices.Contains(strings.Split(controllers, ","), "memory"):
			return root + "/memory", path, "memory.oom_control"
		case controllers == "":
			group = path
		}
	}
	return root, group, "memory.events"
}

func parent(group string) string {
	if above := path.Dir(group); above != group {
		return above
	}
	return ""
}

// readKills finds the line "oom_kill 2", which both versions have.
func readKills(file string) (int, bool) {
	content, _ := os.ReadFile(file)
	for line := range strings.Lines(string(content)) {
		if number, found := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); found {
			kills, err := strconv.Atoi(number)
			return kills, err == nil
		}
	}
	return 0, false
}
