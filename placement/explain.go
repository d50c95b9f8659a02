package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// why completes the phrase "GPU 2 ..." for a GPU that does not fit.
func (r Request) why(l load) string {
	switch r.obstacle(l) {
	case faulty:
		return string(l.gpu.Fault)
	case memoryUnknown:
		return "does not report its memory"
	case singleInstance:
		return "is a MIG instance, and a job can use only one with this driver"
	case tooSmall:
		return l.whyTooSmall()
	case idlenessUnknown:
		return "does not list its processes, so it is never known to be idle"
	case parentShares:
		return "is not the enclosing job's alone; give that one --exclusive too"
	case failing:
		return "is failing"
	case heldExclusively:
		return "is held exclusively by another job"
	case singleProcess:
		return "is in exclusive compute mode, and taken"
	case notIdle:
		return l.whyBusy()
	case tooFull:
		return "has only " + l.offer()
	case heldBack:
		return "is held back for a queued job"
	case none:
	}
	return "has " + l.offer()
}

func (l load) whyTooSmall() string {
	capacity := text.Bytes(l.capacity)
	if l.capacity == l.gpu.usable() {
		return fmt.Sprintf("has only %s in all", capacity)
	}
	if l.parent != nil && l.gpu.Held(l.parent.owns) == 0 {
		return fmt.Sprintf("has only the %s that the enclosing job reserved", capacity)
	}
	return fmt.Sprintf("has only the %s that the enclosing job has left", capacity)
}

func (l load) whyBusy() string {
	switch {
	case l.jobs > 0:
		return "is claimed by " + text.Count(l.jobs, "job", "jobs")
	case l.computing:
		return "runs a compute process"
	}
	return fmt.Sprintf("has %s in use", text.Bytes(l.gpu.Used))
}

func (l load) offer() string { return text.Bytes(l.available) + " free" + l.reservedNote() }

func (l load) reservedNote() string {
	reserved := l.gpu.Free - l.available
	if reserved <= 0 {
		return ""
	}
	return fmt.Sprintf(" (%s more is reserved)", text.Bytes(reserved))
}

// explain completes the phrase "GPU 2 ..." with why it won or lost.
func (r Request) explain(l load, picked []*load) string {
	reason := r.why(l)
	if r.obstacle(l) != none {
		return reason
	}
	if l.starting > 0 {
		reason += ", shared with " + text.Count(l.starting, "starting job", "starting jobs")
	}
	if l.gpu.Marked > 0 {
		reason += ", " + text.Bytes(l.gpu.Marked) + " of it just chosen with no command"
	}
	if l.gpu.Utilization != Unknown {
		reason += fmt.Sprintf(", %d%% busy", l.gpu.Utilization)
	}
	if picked == nil {
		return reason + ": it fits, but too few do"
	}
	if slices.ContainsFunc(picked, func(p *load) bool { return p.gpu.UUID == l.gpu.UUID }) {
		return reason + ": chosen"
	}
	if slices.ContainsFunc(picked, func(p *load) bool { return p.gpu.SharesMemory(l.gpu) }) {
		return reason + ": it shares that memory with a chosen instance"
	}
	rival := slices.MinFunc(picked, func(a, b *load) int { return cmp.Compare(a.score(), b.score()) })
	switch {
	case len(picked) > 1 && l.gpu.Name != rival.gpu.Name:
		return reason + ": another model than those chosen"
	case rival.score()-l.score() >= l.tieMargin(), l.gpu.Marked > rival.gpu.Marked:
		return reason + ": less than GPU " + rival.gpu.Label()
	case l.utilization() > rival.utilization():
		return reason + ": a near tie, and busier than GPU " + rival.gpu.Label()
	case len(picked) > 1:
		return reason + ": a near tie, and no better connected"
	}
	return reason + ": a near tie, which goes to the higher index"
}

func (r Request) refuse(offered []*load) *Refusal {
	if !r.possible(offered) {
		return &Refusal{Never: true, Reason: r.whyNever(offered)}
	}
	return &Refusal{Reason: r.whyNotNow(offered)}
}

// whyEach says "GPU 2 ..." of each GPU whose obstacle matches.
func (r Request) whyEach(offered []*load, match func(obstacle) bool) []string {
	var reasons []string
	for _, l := range offered {
		if match(r.obstacle(*l)) {
			reasons = append(reasons, "GPU "+l.gpu.Label()+" "+r.why(*l))
		}
	}
	return reasons
}

func (r Request) whyNever(offered []*load) string {
	reasons := r.whyEach(offered, obstacle.lasting)
	if len(reasons) > 0 {
		return fmt.Sprintf("this machine cannot give %s: %s", r, text.List(reasons, 3))
	}
	choice := text.Count(len(onePerMemory(offered)), "GPU", "GPUs")
	if len(onePerMemory(offered)) < len(offered) {
		choice += ", since compute instances of one GPU instance count once"
	}
	return fmt.Sprintf("this machine cannot give %s: the choice is limited to %s", r, choice)
}

func (r Request) whyNotNow(offered []*load) string {
	fits := len(r.fitting(offered))
	var parts []string
	switch {
	case r.count() > 1:
		parts = append(parts, fmt.Sprintf("the job needs %s, and %d can be had", r, fits))
	case r.Exclusive:
		parts = append(parts, "there is no "+strings.TrimPrefix(r.String(), "an "))
	default:
		parts = append(parts, fmt.Sprintf("no GPU has %s free", r.Need))
	}

	full := lists.Filter(offered, func(l *load) bool { return r.obstacle(*l) == tooFull })
	if len(full) > 0 && fits == 0 {
		freest := slices.MaxFunc(full, func(a, b *load) int { return cmp.Compare(a.available, b.available) })
		parts = append(parts, fmt.Sprintf("the freest is GPU %s with %s%s", freest.gpu.Label(), text.Bytes(freest.available), freest.reservedNote()))
	}
	taken := r.whyEach(offered, func(o obstacle) bool { return o != none && o != tooFull && !o.lasting() })
	if len(taken) > 0 {
		parts = append(parts, text.List(taken, 2))
	}
	return strings.Join(parts, "; ")
}
