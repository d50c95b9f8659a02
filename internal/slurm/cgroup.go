package slurm

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// members lists the processes in the job's cgroups below root, if any are left.
// own is the hook's /proc/self/cgroup. Asking each process instead would take
// longer than all the rest of a hook.
func (j Job) members(root, own string) (pids []int) {
	v1 := fmt.Sprintf("*/slurm*/uid_%d/job_%s", j.UID, j.ID)
	for _, pattern := range append(j.v2Patterns(own), v1) {
		dirs, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, dir := range dirs {
			pids = append(pids, cgroupProcs(dir)...)
		}
	}
	return distinct(pids)
}

// v2Patterns are where the job's cgroup may be. Slurm's scope is in a slice
// beside the hook's own cgroup, or beside one of its parents.
func (j Job) v2Patterns(own string) (patterns []string) {
	names := []string{"job_" + j.ID}
	if j.SLUID != "" {
		names = append(names, j.SLUID)
	}
	_, path, _ := strings.Cut("\n"+own, "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	path = filepath.Clean("/" + path)
	for {
		for _, above := range []string{path, path + "/*", "unified" + path + "/*"} {
			for _, name := range names {
				patterns = append(patterns, filepath.Join(above, "*slurmstepd.scope", name))
			}
		}
		if path == "/" {
			return patterns
		}
		path = filepath.Dir(path)
	}
}

// cgroupProcs reads every cgroup.procs at and below dir.
func cgroupProcs(dir string) (pids []int) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) != "cgroup.procs" {
			return nil
		}
		list, _ := os.ReadFile(path)
		for word := range strings.FieldsSeq(string(list)) {
			// A process of another PID namespace is listed as 0.
			if pid, _ := strconv.Atoi(word); pid > 0 {
				pids = append(pids, pid)
			}
		}
		return nil
	})
	return pids
}

func distinct(pids []int) []int { return slices.Compact(slices.Sorted(slices.Values(pids))) }
