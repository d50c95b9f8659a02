package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/ui/text"
)

// why completes the phrase "GPU 2 ..." for a GPU that does not fit.
func (r Request) why(l load) string {
	switch r.obstacle(l) {
	case faulty:
		return string(l.gpu.Fault)
	case unreadable:
		return "does not report its memory"
	case partitioned:
		return "is a MIG instance, and a job can use only one"
	case tooSmall:
		if l.capacity < l.gpu.Free+l.gpu.Used {
			return fmt.Sprintf("has only the %s that the enclosing job reserved", text.Bytes(l.capacity))
		}
		return fmt.Sprintf("has only %s in all", text.Bytes(l.capacity))
	case unknowable:
		return "does not list its processes, so it is never known to be idle"
	case claimed:
		return "is held exclusively by another job"
	case singleUser:
		return "is in exclusive compute mode, and taken"
	case notIdle:
		return l.whyBusy()
	case tooFull:
		return "has only " + l.offer()
	case awaited:
		return "is held back for a queued job"
	case none:
	}
	return "has " + l.offer()
}

func (l load) whyBusy() string {
	switch {
	case l.claims > 0:
		return "is claimed by " + text.Count(l.claims, "job", "jobs")
	case l.occupied:
		return "runs a compute process"
	}
	return fmt.Sprintf("has %s in use", text.Bytes(l.gpu.Used))
}

func (l load) offer() string {
	if reserved := l.gpu.Free - l.available; reserved > 0 {
		return fmt.Sprintf("%s free (%s more is reserved)", text.Bytes(l.available), text.Bytes(reserved))
	}
	return text.Bytes(l.available) + " free"
}

func (r Request) explain(l load, picked []*load) string {
	reason := r.why(l)
	if r.obstacle(l) != none {
		return reason
	}
	if l.sharers > 0 {
		reason += ", shared with " + text.Count(l.sharers, "starting job", "starting jobs")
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
	rival := slices.MinFunc(picked, func(a, b *load) int { return cmp.Compare(a.score(), b.score()) })
	switch {
	case len(picked) > 1 && l.gpu.Name != rival.gpu.Name:
		return reason + ": another model than those chosen"
	case rival.score()-l.score() >= l.tieMargin():
		return reason + ": less than GPU " + rival.gpu.Label()
	case l.busyness() > rival.busyness():
		return reason + ": a near tie, and busier than GPU " + rival.gpu.Label()
	case len(picked) > 1:
		return reason + ": a near tie, and no better connected"
	}
	return reason + ": a near tie, which goes to the higher index"
}

func (r Request) refuse(offered []*load) *Refusal {
	var short []*load
	var lasting, passing []string
	fits := 0
	for _, l := range offered {
		line := "GPU " + l.gpu.Label() + " " + r.why(*l)
		switch o := r.obstacle(*l); {
		case o == none:
			fits++
		case o.lasting():
			lasting = append(lasting, line)
		case o == tooFull:
			short = append(short, l)
		default:
			passing = append(passing, line)
		}
	}

	if !r.possible(offered) {
		reason := fmt.Sprintf("this machine cannot give %s", r)
		if len(lasting) == 0 {
			return &Refusal{Never: true, Reason: fmt.Sprintf("%s: the choice is limited to %s", reason, text.Count(len(offered), "GPU", "GPUs"))}
		}
		return &Refusal{Never: true, Reason: reason + ": " + text.List(lasting, 3)}
	}
	var parts []string
	switch {
	case r.count() > 1:
		parts = append(parts, fmt.Sprintf("the job needs %s, and %d can be had", r, fits))
	case r.Exclusive:
		parts = append(parts, "there is no "+strings.TrimPrefix(r.String(), "an "))
	default:
		parts = append(parts, fmt.Sprintf("no GPU has %s free", r.Need))
	}
	if len(short) > 0 && fits == 0 {
		l := slices.MaxFunc(short, func(a, b *load) int { return cmp.Compare(a.available, b.available) })
		parts = append(parts, fmt.Sprintf("the freest is GPU %s with %s", l.gpu.Label(), strings.Replace(l.offer(), " free", "", 1)))
	}
	if len(passing) > 0 {
		parts = append(parts, text.List(passing, 2))
	}
	return &Refusal{Reason: strings.Join(parts, "; ")}
}
