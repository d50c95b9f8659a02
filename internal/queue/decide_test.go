package queue

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func decided(t *testing.T, d Decision, action Action, reason string) {
	t.Helper()
	if d.Action != action || !strings.Contains(fmt.Sprint(d.Reason), reason) {
		t.Fatalf("got action %d for %q, want %d for %q", d.Action, d.Reason, action, reason)
	}
}

func TestASecondUserDoesNotWaitBehindASweep(t *testing.T) {
	l := newLab(1)
	for i, id := range []string{"a0", "a1", "a2", "a3", "b1", "b2"} {
		l.launch(id, user(i/4))
	}
	equal(t, "first in line", l.Places()[0].ID, "b1")
	equal(t, "order", l.drain(), "[a0 b1 a1 b2 a2 a3]")
}

func TestABigJobDoesNotStarve(t *testing.T) {
	l := newLab(2)
	l.launch("running", size(20))
	big := l.launch("big", size(20), gpus(2))
	l.launch("small", size(20))
	equal(t, "in its way", big.last.BlockedBy[0].ID, "running")
	hasty := l.launch("hasty", size(1), noWait)
	decided(t, l.after(secondLook, hasty), Refuse, "held back for a queued job")
	equal(t, "order", l.drain(), "[running big small]")
}

func TestASuspendedWaiterKeepsItsPlaceAndStallsNobody(t *testing.T) {
	l := newLab(1)
	l.launch("running")
	l.launch("suspended")
	l.launch("second")
	l.launch("third")
	l.Queue[0].Suspended = true
	l.end("running")
	l.settle()
	l.Queue[0].Suspended = false
	equal(t, "order", l.drain(), "[running second suspended third]")
}

func TestAJobThatFollowsOthersKeepsItsPlaceAndHoldsNothingBack(t *testing.T) {
	l := newLab(2)
	decided(t, l.launch("huge", following, gpus(3)).last, Refuse, "cannot give")
	follower := l.launch("follower", following, gpus(2))
	decided(t, follower.last, Wait, "waiting for job first")
	decided(t, l.launch("first").last, Start, "")
	l.launch("later", gpus(2))
	equal(t, "status", fmt.Sprint(l.Plan()[0].Held(), l.Plan()[0].BlockedBy), Following+"[first]")

	follower.Want.Hold, follower.Keeper = "", proc.ID{PID: 1}
	l.try(follower)
	equal(t, "order", l.drain(), "[first follower later]")
}

func TestAQuota(t *testing.T) {
	l := newLab(3)
	l.launch("one", quota(1))
	over := l.launch("over", quota(1))
	equal(t, "why it waits", l.Places()[0].Held(), "over its user's share")
	decided(t, l.launch("other", user(1), gpus(2)).last, Start, "")
	quota(0)(&over.Request)
	decided(t, l.launch("new", quota(0)).last, Refuse, "you may have 0")
	decided(t, l.try(over), Wait, "you may have 0")
}

func TestAWaitEndsAtItsDeadline(t *testing.T) {
	l := newLab(1)
	l.launch("running")
	within := func(d time.Duration) option { return func(r *Request) { r.Deadline = r.Since.Add(d) } }
	equal(t, "with no time", errors.Is(l.launch("none", within(0)).last.Reason, ErrTimedOut), true)
	x := l.launch("some", within(time.Minute))
	l.Fault = errors.New("the driver is down")
	d := l.after(time.Minute, x)
	decided(t, d, Refuse, "the driver is down")
	equal(t, "it may be tried again", mayFitLater(d.Reason), true)
}

func TestABorrowerIsAskedOnlyWhenTwoLooksAgree(t *testing.T) {
	l := newLab(2)
	l.launch("older", borrower)
	l.launch("newer", borrower)
	x := l.launch("x", noWait)
	equal(t, "asked at first sight", len(l.asked()), 0)
	d := l.after(secondLook, x)
	equal(t, "asked", fmt.Sprint(l.asked(), len(d.Asked)), "[newer] 1")
	equal(t, "its patience", d.Until.Sub(l.Now), time.Minute+yieldSlack)

	// The card is its own, though another user's turn would come first.
	l.job("newer").Note.Yielding = true
	rival := l.launch("rival", user(1), borrower)
	l.end("newer")
	decided(t, l.try(rival), Wait, "")
	decided(t, l.try(x), Start, "")
}

