package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
)

const (
	// frontPlaces is how many waiters are the front of a line. Those behind do less,
	// since there may be hundreds.
	frontPlaces = 8
	// Two waiters for each GPU are next in line: when the first starts, its successor
	// may have less time than the driver takes.
	nextPerGPU = 2
	maxNext    = 16
)

// A Position is where a waiter stands in its line.
type Position struct {
	Number int // from 1
	// Next means that few of those before it could start.
	Next bool
}

func (p Position) atFront() bool { return p.Number <= frontPlaces }

// A Place is a waiter, and its answer.
type Place struct {
	ledger.Entry
	Position
	Turn placement.Turn
	// BlockedBy are the IDs of the jobs that it waits for. StartsBy is when it starts
	// if nobody else arrives, or zero if that is not known. Only Plan fills these in.
	BlockedBy []string
	StartsBy  time.Time
}

// Held says why the waiter may not start even if a GPU is free, or returns "".
func (p Place) Held() string {
	if p.overQuota() {
		return OverShare
	}
	return p.Want.Hold
}

func (p Place) overQuota() bool {
	refusal := refusalOf(p.Turn.Err)
	return refusal != nil && refusal.OverQuota
}

// A line is the waiters that compete: those inside a job, or inside a Slurm step, have
// one of their own.
type line struct{ step, within string }

// lineOf puts a launcher whose parent job has gone with those that have none.
func (v View) lineOf(r ledger.Record) line {
	if r.Within == "" || !hasID(v.Jobs, r.Within) {
		return line{step: r.Slurm}
	}
	return line{step: r.Slurm, within: r.Within}
}

// lines returns the waiters of each line as placement takes them.
func (v View) lines() map[line][]placement.Waiter {
	lines := map[line][]placement.Waiter{}
	for _, e := range v.Queue {
		l := v.lineOf(e.Record)
		lines[l] = append(lines[l], v.waiter(e))
	}
	return lines
}

func (v View) waiter(e ledger.Entry) placement.Waiter {
	w := placement.Waiter{
		ID: e.ID, User: e.User, Since: e.Since, Request: e.Request(), Served: v.Served[e.User], Passed: e.Passed,
		Held: !listens(e), Last: e.Want.Last, DryRun: e.Want.DryRun,
		MaxGPUs: e.Want.MaxGPUs, Loan: e.Loan, Promoted: e.Promoted, Owed: e.Note.Ask.GPUs,
	}
	w.Request.Within, w.Request.Avoid = v.lineOf(e.Record).within, v.avoided(e)
	if e.Preemptible {
		w.Served = v.Borrowed[e.User]
	}
	if e.TimeLimit > 0 {
		w.Lasts = e.TimeLimit + e.Ending
	}
	if e.Restarts > 0 && w.Promoted.IsZero() {
		w.Promoted = e.Since
	}
	return w
}

// with returns the view with only a launcher's own line, and with the launcher in it.
func (v View) with(own ledger.Record, user int) View {
	self, isQueued := lists.Find(v.Queue, func(e ledger.Entry) bool { return e.ID == own.ID })
	if !isQueued {
		self.User = user
	}
	self.Record, self.Suspended = own, false
	isRival := func(e ledger.Entry) bool { return e.ID != own.ID && v.lineOf(e.Record) == v.lineOf(own) }
	v.Queue = append(lists.Filter(v.Queue, isRival), self)
	return v
}

// placeOf returns a launcher's place once some jobs have gone, with every GPU's rating.
func (v View) placeOf(own ledger.Record, user int, gone ...endingJob) Place {
	places := v.with(own, user).places(own.ID, gone)
	return places[slices.IndexFunc(places, func(p Place) bool { return p.ID == own.ID })]
}

// Places schedules every line, and returns the waiters in order.
func (v View) Places() []Place {
	places := v.places("", nil)
	slices.SortFunc(places, func(a, b Place) int { return cmp.Or(cmp.Compare(a.Number, b.Number), a.Since.Compare(b.Since)) })
	return places
}

