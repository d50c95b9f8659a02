package launch

import (
	"runtime"

	"github.com/gpurun/gpurun/internal/machine"
)

// cores heeds the affinity and a container's quota. It is read before New lowers it.
var cores = min(runtime.GOMAXPROCS(0), runtime.NumCPU())

// threadsFor returns a run's share of the cores, or 0 if it has them to itself. Each of
// its GPUs may have a worker that takes that many, as under torchrun.
func threadsFor(r Request, g machine.Grant, cores int) int {
	runs := min(r.Row.Among, placesFor(r, g, cores))
	if r.MaxRunning > 0 {
		runs = min(runs, r.MaxRunning)
	}
	if runs <= 1 {
		return 0
	}
	return max(1, cores/(runs*max(1, len(g.GPUs))))
}

// placesFor returns how many such runs the machine could have at once.
func placesFor(r Request, g machine.Grant, cores int) int {
	if len(g.GPUs) == 0 {
		return max(cores, r.MaxRunning)
	}
	shares := 0
	for _, gpu := range g.Among.GPUs {
		switch reserved := g.Shares[0].Reserved; {
		case r.WantsIdle():
			shares++
		case reserved > 0:
			shares += int(max(0, gpu.Total) / reserved)
		default:
			return r.Row.Among
		}
	}
	return shares / len(g.GPUs)
}