func TestOnlyTheBorrowersThatAreNeededAreAsked(t *testing.T) {
	withoutJob := func(r *Request) {
		r.Exclusive, r.Want.DryRun, r.Want.Need = false, true, placement.Size{Bytes: 22 * gib}
	}
	onFirstTwo := func(r *Request) { r.Candidates = r.Candidates[:2] }
	for name, c := range map[string]struct {
		options []option
		asked   string
	}{
		"for two cards":           {[]option{gpus(2), noWait}, "[middle new]"},
		"it fits beside them":     {[]option{size(2), noWait}, "[]"},
		"it would not fit":        {[]option{gpus(2), onFirstTwo, noWait}, "[]"},
		"no job":                  {[]option{withoutJob, noWait}, "[]"},
		"no job, and it waits":    {[]option{withoutJob}, "[]"},
		"over its quota":          {[]option{user(2), quota(1), noWait}, "[]"},
		"waiting, over its quota": {[]option{user(2), quota(1)}, "[]"},
	} {
		l := newLab(5)
		l.launch("ordinary", user(2))
		l.use(9, 5) // an outsider
		for _, id := range []string{"old", "middle", "new"} {
			decided(t, l.launch(id, user(1), borrower, quota(2)).last, Start, "")
		}
		l.launch("x", c.options...)
		l.settle()
		equal(t, name, fmt.Sprint(l.asked()), c.asked)
	}
}

func TestALaunchThatDoesNotWaitGivesUpOnABorrower(t *testing.T) {
	l := newLab(1)
	l.launch("slow", borrower)
	x := l.launch("x", noWait)
	decided(t, l.after(l.after(secondLook, x).Until.Sub(l.Now), x), Refuse, "no idle GPU")
}

func TestNobodyCountsOnABorrowerThatWouldNotAnswer(t *testing.T) {
	for name, silence := range map[string]func(*ledger.Entry){
		"suspended": func(e *ledger.Entry) { e.Suspended = true },
		"silent":    func(e *ledger.Entry) { e.Beating = false },
	} {
		l := newLab(2)
		l.launch("older", borrower)
		l.launch("newer", borrower)
		l.launch("x")
		l.settle()
		silence(l.job("newer"))
		l.settle()
		equal(t, name, fmt.Sprint(l.asked()), "[older]")
	}
}

func TestAJobThatIsEndingAnywayGoesBeforeABorrowerIsAsked(t *testing.T) {
	l := newLab(2)
	l.launch("borrower", borrower)
	l.launch("ending")
	l.job("ending").Note.EndsBy = l.Now.Add(time.Minute)
	x := l.launch("x")
	equal(t, "asked at once", len(l.after(secondLook, x).Asked), 0)
	equal(t, "asked after a second", len(l.after(endingFirst, x).Asked), 1)
}

func idleLab(ids ...string) *lab {
	l := newLab(len(ids))
	for _, id := range ids {
		l.launch(id)
		job := l.job(id)
		job.Beating, job.Note.Offered, job.Note.IdleSince = true, true, l.Now
	}
	return l
}

func TestOnlyAWaiterThatCouldStartAsksAnIdleJobToLeave(t *testing.T) {
	for name, c := range map[string]struct {
		options []option
		asked   string
	}{
		"a waiter":          {nil, "[longest]"},
		"for both cards":    {[]option{gpus(2)}, "[longest recent]"},
		"without --wait":    {[]option{noWait}, "[]"},
		"a borrower":        {[]option{borrower}, "[]"},
		"over its quota":    {[]option{quota(1)}, "[]"},
		"following another": {[]option{following}, "[]"},
	} {
		l := idleLab("longest", "recent")
		l.launch("x", c.options...)
		l.settle()
		equal(t, name, fmt.Sprint(l.asked()), c.asked)
	}
}

func TestAnIdleJobThatIsInNobodysWayIsSpared(t *testing.T) {
	l := idleLab("idle", "busy")
	l.job("busy").Note = ledger.Note{}
	l.launch("both", gpus(2))
	l.launch("other card", func(r *Request) { r.Candidates = r.Candidates[:1] })
	l.settle()
	equal(t, "asked", len(l.asked()), 0)
}

func TestOnASharedCardOnlyEnoughMemoryIsGivenBack(t *testing.T) {
	l := newLab(1)
	l.launch("big", borrower, size(12))
	l.launch("small", borrower, size(4))
	l.launch("tiny", borrower, size(4))
	l.launch("x", size(11))
	l.settle()
	equal(t, "asked", fmt.Sprint(l.asked()), "[big]")
}

func TestWhatAnEndingJobFreesGoesToTheQueueFirst(t *testing.T) {
	l := newLab(1)
	l.launch("ending", size(20))
	l.job("ending").Note.EndsBy = l.Now.Add(time.Minute)
	l.launch("waiter", size(20))
	decided(t, l.after(secondLook, l.launch("hasty", size(20), noWait)), Refuse, "no GPU has")
}

