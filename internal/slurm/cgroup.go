package slurm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/sys/cgroup"
)

// members lists the processes in the job's cgroups below root, if any are left.
// own is the hook's /proc/self/cgroup. Asking each process instead would take
// longer than all the rest of a hook.
func (j Job) members(root, own string) (pids []int) {
	v1 := fmt.Sprintf("*/slurm*/uid_%d/job_%s", j.UID, j.ID)
	for _, pattern := range append(j.v2Patterns(own), v1) {
		dirs, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, dir := range dirs {
			pids = append(pids, cgroup.Members(dir)...)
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

func distinct(pids []int) []int { return slices.Compact(slices.Sorted(slices.Values(pids))) }
