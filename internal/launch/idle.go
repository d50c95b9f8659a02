package launch

import (
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// idleLimits are what may end the job for doing no work.
func idleLimits(r Request, _ Lease) (limits []monitor.IdleLimit) {
	if r.IdleTimeout > 0 {
		limits = append(limits, monitor.IdleLimit{Timeout: r.IdleTimeout, Name: "--idle-timeout " + text.Duration(r.IdleTimeout)})
	}
	return limits
}
