package job

import (
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
)

// A Job is all that it takes to decide which jobs a word means, and which to run again.
// It is small, since a user may have 100,000. The history has the rest.
type Job struct {
	ID, Name string
	State    State
	Detached bool
	// Ended is zero while it is live, and Shown until its user has seen its result.
	Queued, Ended, Shown time.Time
	// Unnoticed is how long a lost job is known to have been gone before it Ended.
	Unnoticed time.Duration
	Host      Host
	// Dir, Command and Script are digests, and only to be compared.
	Dir, Command, Script uint64
	// RequeueOf is the ID of the job that it continues.
	RequeueOf string
	// Sweep is the ID of the sweep that it is a run of.
	Sweep string
	// Unfed means that it is a run which has had no gpurun, file or log of its own.
	Unfed bool
	// File is the name of the history's file on it, once it has one.
	File string
}

// Live reports whether the job has yet to end.
func (j *Job) Live() bool { return j.State.Live() }

// Failed is false for a job that was cancelled.
func (j *Job) Failed() bool { return j.State == Failed }

// OnSlurm reports whether it was handed to Slurm.
func (j *Job) OnSlurm() bool { return j.Host == Slurm }

// Title returns "3fa85f64", or "3fa85f64 (lr-0.1)".
func (j *Job) Title() string {
	if j.Name == "" {
		return j.ID
	}
	return j.ID + " (" + j.Name + ")"
}

// A Host is one of the servers that share a home directory.
type Host struct {
	// Machine is a hash of its machine ID, or empty if that is not known.
	Machine string
	Name    string
}

// Slurm is the host of the jobs that were handed to it.
var Slurm = Host{Machine: "slurm", Name: "Slurm"}

// Is goes by the first label of the name, since the domain comes and goes with DNS. It
// takes both, since clones share a machine ID and strangers a name.
func (h Host) Is(other Host) bool {
	unknown := h.Machine == "" || other.Machine == ""
	isSameMachine := unknown || h.Machine == other.Machine
	ownLabel, _, _ := strings.Cut(h.Name, ".")
	otherLabel, _, _ := strings.Cut(other.Name, ".")
	return isSameMachine && strings.EqualFold(ownLabel, otherLabel)
}

// A List is jobs in the order in which they were queued.
type List []*Job

// Sort puts the jobs in that order.
func (l List) Sort() {
	slices.SortStableFunc(l, func(a, b *Job) int { return a.Queued.Compare(b.Queued) })
}

// Where returns the jobs that match.
func (l List) Where(match func(*Job) bool) (matching List) {
	for _, j := range l {
		if match(j) {
			matching = append(matching, j)
		}
	}
	return matching
}

// Live returns the jobs that have not ended.
func (l List) Live() List { return l.Where((*Job).Live) }

// In returns the jobs that are in a state.
func (l List) In(state State) List { return l.Where(func(j *Job) bool { return j.State == state }) }

// Detached returns the jobs that were started with --detach.
func (l List) Detached() List { return l.Where(func(j *Job) bool { return j.Detached }) }

// Unfed returns the runs that their feeder has not queued.
func (l List) Unfed() List { return l.Where(func(j *Job) bool { return j.Unfed }) }

// On returns the jobs of one host. Those on Slurm are every host's.
func (l List) On(h Host) List {
	return l.Where(func(j *Job) bool { return j.Host.Is(h) || j.OnSlurm() })
}

// Without returns the jobs that are not among others.
func (l List) Without(others List) List {
	left := others.set()
	return l.Where(func(j *Job) bool { return !left[j] })
}

// IDs returns each job's ID.
func (l List) IDs() []string {
	return lists.Map(l, func(j *Job) string { return j.ID })
}

func (l List) set() map[*Job]bool {
	set := make(map[*Job]bool, len(l))
	for _, j := range l {
		set[j] = true
	}
	return set
}
