package rig

import (
	"os"
	"strconv"
	"syscall"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

// Processes returns all that run as the machine's throw-away user. The test has started
// each of them, since nothing else has that ID.
func (m *Machine) Processes() []proc.Stat {
	m.T.Helper()
	if m.UID == 0 {
		m.T.Fatal("only a throw-away user's processes are the test's own")
	}
	var own []proc.Stat
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		s, err := proc.ReadStat(pid)
		if err != nil {
			continue
		}
		// In this order, a PID that is used again in between names a dead process.
		if info, err := entry.Info(); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == m.UID && s.Alive() {
			own = append(own, s)
		}
	}
	return own
}
