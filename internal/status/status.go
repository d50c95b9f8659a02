// Package status gathers what `gpurun status` shows, and draws it.
package status

import (
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/placement"
)

// maxCommand bounds the bytes of a command line.
const maxCommand = 4096

// Status is a machine's GPUs, jobs and queue. Unknown figures are nil.
type Status struct {
	Schema int   `json:"schema"`
	GPUs   []GPU `json:"gpus"`
	Jobs   []Job `json:"jobs"`
	Queue  []Job `json:"queue"`
	// Leftovers are all of them, including those that are on no GPU.
	Leftovers []Process `json:"leftovers"`
	// ForeignPIDs means that the driver's PIDs are another namespace's.
	ForeignPIDs bool `json:"foreign_pids"`

	holders []cleanup.Holder
}

// A GPU is a card or a MIG instance.
type GPU struct {
	Index       int       `json:"index"`
	Label       string    `json:"label"`
	UUID        string    `json:"uuid"`
	Name        string    `json:"name"`
	Problem     *string   `json:"problem"`
	Total       *int64    `json:"total_bytes"`
	Used        *int64    `json:"used_bytes"`
	Free        *int64    `json:"free_bytes"`
	Available   *int64    `json:"available_bytes"`
	Ownerless   *int64    `json:"ownerless_bytes"`
	Utilization *int64    `json:"utilization_percent"`
	Exclusive   bool      `json:"exclusive"`
	Processes   []Process `json:"processes"`

	source placement.GPU
}

// A Process is a holder, on one GPU.
type Process struct {
	PID     int           `json:"pid"`
	User    *string       `json:"user"`
	Command *string       `json:"command"`
	Used    *int64        `json:"used_bytes"`
	State   cleanup.State `json:"state"`
	Age     *int64        `json:"age_seconds"`
}

// A Job is running or queued. A queued one has no GPUs yet.
type Job struct {
	ID        string    `json:"id"`
	PID       *int64    `json:"pid"`
	User      string    `json:"user"`
	Since     time.Time `json:"since"`
	UUIDs     []string  `json:"gpu_uuids"`
	Reserved  *int64    `json:"reserved_bytes"`
	Exclusive bool      `json:"exclusive"`
	Command   *string   `json:"command"`
	Wants     string    `json:"wants,omitempty"`
	Suspended bool      `json:"suspended"`

	uid int
}

// Known turns placement.Unknown into nil.
func Known(n int64) *int64 {
	if n == placement.Unknown {
		return nil
	}
	return &n
}

func nonEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// Leftovers returns what is proven to remain of all abandoned jobs.
func Leftovers(state ledger.State) (ids []cleanup.ProcessID) {
	for _, e := range state.Abandoned {
		ids = append(ids, e.Leftovers()...)
	}
	return ids
}

// Gather looks up the processes of a snapshot and of the ledger.
func Gather(snapshot placement.Snapshot, state ledger.State) Status {
	s := Status{Schema: 1, GPUs: []GPU{}, Jobs: []Job{}, Queue: []Job{}, Leftovers: []Process{}, ForeignPIDs: snapshot.ForeignPIDs}
	claims := state.Claims(snapshot)
	at := map[string]int{}
	for i, g := range snapshot.GPUs {
		at[g.UUID] = i
		s.GPUs = append(s.GPUs, gpuOf(snapshot, g, claims))
	}
	s.holders = cleanup.Holders(snapshot, Leftovers(state))
	for _, h := range s.holders {
		if h.State == cleanup.Leftover {
			s.Leftovers = append(s.Leftovers, processOf(h, placement.Unknown))
		}
		for _, use := range h.Uses {
			g := &s.GPUs[at[use.GPU.UUID]]
			g.Processes = append(g.Processes, processOf(h, use.Bytes))
		}
	}
	for _, e := range state.Jobs {
		s.Jobs = append(s.Jobs, runningJob(e))
	}
	for _, p := range state.Places(snapshot) {
		s.Queue = append(s.Queue, queuedJob(p.Entry))
	}
	return s
}

func runningJob(e ledger.Entry) Job {
	var largest int64
	for _, share := range e.Shares {
		largest = max(largest, share.Reserved)
	}
	job := jobOf(e)
	job.Reserved = &largest
	return job
}

// queuedJob leaves a reservation in percent unknown, since it depends on the card.
func queuedJob(e ledger.Entry) Job {
	job, r := jobOf(e), e.Request()
	job.Wants = r.String()
	switch {
	case !r.Reserve:
		job.Reserved = new(int64(0))
	case r.Need.Fraction == 0:
		job.Reserved = &r.Need.Bytes
	}
	return job
}

func gpuOf(snapshot placement.Snapshot, g placement.GPU, claims []placement.Claim) GPU {
	out := GPU{
		Index: g.Index, Label: g.Label(), UUID: g.UUID, Name: g.Name, Problem: nonEmpty(string(g.Fault)),
		Total: Known(g.Total), Used: Known(g.Used), Free: Known(g.Free), Available: Known(snapshot.Available(g, claims)),
		Utilization: Known(int64(g.Utilization)), Processes: []Process{}, source: g,
	}
	if g.Listed && g.Used != placement.Unknown {
		out.Ownerless = new(cleanup.Ownerless(snapshot, g))
	}
	out.Exclusive = slices.ContainsFunc(claims, func(c placement.Claim) bool {
		return c.Exclusive && !c.Abandoned && slices.ContainsFunc(c.Shares, func(s placement.Share) bool { return s.UUID == g.UUID })
	})
	closed := out.Exclusive || g.Fault != ""
	if closed && out.Available != nil {
		*out.Available = 0
	}
	return out
}

// CommandLine joins a process's arguments.
func CommandLine(args []string) string {
	line := strings.Join(args, " ")
	return line[:min(len(line), maxCommand)]
}

func processOf(h cleanup.Holder, bytes int64) Process {
	p := Process{PID: h.ID.PID, Command: nonEmpty(CommandLine(h.Command)), Used: Known(bytes), State: h.State}
	if h.User != placement.Unknown {
		p.User = new(users.Name(h.User))
	}
	if h.ID.Start != 0 {
		p.Age = new(int64(h.ID.Age().Seconds()))
	}
	return p
}

func jobOf(e ledger.Entry) Job {
	job := Job{ID: e.ID, User: users.Name(e.User), Since: e.Since, UUIDs: e.UUIDs(), Exclusive: e.Exclusive, Suspended: e.Asleep, uid: e.User}
	if !e.Scope.Local() {
		return job
	}
	job.PID = new(int64(e.Launcher.PID))
	if launcher, ok := e.Launcher.Stat(); ok {
		job.Suspended = job.Suspended || launcher.Stopped()
		job.Command = nonEmpty(CommandLine(proc.Cmdline(e.Launcher.PID)))
	}
	// The job's own command line is shown once it has one. Its parent proves the PID.
	top, err := proc.ReadStat(e.Note.Top)
	if err == nil && top.Parent == e.Keeper.PID {
		job.Command = nonEmpty(CommandLine(proc.Cmdline(top.PID)))
	}
	return job
}
