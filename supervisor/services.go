package supervisor

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/service"
)

// A job that starts a container may adopt the processes that serve it. Shared ones
// are no part of the job. The others get no signal while the container needs them,
// and its monitor gets none at all.

// leavesAlone reports whether p and all below it are to have no signal.
func (t terms) leavesAlone(p proc.Stat) bool {
	kind := service.Of(p)
	return kind == service.Shared || kind == service.Cleanup || t.keeps(p)
}

// serviceOf takes a child. A service that we can adopt has left the job's group, and
// asking for that is far quicker than reading /proc.
func (t *tree) serviceOf(child int) service.Kind {
	// A child that keeps changing its PID would outrun even that.
	if !t.killing.began.IsZero() && !t.killing.amongServices {
		return service.None
	}
	group, err := unix.Getpgid(child)
	if err != nil || group == t.top {
		return service.None
	}
	p, err := proc.ReadStat(child)
	if err != nil || p.Dead() {
		return service.None
	}
	return service.Of(p)
}

func (t *tree) hasServices() bool {
	for child := range proc.OwnChildren() {
		if t.serviceOf(child) != service.None {
			return true
		}
	}
	return false
}

func endsByItself(p proc.Stat) bool { return service.Of(p).EndsByItself() }

// standsBy reports whether the signal is to go past m. Its own forwarding would
// reach a container's first process only, whose end is that of all.
func standsBy(m *member) bool {
	isInit := m.service == service.Init && m.signals.Init && len(m.children) > 0
	return isInit || m.service.EndsByItself()
}

// endsItsNamespace reports whether m's death may end an init, and so all that is below m.
func endsItsNamespace(m *member) bool {
	for above := m.parent; above != nil; above = above.parent {
		if above.signals.Init {
			return len(m.children) > 0
		}
	}
	return false
}

func (s snapshot) hasContainer() bool {
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.service == service.Monitor })
}

// attends reports whether m may still be serving a container.
func (r *round) attends(m *member) bool {
	rec := r.records[m.ID]
	return rec.role == unasked && r.now.Before(rec.attendsUntil)
}
