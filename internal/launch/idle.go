package launch

import (
	"time"

	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// idleLimits are what may end the job for doing no work.
func idleLimits(r Request, lease Lease) (limits []monitor.IdleLimit) {
	var warmUp time.Duration
	if r.WarmUpGiven {
		warmUp = r.WarmUp
	}
	if r.IdleTimeout > 0 {
		limits = append(limits, monitor.IdleLimit{Timeout: r.IdleTimeout, WarmUp: warmUp, Name: "--idle-timeout " + text.Duration(r.IdleTimeout)})
	}
	if house := lease.Limits.IdleTimeout; house.Value > 0 {
		limits = append(limits, monitor.IdleLimit{Timeout: house.Value, WarmUp: warmUp, Name: house.Rule, WantedBy: lease.wantedBy})
	}
	return limits
}

func (l Lease) wantedBy() (waiter string, wanted bool) {
	job, wanted := l.OfferIdle()
	if !wanted {
		return "", false
	}
	return users.Name(job.User) + "'s job " + job.ID, true
}
