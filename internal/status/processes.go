package status

import (
	"slices"
	"strings"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/users"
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
	State   cleanup.State `json:"state"`
	Age     *int64        `json:"age_seconds"`
	JobID   *string       `json:"job_id"`
	JobName *string       `json:"job_name"`

	uid      int
	resident bool
}

func (p Process) bytes() int64 { return valueOf(p.Used) }

// A holder is a process, and the job that it is part of, if any.
type holder struct {
	cleanup.Holder
	job jobLabel
}

type jobLabel struct {
	ID   string
	Name *string
}

func holdersOf(snapshot placement.Snapshot, state ledger.State, claims []placement.Claim) (holders []holder) {
	jobs := jobsByPID(state, claims)
	for _, h := range cleanup.Holders(snapshot, Leftovers(state)) {
		holders = append(holders, holder{h, jobs[h.ID.PID]})
	}
	return holders
}

func jobsByPID(state ledger.State, claims []placement.Claim) map[int]jobLabel {
	jobs := map[int]jobLabel{}
	for _, e := range state.Abandoned {
		for _, id := range e.Leftovers() {
			jobs[id.PID] = labelOf(e)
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
	return jobs
}

func labelOf(e ledger.Entry) jobLabel { return jobLabel{e.ID, nonEmpty(e.Name)} }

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
		PID: h.ID.PID, Command: nonEmpty(CommandLine(h.Command)), Used: Known(bytes), State: h.State,
		JobID: nonEmpty(h.job.ID), JobName: h.job.Name, uid: h.User, resident: h.Resident,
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
