package procfs

import (
	"iter"
	"strings"
)

// Memberships yields the controllers and the path of each line of /proc/PID/cgroup. A line
// of version 2 has no controllers:
//
//	4:cpu,cpuacct:/user.slice
//	0::/user.slice/session-7.scope
func Memberships(content string) iter.Seq2[string, string] {
	return func(yield func(controllers, path string) bool) {
		for line := range strings.Lines(content) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) == 3 && !yield(fields[1], fields[2]) {
				return
			}
		}
	}
}
