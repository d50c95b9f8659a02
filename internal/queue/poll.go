package queue

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/placement"
)

// A job that ends wakes its successors, but nothing tells of memory that an outsider
// frees. So one waiter of each poll group reads the driver for all of them.
const (
	pollInterval = time.Second
	// pollerPatience is how long a poller may be silent before another takes over. Two
	// at once only cost driver calls.
	pollerPatience = 5 * pollInterval / 2
)

// A poller is what a waiter knows of its own polling.
type poller struct {
	due  <-chan time.Time // nil unless it polls
	last placement.Snapshot
	// told is what each waiter of the group has been told, by its ID.
	told map[string]news
}

// news is how things stand for a waiter that does not fit.
type news struct {
	Position
	// stuck means that no job's end would help it: the driver or its GPUs have a fault.
	stuck bool
}

// listens is false of a waiter that would not act on news of the machine, nor poll it.
func listens(e ledger.Entry) bool { return !e.Suspended && e.Want.Hold == "" }

// poll reads the driver and wakes waiters, unless another waiter does. If the poller's
// file is unusable, every waiter polls.
func (a *acquisition) poll(ctx context.Context) {
	if a.isHeld() {
		a.handOverPolling()
	}
	if a.isHeld() || a.anotherPolls() {
		a.poller = poller{}
		return
	}
	a.book.SetPoller(a.Terms.Record.Want.PollGroup, a.request.ID)
	reading, driverErr := a.launcher.Read(ctx, driver.Query{})
	a.poller.due = time.After(pollInterval)
	if ctx.Err() != nil || a.recentlyDeleted() {
		return
	}
	state, err := a.book.Read()
	if err != nil {
		a.waiter.Post(tryNow)
		return
	}
	a.book.Keep(state.Jobs)
	if driverErr != nil {
		reading.Snapshot = allSilent(a.poller.last)
	}
	// The fault may be its own, for want of processes. A try finds that out.
	if driverErr != nil && a.Outage.IsZero() {
		a.waiter.Post(tryNow)
	}
	a.poller.last = reading.Snapshot
	v := Look(state, reading.Snapshot)
	places := v.Places()
	a.book.Wake(tryNow, v.concerned(places)...)
	a.tellNews(places)
}

func (a *acquisition) anotherPolls() bool {
	id := a.book.Poller(a.Terms.Record.Want.PollGroup, pollerPatience)
	return id != "" && id != a.request.ID
}

// allSilent stands for a driver that has failed. Nobody fits, and all keep their order.
func allSilent(last placement.Snapshot) placement.Snapshot {
	last.GPUs = slices.Clone(last.GPUs)
	for i := range last.GPUs {
		last.GPUs[i].Fault = placement.Silent
	}
	return last
}

// concerned returns those that have something to do: waiters that fit, waiters that should
// ask other jobs than they have, and asked borrowers that have not begun to leave.
func (v View) concerned(places []Place) (entries []ledger.Entry) {
	for _, p := range places {
		shouldAskOthers := mayAsk(p.Entry) && !sameAsk(p.Note.Ask, v.askFor(p.Turn))
		if p.Turn.Err == nil || shouldAskOthers {
			entries = append(entries, p.Entry)
		}
	}
	for _, job := range lists.Filter(v.Jobs, func(job ledger.Entry) bool { return job.Preemptible && !isLeaving(job) }) {
		if _, asked := AskerOf(v.State, job.Attempt()); asked {
			entries = append(entries, job)
		}
	}
	return entries
}

// tellNews tells the group's other waiters what has changed for them. Those at the
// front that are stuck try for themselves, and so find out why. Hundreds doing so
// would only burden a sick driver.
func (a *acquisition) tellNews(places []Place) {
	told := map[string]news{}
	for _, p := range places {
		if p.Turn.Err == nil || !listens(p.Entry) || p.Want.PollGroup != a.Terms.Record.Want.PollGroup {
			continue
		}
		before, now := a.poller.told[p.ID], news{Position: p.Position, stuck: !mayFitLater(p.Turn.Err) && p.atFront()}
		told[p.ID] = now
		if now.Position != before.Position {
			a.book.Wake(now.message(), p.Entry)
		}
		if now.stuck && !before.stuck {
			a.book.Wake(tryNow, p.Entry)
		}
	}
	a.poller.told = told
}

// handOverPolling asks the newest waiter, which will be there longest.
func (a *acquisition) handOverPolling() {
	if a.anotherPolls() {
		return
	}
	group := a.Terms.Record.Want.PollGroup
	a.book.SetPoller(group, "")
	state, _ := a.book.Read()
	heirs := lists.Filter(state.Queue, func(e ledger.Entry) bool { return listens(e) && e.Want.PollGroup == group })
	a.book.Wake(startPolling, heirs[max(0, len(heirs)-1):]...)
}

// WakeSuccessors wakes the waiters that may start now that a job of the caller's has
// ended, and the first few that may learn from it. Each that starts does this again.
func WakeSuccessors(book *ledger.Ledger, s placement.Snapshot) {
	state, _ := book.Read()
	v := Look(state, s)
	places := v.Places()
	book.Wake(tryNow, v.concerned(places)...)
	learners := lists.Filter(places, func(p Place) bool { return p.Want.Learns && p.User == os.Geteuid() && listens(p.Entry) })
	for _, p := range learners[:min(len(learners), frontPlaces)] {
		book.Wake(learn, p.Entry)
	}
}

// Promote puts some of the caller's waiters first among its own, in that order.
func Promote(book *ledger.Ledger, waiters []ledger.Entry) error {
	err := book.Promote(waiters)
	// The poller tells the others, and these too if they are hundreds.
	book.Wake(tryNow, waiters[:min(len(waiters), frontPlaces)]...)
	return err
}