func TestAnIdleJobIsSparedWhenItsWaiterLosesACard(t *testing.T) {
	l := idleLab("a", "b")
	x := l.launch("x", gpus(All))
	l.settle()
	l.Fault = errors.New("the driver is down")
	l.after(time.Second, x)
	equal(t, "asked with no answer", len(l.asked()), 2)

	l.Fault, l.Snapshot.GPUs[1].Fault = nil, placement.Lost
	l.after(time.Second, x)
	decided(t, l.after(time.Second, x), Wait, "is lost")
	equal(t, "asked", len(l.asked()), 0)
	equal(t, `what "all" is`, x.last.Terms.Record.Want.Count, 2)
}

func TestAWaiterSitsOutAnOutageForFiveMinutes(t *testing.T) {
	down := errors.New("it is down")
	for name, fail := range map[string]func(*lab){
		"the driver":    func(l *lab) { l.Fault = down },
		"its card":      func(l *lab) { l.Snapshot.GPUs[0].Fault = placement.Lost },
		"the directory": func(l *lab) { l.Unusable = down },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(1)
			l.launch("running")
			x := l.launch("x")
			l.end("running")
			fail(l)
			equal(t, "the next try", l.try(x).Until.Sub(l.Now), outageRetry)
			decided(t, l.after(LongOutage, x), Wait, "")
			_, gaveUp := errors.AsType[OutageError](l.after(time.Second, x).Reason)
			equal(t, "it gave up", gaveUp, true)
		})
	}
}

func TestEachOutageHasItsOwnPatience(t *testing.T) {
	l := newLab(1)
	l.launch("running")
	x := l.launch("x")
	for range 3 {
		l.Fault = errors.New("the driver is down")
		l.try(x)
		decided(t, l.after(LongOutage, x), Wait, "down")
		l.Fault = nil
		equal(t, "it is over", l.try(x).Outage.IsZero(), true)
	}
}

func TestADirectoryThatIsUnusableFromTheStart(t *testing.T) {
	l := newLab(1)
	l.Unusable = errors.New("permission denied")
	decided(t, l.launch("sized", size(1), noWait).last, Start, "")
	l.end("sized")
	_, refused := errors.AsType[NoClaimError](l.launch("exclusive", noWait).last.Reason)
	equal(t, "an exclusive job is refused", refused, true)
	x := l.launch("waiter", size(1))
	l.Placeless = true
	decided(t, l.after(briefOutage, x), Wait, "permission denied")
	decided(t, l.after(time.Second, x), Start, "")
}

func TestALaunchWaitsForAJobThatIsEndingAndNoLonger(t *testing.T) {
	for name, end := range map[string]func(*lab){
		"it is being ended": func(l *lab) { l.Jobs[0].Note.EndsBy = l.Now.Add(time.Minute); l.use(7, 20) },
		"its gpurun died":   func(l *lab) { l.Jobs[0].Orphaned = true; l.use(7, 20) },
		"in a container":    func(l *lab) { l.Jobs[0].Orphaned, l.Snapshot.ForeignPIDs, l.Owners = true, true, nil; l.use(7, 20) },
		"its dead are listed": func(l *lab) {
			l.Jobs[0].Gone, l.Ended, l.Jobs, l.Owners, l.Dead = l.Now, l.Jobs, nil, nil, map[int]bool{7: true}
			l.use(7, 20)
		},
		"its dead are not": func(l *lab) { l.Jobs[0].Gone, l.Ended, l.Jobs = l.Now, l.Jobs, nil; l.use(0, 20) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(1)
			l.use(0, 2)
			l.launch("trial", size(20))
			l.Owners[7] = l.Jobs[0].Attempt()
			end(l)
			tooBig := l.launch("big", size(23), noWait)
			decided(t, l.after(secondLook, tooBig), Refuse, "no GPU has")

			x := l.launch("next", size(22), noWait)
			equal(t, "it waits for", len(x.last.Ending), 1)
			decided(t, l.after(59*time.Second, x), Wait, "")
			l.after(time.Second, x)
			decided(t, l.after(secondLook, x), Refuse, "no GPU has")
		})
	}
}

func TestAMarkLowersARankAndKeepsNobodyOff(t *testing.T) {
	l := newLab(4)
	var chosen []string
	for range 8 {
		d := l.launch("x", size(20), noWait).last
		l.Marks, l.Jobs = append(l.Marks, l.Jobs[0]), nil
		chosen = append(chosen, d.Choice.GPUs[0].Label())
	}
	equal(t, "cards", fmt.Sprint(chosen), "[3 2 1 0 3 2 1 0]")
	d := l.launch("whole", gpus(4), noWait).last
	equal(t, "idle cards", slices.ContainsFunc(d.Choice.Ratings, func(r placement.Rating) bool { return r.Available != 24*gib }), false)
	decided(t, d, Start, "")
}
