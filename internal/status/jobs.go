package status

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Job is running or queued. A queued one has no GPUs yet.
type Job struct {
	ID        string    `json:"id"`
	Name      *string   `json:"name"`
	PID       *int64    `json:"pid"`
	User      string    `json:"user"`
	Since     time.Time `json:"since"`
	UUIDs     []string  `json:"gpu_uuids"`
	Reserved  *int64    `json:"reserved_bytes"`
	Exclusive bool      `json:"exclusive"`
	Command   *string   `json:"command"`
	Suspended bool      `json:"suspended"`

	Preemptible bool `json:"preemptible"`
	Restarts    int  `json:"restarts"`
	// Borrowed is the running time of a preemptible job, in all its runs.
	Borrowed int64 `json:"borrowed_seconds"`

	uid int
}

// A RunningJob has a claim.
type RunningJob struct {
	Job
	TimeLeft *int64 `json:"time_left_seconds"`
	// Idle is nil while it works, or may.
	Idle *int64 `json:"idle_seconds"`

	within string
	shares []ledger.Share
}

// A QueuedJob waits for one.
type QueuedJob struct {
	Job
	Wants string `json:"wants"`
	Place int    `json:"place"`
	// Runs is how many jobs it stands for: 1, unless it is a sweep's feeder.
	Runs int `json:"runs"`
	// Held is why it may not start even if a GPU is free.
	Held      *string    `json:"held"`
	BlockedBy []string   `json:"blocked_by"`
	StartsBy  *time.Time `json:"starts_by"`
}

func runningJob(e ledger.Entry, now time.Time) RunningJob {
	var largest int64
	for _, share := range e.Shares {
		largest = max(largest, share.Reserved)
	}
	job := RunningJob{Job: jobOf(e), within: e.Within, shares: e.Shares}
	job.Reserved = &largest
	if deadline := e.Deadline(); !deadline.IsZero() {
		job.TimeLeft = new(seconds(deadline.Sub(now)))
	}
	// A suspended gpurun has not looked since.
	if !e.Note.IdleSince.IsZero() && !job.Suspended {
		job.Idle = new(seconds(now.Sub(e.Note.IdleSince)))
	}
	if e.Preemptible {
		job.Borrowed += seconds(now.Sub(e.Since))
	}
	return job
}

func seconds(d time.Duration) int64 { return int64(max(0, d) / time.Second) }

// queuedJob leaves a reservation in percent unknown, since it depends on the card.
func queuedJob(p queue.Place, place int) QueuedJob {
	r := p.Request()
	job := QueuedJob{Job: jobOf(p.Entry), Wants: r.String(), Place: place, Runs: 1, Held: text.OrNull(p.Held())}
	job.BlockedBy = append([]string{}, p.BlockedBy...)
	if !p.StartsBy.IsZero() {
		job.StartsBy = &p.StartsBy
	}
	switch {
	case !r.Reserve:
		job.Reserved = new(int64(0))
	case r.Need.Fraction == 0:
		job.Reserved = &r.Need.Bytes
	}
	return job
}

func jobOf(e ledger.Entry) Job {
	job := Job{
		ID: e.ID, Name: text.OrNull(e.Name), User: users.Name(e.User), Since: e.Since, UUIDs: e.UUIDs(), Exclusive: e.Exclusive,
		Suspended: e.Suspended, Preemptible: e.Preemptible, Restarts: e.Restarts, Borrowed: seconds(e.Borrowed), uid: e.User,
	}
	if !e.Local {
		return job
	}
	job.PID = new(int64(e.Launcher.PID))
	if launcher, ok := e.Launcher.Stat(); ok {
		job.Suspended = job.Suspended || launcher.Stopped()
		args := proc.Cmdline(e.Launcher.PID)
		job.Command = text.OrNull(CommandLine(args[min(len(args), e.CommandAt):]))
	}
	// The job's own command line is shown once it has one. Its parent proves the PID.
	top, err := proc.ReadStat(e.Note.Top)
	if err == nil && top.Parent == e.Keeper.PID {
		job.Command = text.OrNull(CommandLine(proc.Cmdline(top.PID)))
	}
	return job
}

func (s Status) jobsOn(g GPU) []RunningJob {
	return lists.Filter(s.Jobs, func(j RunningJob) bool { return slices.Contains(j.UUIDs, g.UUID) })
}

// reservedOn takes an exclusive job to have reserved the whole GPU.
func (j RunningJob) reservedOn(g GPU) int64 {
	if j.Exclusive {
		return valueOf(g.Total)
	}
	return j.shares[slices.Index(j.UUIDs, g.UUID)].Reserved
}

func (s Status) oldestWait(now time.Time) (longest time.Duration) {
	for _, j := range s.Queue {
		longest = max(longest, now.Sub(j.Since))
	}
	return longest
}
