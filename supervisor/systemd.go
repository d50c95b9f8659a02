package supervisor

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/sig"
)

// stopsUnit spots systemd's SIGTERM, as at a shutdown. The keeper is no unit's main
// process, so it gets one only if all in its cgroup do.
func stopsUnit(e sig.Event) bool {
	if e.Signal != unix.SIGTERM {
		return false
	}
	sender, err := proc.ReadStat(e.Sender)
	return err == nil && sender.Name == "systemd"
}

// takeUnitAsSignalled spares the job a second SIGTERM. That would kill a trainer whose
// handler has restored the default, or start its save again.
func (t *tree) takeUnitAsSignalled() {
	s := &t.grace.shutdown
	if s.signalled == nil {
		s.signalled = map[proc.ID]bool{}
	}
	unit := proc.Cgroups(os.Getpid())
	for _, p := range t.everyone() {
		if proc.Cgroups(p.PID) == unit {
			s.signalled[p.ID] = true
		}
	}
}
