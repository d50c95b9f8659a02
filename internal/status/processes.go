package status

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// maxCommand bounds the bytes of a command line.
const maxCommand = 4096

// A Process is a holder, on one GPU.
type Process struct {
	PID     int           `json:"pid"`
	User    *string       `json:"user"`
	Command *string       `json:"command"`
	Used    *int64        `json:"used_bytes"`
	State   holding.State `json:"state"`
	Age     *int64        `json:"age_seconds"`
	JobID   *string       `json:"job_id"`
	JobName *string       `json:"job_name"`
	// Resident marks the desktop and the MPS server.
	Resident bool `json:"resident"`

	uid int
}

func (p Process) bytes() int64 { return valueOf(p.Used) }

// A holder is a process, and the job that it is part of, if any.
type holder struct {
	holding.Holder
	job jobLabel
}

// owner is the user of its job, if it has one. A container's processes may run as another.
func (h holder) owner() int {
	if h.job.ID != "" {
		return h.job.User
	}
	return h.User
}

type jobLabel struct {
	ID   string
	Name *string
	User int
}

func holdersOf(snapshot placement.Snapshot, state ledger.State, claims []placement.Claim) []holder {
	jobs := map[int]jobLabel{} // by PID
	var leftovers []proc.ID
	for _, e := range state.Abandoned {
		for _, id := range e.LeftoversToShow() {
			jobs[id.PID] = labelOf(e)
			leftovers = append(leftovers, id)
		}
	}
	for _, c := range claims {
		i := slices.IndexFunc(state.Jobs, func(e ledger.Entry) bool { return e.ID == c.ID && e.User == c.User })
		if i < 0 {
			continue
		}
		for _, pid := range c.PIDs {
			jobs[pid] = labelOf(state.Jobs[i])
		}
	}
	return lists.Map(holding.Holders(snapshot, leftovers), func(h holding.Holder) holder { return holder{h, jobs[h.ID.PID]} })
}

func labelOf(e ledger.Entry) jobLabel { return jobLabel{e.ID, text.OrNull(e.Name), e.User} }

func processesOn(g placement.GPU, holders []holder) []Process {
	processes := []Process{}
	for _, h := range holders {
		for _, use := range h.Uses {
			if use.GPU.Label() == g.Label() {
				processes = append(processes, h.process(use.Bytes))
			}
		}
	}
	return processes
}

func (h holder) process(bytes int64) Process {
	p := Process{
		PID: h.ID.PID, Command: text.OrNull(CommandLine(h.Command)), Used: ifKnown(bytes), State: h.State,
		JobID: text.OrNull(h.job.ID), JobName: h.job.Name, uid: h.owner(), Resident: h.Resident,
	}
	if h.User != placement.Unknown {
		p.User = new(users.Name(h.User))
	}
	if h.ID.Start != 0 {
		p.Age = new(int64(h.ID.Age().Seconds()))
	}
	return p
}

// CommandLine joins a process's arguments.
func CommandLine(args []string) string {
	line := strings.Join(args, " ")
	return line[:min(len(line), maxCommand)]
}
