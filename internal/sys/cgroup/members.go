package cgroup

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Members reads every cgroup.procs at and below dir.
func Members(dir string) (pids []int) {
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
