package proc

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/procfs"
)

// Owner returns the effective user of pid, who owns /proc/PID.
func Owner(pid int) (uid int, ok bool) {
	if !Usable() {
		return 0, false
	}
	var dir unix.Stat_t
	err := unix.Stat(procfs.Path(pid, ""), &dir)
	return int(dir.Uid), err == nil
}

// Cgroups returns the text of /proc/PID/cgroup.
func Cgroups(pid int) string {
	var buf [1024]byte
	content, _ := procfs.Read(pid, "cgroup", buf[:])
	return string(content)
}

// WaitChannel reads from /proc/PID/wchan the kernel function in which pid sleeps.
func WaitChannel(pid int) string {
	content, _ := procfs.Read(pid, "wchan", nil)
	return string(content)
}

// HostMemory reads MemTotal and MemAvailable from /proc/meminfo:
//
//	MemAvailable:   23981476 kB
func HostMemory() (total, available int64, ok bool) {
	content, _ := procfs.ReadFile("/proc/meminfo", nil)
	for line := range strings.Lines(string(content)) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		kib, _ := strconv.ParseInt(fields[1], 10, 64)
		switch fields[0] {
		case "MemTotal:":
			total = kib << 10
		case "MemAvailable:":
			available, ok = kib<<10, true
		}
	}
	return total, available, ok
}
