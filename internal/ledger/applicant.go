package ledger

import (
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// An Applicant is a launcher that wants GPUs.
type Applicant struct {
	ID      string
	Since   time.Time
	Request placement.Request
	// Slurm names the job step that the launcher runs in, if any.
	Slurm string
	// Rank numbers it among that step's tasks, if it shares its GPUs with them.
	Rank string
	// Waits gives it a fair place in the queue, and not the last. It leaves at
	// Deadline, unless that is zero.
	Waits    bool
	Deadline time.Time
	// Keeper is the process that its job will descend from. Without one, GPUs are
	// chosen but not claimed.
	Keeper proc.ID
	// Ending is the longest that its job may take to end, once asked to.
	Ending time.Duration
	// Links reads the topology among some GPUs.
	Links func(uuids []string) []placement.Link

	// These are as in a Record and a Want.
	Name           string
	TimeLimit      time.Duration
	Preemptible    bool
	Restarts       int
	Borrowed       time.Duration
	After          []string
	MaxGPUs        *int
	DryRun, Learns bool
	Hold           Hold
	// HoldReason is the refusal that goes with a Hold.
	HoldReason string
	// PolicyChanges counts how often the launcher has seen the house rules change.
	PolicyChanges int
}

func (a Applicant) hasJob() bool { return a.Keeper.PID != 0 }

func (a Applicant) rank() rank { return rank{step: a.Slurm, number: a.Rank, user: os.Geteuid()} }

// needsClaim reports whether its job must not start unclaimed.
func (a Applicant) needsClaim() bool { return a.hasJob() && a.Request.Exclusive }

// record is what its claim and its wait record have in common.
func (a Applicant) record(since time.Time) Record {
	self, _ := proc.ReadStat(os.Getpid())
	self.PID = os.Getpid() // even without /proc
	return Record{
		Version: version, ID: a.ID, Since: since, Scope: proc.Here(), Launcher: self.ID, Slurm: a.Slurm, Rank: a.Rank, Ending: a.Ending,
		Within: a.Request.Within, Exclusive: a.Request.Exclusive, AmongSiblings: a.Request.AmongSiblings,
		Name: a.Name, TimeLimit: a.TimeLimit, Preemptible: a.Preemptible, Restarts: a.Restarts, Borrowed: a.Borrowed,
	}.bounded()
}

func (a Applicant) claimRecord(choice placement.Choice) Record {
	r := a.record(time.Now())
	r.Keeper = a.Keeper
	for i, share := range choice.Shares {
		before := usageOf(choice.GPUs[i])
		r.Shares = append(r.Shares, Share{UUID: share.UUID, Reserved: share.Reserved, Before: &before})
	}
	return r
}

func (a Applicant) waitRecord(snapshot placement.Snapshot) Record {
	r := a.record(a.Since)
	r.After = boundedIDs(a.After)
	r.Want = a.want()
	r.Want.Fraction = a.Request.Need.Fraction * usablePart(snapshot, a.Request.Among)
	r.Want.PollGroup = pollGroup(snapshot)
	return r
}

// want leaves out what depends on a snapshot.
func (a Applicant) want() *Want {
	r := a.Request
	return &Want{
		Among: r.Among, Count: r.Count, Bytes: r.Need.Bytes, OfUsable: r.Need.Fraction, Reserve: r.Reserve,
		Scheduler: schedulerVersion, Hold: a.Hold, MaxGPUs: a.MaxGPUs, Last: !a.Waits, DryRun: a.DryRun, Learns: a.Learns,
	}
}

// usablePart returns the least part of a card's total that the driver leaves, among
// some GPUs.
func usablePart(snapshot placement.Snapshot, uuids []string) float64 {
	part := 1.0
	for _, uuid := range uuids {
		g, found := snapshot.Find(uuid)
		if found && g.Total > 0 {
			// The first release rounds up, so a few bytes are taken off.
			const margin = 1024
			part = min(part, float64(max(1, g.Free+g.Used-margin))/float64(g.Total))
		}
	}
	return part
}

// among returns the applicant's queue, with the applicant in it as it is now.
func (a Applicant) among(state State) []placement.Waiter {
	self := Entry{User: os.Geteuid()}
	at := slices.IndexFunc(state.Queue, func(e Entry) bool { return e.ID == a.ID })
	if at >= 0 {
		self = state.Queue[at]
	}
	self.Asleep = false
	self.Record = Record{
		ID: a.ID, Since: a.Since, Within: a.Request.Within, Slurm: a.Slurm, Ending: a.Ending,
		Preemptible: a.Preemptible, Restarts: a.Restarts,
	}.revised(a.revision())

	others := state.queues()[state.queueOf(a.Slurm, a.Request.Within)]
	others = slices.DeleteFunc(others, func(w placement.Waiter) bool { return w.ID == a.ID })
	return append(others, state.waiter(self))
}

// schedule returns the applicant's turn in its queue, and its position.
func (a Applicant) schedule(snapshot placement.Snapshot, claims []placement.Claim, state State) (placement.Turn, position) {
	if a.Hold != "" {
		return a.scheduleHeld(snapshot, claims, state)
	}
	if choice, joins := state.join(a.rank(), a.Request, snapshot); joins {
		return placement.Turn{ID: a.ID, Choice: choice}, position{place: 1}
	}
	waiters := a.among(state)
	turns := placement.Schedule(snapshot, claims, waiters, a.ID)
	at := slices.IndexFunc(turns, func(t placement.Turn) bool { return t.ID == a.ID })
	return turns[at], positions(snapshot, waiters, turns)[at]
}

// scheduleHeld refuses an applicant that may not start yet: for good, if it never could.
func (a Applicant) scheduleHeld(snapshot placement.Snapshot, claims []placement.Claim, state State) (placement.Turn, position) {
	a.Hold = ""
	turn, at := a.schedule(snapshot, claims, state)
	if turn.Err == nil || mayFitLater(turn.Err) {
		turn = placement.Turn{ID: a.ID, Err: &placement.Refusal{Reason: a.HoldReason}}
	}
	return turn, position{place: at.place}
}

// stillFits refuses unless the chosen GPUs have room, by a snapshot, beside the other
// claims, and are within the user's share.
func (a Applicant) stillFits(choice placement.Choice, snapshot placement.Snapshot, others State) error {
	r := a.Request
	r.Among = placement.UUIDs(choice.GPUs)
	if _, joins := others.join(a.rank(), r, snapshot); joins {
		return nil
	}
	r.Within = others.queueOf(a.Slurm, r.Within).within
	claims := others.claims(snapshot, a.Slurm)
	if _, err := placement.Choose(snapshot, claims, r); err != nil || a.MaxGPUs == nil {
		return err
	}
	alone := placement.Waiter{ID: a.ID, User: os.Geteuid(), Request: r, MaxGPUs: a.MaxGPUs}
	return placement.Schedule(snapshot, claims, []placement.Waiter{alone}, a.ID)[0].Err
}
