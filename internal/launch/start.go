package launch

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// DefaultWarmUp is how long a job takes to settle, unless its owner knows better.
const DefaultWarmUp = time.Minute

// sayStart writes the start line, and then warns of what will not work as asked.
func (l Launcher) sayStart(r Request, g machine.Grant, start report.Start) {
	l.Log.Info("start", startLine(r, g), start.Values()...)
	for _, w := range slices.Concat(optionWarnings(r, g), commandWarnings(r), podmanWarnings(r.Command), overrideWarnings(r.Command)) {
		l.warn(w)
	}
}

func startLine(r Request, g machine.Grant) string {
	if r.Count == 0 {
		return "using no GPU"
	}
	if len(g.GPUs) == 0 {
		return "no GPU is available; going ahead without one"
	}
	var models []string
	for _, gpu := range g.GPUs {
		if gpu.Name != "" {
			models = append(models, gpu.Model())
		}
	}
	about := text.Tally(models) + ", " + text.Bytes(leastAvailable(g.Choice)) + " free"
	if len(g.GPUs) > 1 {
		about += " each"
	}
	if reserved := g.Shares[0].Reserved; reserved > 0 && g.Claimed {
		about += ", " + text.Bytes(reserved) + " reserved"
	}
	return fmt.Sprintf("using %s (%s)%s%s", placement.Describe(g.GPUs...), about, g.Among.Note(), imposedLimit(g.Limits.TimeLimit))
}

// imposedLimit names a time limit that the user did not set.
func imposedLimit(limit machine.Limit) string {
	if limit.Rule == "" {
		return ""
	}
	return fmt.Sprintf(", with a time limit of %s (%s)", text.Duration(limit.Value), limit.Rule)
}

func leastAvailable(c placement.Choice) int64 {
	chosen := placement.UUIDs(c.GPUs)
	least := c.GPUs[0].Free
	for _, rating := range c.Ratings {
		if slices.Contains(chosen, rating.GPU.UUID) {
			least = min(least, rating.Available)
		}
	}
	return least
}

// optionWarnings names the options that cannot work on this machine. The monitor
// speaks for --max-memory, which may also stop working later.
func optionWarnings(r Request, g machine.Grant) (list []machine.Warning) {
	const unmeasured = "the driver does not say how much the job holds"
	onGPU := len(g.GPUs) > 0
	hasJob := len(r.Command) > 0
	blind := onGPU && hasJob && !monitor.CanMeasure(g.Before, g.GPUs)
	if onGPU && r.naming() == machine.ByIndex && !g.Before.IndicesSafe() {
		list = append(list, machine.Warning{Kind: "ids", Text: "on this machine an index may name another GPU, or none; leave out --ids index"})
	}
	if blind && r.LearnSize {
		list = append(list, machine.Warning{Kind: "auto", Text: "--min-free auto will learn nothing from this run: " + unmeasured})
	}
	onlyForNotes := r.WarmUp != DefaultWarmUp && !r.Detached() && r.IdleTimeout == 0
	if blind && onlyForNotes {
		list = append(list, machine.Warning{Kind: "warm-up", Text: "--warm-up has no effect, as there will be no notes: " + unmeasured})
	}
	if hasJob && len(r.Keep) > 0 && !proc.Usable() {
		list = append(list, machine.Warning{Kind: "keep", Text: "--keep cannot spare anything: /proc does not show this PID namespace"})
	}
	return list
}

// commandWarnings names the commands that take their work out of the job.
func commandWarnings(r Request) (list []machine.Warning) {
	if program, form, found := delegation(r.Command); found {
		text := program + " hands its work to a daemon outside the job, which gpurun cannot place, end or verify"
		list = append(list, machine.Warning{Kind: "daemon", Text: text, Hint: form})
	}
	if setsidReturnsAtOnce(r.Command) && !r.WaitChildren {
		text := "setsid returns at once here, and gpurun then ends what it started"
		list = append(list, machine.Warning{Kind: "setsid", Text: text, Hint: "write 'setsid -w'"})
	}
	return list
}
