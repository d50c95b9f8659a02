package queue

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

const gib = 1 << 30

// A lab plays launchers through Decide, with no process and no clock.
type lab struct {
	View
	// pending are the launchers that have neither started nor been refused.
	pending []*launch
	started []string
	// onStart sees each launcher as it starts.
	onStart func(*launch)
}

// A launch is a request, and what was last decided for it.
type launch struct {
	Request
	last Decision
}

func newLab(cards int) *lab {
	l := &lab{View: View{Now: time.Unix(1_800_000_000, 0), Owners: map[int]ledger.Attempt{}}}
	l.Served, l.Borrowed = map[int]time.Time{}, map[int]time.Time{}
	for i := range cards {
		l.Snapshot.GPUs = append(l.Snapshot.GPUs, placement.GPU{Index: i, UUID: fmt.Sprint("GPU-", i), Total: 24 * gib, Free: 24 * gib, Listed: true})
	}
	return l
}

type option func(*Request)

func user(uid int) option { return func(r *Request) { r.User = uid } }
func gpus(n int) option   { return func(r *Request) { r.Want.Count = n } }
func noWait(r *Request)   { r.Want.Last = true }
func borrower(r *Request) { r.Preemptible = true }
func following(r *Request) {
	r.Want.Hold, r.Want.After, r.Keeper = Following, []string{"first"}, proc.ID{}
}

func size(gibs int64) option {
	return func(r *Request) {
		r.Exclusive, r.Want.Reserve, r.Want.Need = false, true, placement.Size{Bytes: gibs * gib}
	}
}

func quota(n int) option {
	return func(r *Request) { r.Rules.MaxGPUs.Set, r.Rules.MaxGPUs.Value = true, n }
}

// launch has a launcher arrive, and make its first try. By default it waits for an idle GPU.
func (l *lab) launch(id string, options ...option) *launch {
	l.Now = l.Now.Add(time.Millisecond)
	x := &launch{Request: Request{
		Record:     ledger.Record{ID: id, Since: l.Now, Keeper: proc.ID{PID: 1}, Exclusive: true, Ending: time.Minute},
		Candidates: l.Snapshot.GPUs,
	}}
	for _, set := range options {
		set(&x.Request)
	}
	l.pending = append(l.pending, x)
	l.try(x)
	return x
}

// try decides for a launcher, and does as Acquire would.
func (l *lab) try(x *launch) Decision {
	d := Decide(l.View, x.Request, x.last)
	x.last = d
	at := slices.IndexFunc(l.Queue, func(e ledger.Entry) bool { return e.ID == x.ID })
	if d.Action == Wait && !d.Queued.IsZero() {
		if at < 0 {
			at, l.Queue = len(l.Queue), append(l.Queue, ledger.Entry{User: x.User})
		}
		l.Queue[at].Record, l.Queue[at].Note.Ask = d.Terms.Record, d.Ask
	}
	if d.Action == Start {
		l.start(x)
	}
	if d.Action != Wait {
		l.Queue = lists.Filter(l.Queue, func(e ledger.Entry) bool { return e.ID != x.ID })
		l.pending = lists.Filter(l.pending, func(other *launch) bool { return other != x })
	}
	return d
}

func (l *lab) start(x *launch) {
	if l.onStart != nil {
		l.onStart(x)
	}
	for i, e := range l.Queue {
		if slices.Contains(x.last.Passes, e.ID) {
			l.Queue[i].Passed++
		}
	}
	l.Now = l.Now.Add(time.Millisecond)
	claim := recordOf(x.last, x.Keeper, l.Now)
	l.Jobs = append(l.Jobs, ledger.Entry{Record: claim, User: x.User, Local: true, Beating: x.Preemptible})
	l.started = append(l.started, x.ID)
	if x.Preemptible {
		l.Borrowed[x.User] = l.Now
	} else {
		l.Served[x.User] = l.Now
	}
}

// after lets time pass, and a launcher try again.
func (l *lab) after(pause time.Duration, x *launch) Decision {
	l.Now = l.Now.Add(pause)
	return l.try(x)
}

// settle plays the poller and the launchers' own timers until nobody has anything to do.
func (l *lab) settle() {
	for busy := true; busy; {
		busy = false
		woken := l.concerned(l.Places())
		for _, x := range slices.Clone(l.pending) {
			isDue := !x.last.Until.IsZero() && x.last.Until.Sub(l.Now) <= secondLook
			if isDue || hasID(woken, x.ID) {
				busy = true
				l.after(secondLook, x)
			}
		}
	}
}

func (l *lab) job(id string) *ledger.Entry {
	return &l.Jobs[slices.IndexFunc(l.Jobs, func(e ledger.Entry) bool { return e.ID == id })]
}

func (l *lab) end(id string) {
	l.Jobs = lists.Filter(l.Jobs, func(e ledger.Entry) bool { return e.ID != id })
}

// drain ends the oldest job, again and again, until all have run.
func (l *lab) drain() string {
	for l.settle(); len(l.Jobs) > 0; l.settle() {
		l.end(l.Jobs[0].ID)
	}
	return fmt.Sprint(l.started)
}

// asked returns the IDs of the jobs that would find a waiter asking them to leave.
func (l *lab) asked() (ids []string) {
	for _, job := range l.Jobs {
		if _, found := AskerOf(l.State, job.Attempt()); found {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

// use puts a process on the first card.
func (l *lab) use(pid int, gibs int64) {
	g := &l.Snapshot.GPUs[0]
	g.Used, g.Free = g.Used+gibs*gib, g.Free-gibs*gib
	if pid != 0 {
		g.Processes = append(g.Processes, placement.Process{PID: pid, Bytes: gibs * gib})
	}
}
