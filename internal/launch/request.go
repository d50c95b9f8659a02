package launch

import (
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/mend"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// defaultNeed is what a job with no size must find free.
const defaultNeed = text.GiB

// A Request is a job to launch: its spec, and what has been looked up for it.
type Request struct {
	report.Job
	job.Admission
	// Path is the command's program.
	Path string

	// past is what earlier attempts have left, and pause how long to wait after the last.
	past  mend.Past
	pause time.Duration
}

func (r Request) reportFile() report.File { return report.File(r.Report) }
func (r Request) naming() machine.Naming  { return machine.Naming(r.Naming) }

func filterOf(g job.GPUs) machine.Filter {
	return machine.Filter{Devices: g.Devices, Exclude: g.Exclude, Model: g.Model}
}

// reservation is what to ask of the machine.
func (r Request) reservation() machine.Request {
	m := machine.Request{
		ID: r.ID, Name: r.Name, Command: r.Command, TimeLimit: r.TimeLimit,
		Filter: filterOf(r.GPUs), Count: r.Count, Need: placement.Size{Bytes: defaultNeed},
		Exclusive: r.WantsIdle(), AmongSiblings: r.WantsIdle() && !r.Exclusive,
		Wait: r.Wait, DryRun: len(r.Command) == 0, Admitted: r.Admitted, LastRules: r.LastRules, AwaitsDriver: !r.AllowCPU,
		// One timeout is for killed processes to die, and one for their memory.
		EndsWithin: r.Grace + 2*r.VerifyTimeout,
	}
	if r.Size != nil {
		m.Need = *r.Size
		m.Reserve = m.Need != placement.Size{}
	}
	if r.Wait && r.WaitTimeout != job.NoTimeout {
		m.Deadline = r.Queued.Add(r.WaitTimeout)
	}
	return r.restarting(m)
}
