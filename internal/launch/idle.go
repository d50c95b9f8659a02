package launch

import (
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// idleLimits are what may end the job for doing no work.
func idleLimits(r Request, lease Lease) (limits []monitor.IdleLimit) {
	if r.IdleTimeout > 0 {
		limits = append(limits, monitor.IdleLimit{Timeout: r.IdleTimeout, Name: "--idle-timeout " + text.Duration(r.IdleTimeout)})
	}
	if house := lease.Limits.IdleTimeout; house.Value > 0 {
		limits = append(limits, monitor.IdleLimit{Timeout: house.Value, Name: house.Rule, WantedBy: lease.wantedBy})
	}
	return limits
}

func (l Lease) wantedBy(sample placement.Snapshot) (waiter string, wanted bool) {
	job, wanted := l.OfferIdle(sample)
	if !wanted {
		return "", false
	}
	return users.Name(job.User) + "'s job " + job.ID, true
}