func (v View) places(explain string, gone []endingJob) []Place {
	byID := make(map[string]*ledger.Entry, len(v.Queue))
	for i, e := range v.Queue {
		byID[e.ID] = &v.Queue[i]
	}
	places := make([]Place, 0, len(v.Queue))
	for l, waiters := range v.lines() {
		snapshot, claims := v.without(gone, l.step)
		first := len(places)
		for i, turn := range placement.Schedule(snapshot, claims, waiters, explain) {
			e := *byID[turn.ID]
			if choice, joins := v.join(e); joins {
				turn = placement.Turn{ID: e.ID, Choice: choice}
			}
			places = append(places, Place{Entry: e, Position: Position{Number: i + 1}, Turn: turn})
		}
		markNext(places[first:], len(snapshot.GPUs))
	}
	return places
}

func markNext(line []Place, gpus int) {
	left := min(maxNext, nextPerGPU*gpus)
	overQuota := map[int]int{}
	for i, p := range line {
		switch {
		case !listens(p.Entry):
		case p.overQuota(): // it follows its user's own jobs, and takes nobody else's turn
			overQuota[p.User]++
			line[i].Next = overQuota[p.User] <= frontPlaces
		default:
			line[i].Next = left > 0
			left--
		}
	}
}

// join chooses for a rank of a Slurm step as if its running siblings were not there:
// they are one program, and divide the GPUs among themselves. Two launches by one task
// take turns as any do.
func (v View) join(rank ledger.Entry) (_ placement.Choice, joins bool) {
	if rank.Rank == "" || rank.Want.Hold != "" {
		return placement.Choice{}, false
	}
	var siblings []endingJob
	for _, job := range v.Jobs {
		if job.Slurm == rank.Slurm && job.User == rank.User && job.Rank != "" && job.Rank != rank.Rank {
			siblings = append(siblings, endingJob{Entry: job})
		}
	}
	emptied, claims := v.without(siblings, rank.Slurm)
	choice, err := placement.Choose(emptied, claims, v.waiter(rank).Request)
	// The job's verdict needs the GPUs as they really are.
	for i, g := range choice.GPUs {
		choice.GPUs[i], _ = v.Snapshot.Find(g.UUID)
	}
	return choice, err == nil && len(siblings) > 0
}

// outlooks says what each waiter can expect. That costs the square of their number.
func (v View) outlooks() map[string]placement.Outlook {
	outlooks := map[string]placement.Outlook{}
	for l, waiters := range v.lines() {
		for _, o := range placement.Forecast(v.marked(), v.claims(l.step), waiters, v.Now) {
			outlooks[o.ID] = o
		}
	}
	for _, e := range v.Queue {
		if o := outlooks[e.ID]; !e.Want.LastStart.IsZero() && o.StartsBy.After(e.Want.LastStart) {
			o.StartsBy = time.Time{}
			outlooks[e.ID] = o
		}
	}
	return outlooks
}

// Plan is Places with what each waiter can expect.
func (v View) Plan() []Place {
	outlooks, live, places := v.outlooks(), v.liveByID(), v.Places()
	for i, p := range places {
		places[i].BlockedBy, places[i].StartsBy = outlooks[p.ID].BlockedBy, outlooks[p.ID].StartsBy
		if !Dormant(p.Record) {
			continue
		}
		// If none is left here, it waits for one on another host, or is about to go on.
		places[i].BlockedBy = p.Want.After
		if pending := lists.Filter(p.Want.After, func(id string) bool { return live[id].ID != "" }); len(pending) > 0 {
			places[i].BlockedBy = pending
		}
	}
	return places
}

func (v View) liveByID() map[string]ledger.Entry {
	byID := map[string]ledger.Entry{}
	for _, e := range v.Live() {
		byID[e.ID] = e
	}
	return byID
}
