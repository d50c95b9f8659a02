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

// cgroupJob returns the job ID or SLUID in the text of /proc/PID/cgroup:
//
//	6:freezer:/slurm_n1/uid_1000/job_7/step_0
//	0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0
//	0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0
func cgroupJob(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		path := strings.Split(fields[len(fields)-1], "/")
		// Users can make cgroups of any name in their own slice.
		if len(fields) < 3 || slices.Contains(path, "user.slice") {
			continue
		}
		for i := 1; i < len(path); i++ {
			v2 := strings.HasSuffix(path[i-1], "slurmstepd.scope")
			v1 := i > 1 && strings.HasPrefix(path[i-1], "uid_") && (path[i-2] == "slurm" || strings.HasPrefix(path[i-2], "slurm_"))
			if id, ok := strings.CutPrefix(path[i], "job_"); ok && isNumber(id) && (v1 || v2) {
				return id
			}
			if v2 && isSLUID(path[i]) {
				return path[i]
			}
		}
	}
	return ""
}

func isSLUID(s string) bool {
	return len(s) == 14 && s[0] == 's' && strings.Trim(s[1:], "0123456789ABCDEFGHJKMNPQRSTVWXYZ") == ""
}

// members lists the processes in the job's cgroups below root, if any are left.
// own is the hook's /proc/self/cgroup. Asking each process instead would take
// longer than all the rest of a hook.
func (j Job) members(root, own string) (pids []int) {
	patterns := []string{fmt.Sprintf("*/slurm*/uid_%d/job_%s", j.UID, j.ID)}
	// The scope is in a slice beside slurmd's, or beside one of its parents.
	_, path, _ := strings.Cut("\n"+own, "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	for path = filepath.Clean("/" + path); ; path = filepath.Dir(path) {
		for _, name := range []string{"job_" + j.ID, j.SLUID} {
			for _, above := range []string{path, path + "/*", "unified" + path + "/*"} {
				if name != "" {
					patterns = append(patterns, filepath.Join(above, "*slurmstepd.scope", name))
				}
			}
		}
		if path == "/" {
			break
		}
	}
	for _, pattern := range patterns {
		dirs, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, dir := range dirs {
			pids = append(pids, cgroupProcs(dir)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(pids)))
}

func cgroupProcs(dir string) (pids []int) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "cgroup.procs" {
			list, _ := os.ReadFile(path)
			for word := range strings.FieldsSeq(string(list)) {
				if pid, _ := strconv.Atoi(word); pid > 0 {
					pids = append(pids, pid)
				}
			}
		}
		return nil
	})
	return pids
}
