package queue

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

const (
	// staleAfter is how long a reading may be acted on. A launcher may be suspended.
	staleAfter = 2 * time.Second
	// maxDoubts is for a machine that is merely this slow, or never holds still.
	maxDoubts = 8
	// maxRaces bounds the choices from one reading. Each lost race is another's win.
	maxRaces = 10_000
	// renewalTime is how long running jobs get to publish their claims again after a
	// deletion. One that has no inotify instance looks every 5 s.
	renewalTime = 6 * time.Second
)

// The doubts about a decision, for which it is made again.
var (
	errStale    = errors.New("the reading is too old")
	errLostRace = errors.New("another launcher took the GPUs first")
	errLearned  = errors.New("the job's size has become known")
	errFilled   = errors.New("the GPUs filled while they were being claimed")
)

var errDeleted = &placement.Refusal{Reason: "the state directory was deleted, and running jobs may not have renewed their claims yet"}

// try looks at the machine and decides, until the decision can be trusted. For a Start
// it has made the claim.
func (a *acquisition) try(ctx context.Context) Decision {
	for doubts := 1; ; doubts++ {
		d, err := a.tryOnce(ctx)
		isLast := doubts == maxDoubts
		makesDo := isLast && errors.Is(err, errStale)
		if err == nil || makesDo {
			return d
		}
		if a.Claim != nil {
			a.Claim.Release()
			a.Claim = nil
		}
		switch {
		// One is another's win and the other happens once, so neither can go on for ever.
		case errors.Is(err, errLostRace), errors.Is(err, errLearned):
			doubts--
		case isLast && errors.Is(err, errFilled):
			return Decide(a.View, a.request, a.Decision)
		case !errors.Is(err, errStale) && !errors.Is(err, errFilled):
			a.View.Now, a.View.Fault = time.Now(), err
			return Decide(a.View, a.request, a.Decision)
		}
	}
}

// tryOnce fails with a doubt or a fault.
func (a *acquisition) tryOnce(ctx context.Context) (Decision, error) {
	reading, err := a.read(ctx)
	if err != nil {
		return Decision{}, err
	}
	d := a.choose(ctx, reading.Snapshot)
	// This is judged first: the time that a slow driver takes is no reason to ask again.
	var doubt error
	if reading.Age() > staleAfter {
		doubt = errStale
	}
	if a.Claim == nil {
		return d, doubt
	}
	if a.learnsLate(ctx, reading.Snapshot) {
		return d, errLearned
	}
	return d, cmp.Or(a.confirm(ctx, d), doubt)
}

// learnsLate reports whether a job that has claimed whole cards, for want of a size, has one
// after all. The run that teaches it may have ended, and left these cards, since it last looked.
func (a *acquisition) learnsLate(ctx context.Context, s placement.Snapshot) bool {
	if !a.request.Want.Learns || a.request.Want.Reserve {
		return false
	}
	a.launcher.Learn(ctx)
	revised, err := a.launcher.Revise(ctx, a.request, s)
	return err == nil && revised.Want.Reserve
}

func (a *acquisition) read(ctx context.Context) (reading driver.Reading, err error) {
	if a.recentlyDeleted() {
		return reading, errDeleted
	}
	keeper, err := a.launcher.Prepare(!a.request.Want.DryRun && !Dormant(a.request.Record))
	if err != nil {
		return reading, err
	}
	switch {
	case a.waiter != nil && a.request.Want.Learns:
		a.launcher.Learn(ctx)
	case a.waiter == nil && a.request.waits(): // a long queue is parsed while the driver starts
		_, _ = a.book.Read()
	}
	if reading, err = a.launcher.Read(ctx, driver.Query{}); err != nil {
		return reading, a.excuse(ctx, driverError{err})
	}
	revised, err := a.launcher.Revise(ctx, a.request, reading.Snapshot)
	if err != nil {
		return reading, err
	}
	a.request, a.request.Keeper = revised, keeper
	if a.request.hasJob() && !a.searched {
		a.book.KeepDeleted()
		_ = a.book.Create() // the claim will tell of a failure
		a.searched = true
	}
	return reading, nil
}

func (a *acquisition) recentlyDeleted() bool {
	return a.waiter != nil && time.Since(a.waiter.Standing().Deleted) < renewalTime
}

// choose decides and publishes, again for as long as others get there first.
func (a *acquisition) choose(ctx context.Context, s placement.Snapshot) (d Decision) {
	for races := range maxRaces {
		state, unusable := a.book.Read()
		a.View = Look(state, s)
		a.View.Unusable, a.View.Placeless = unusable, a.waiter != nil && a.waiter.Standing().Placeless
		d = Decide(a.View, a.request, a.Decision)
		if len(d.Choice.Tied) > 0 {
			// Without the links the choice is still good, only not the best connected.
			reading, _ := a.launcher.Read(ctx, driver.Query{Only: []int{}, Links: d.Choice.Tied})
			s.Links = slices.Concat(s.Links, reading.Links)
			a.View.Snapshot = s
			d = Decide(a.View, a.request, a.Decision)
		}
		if d.Action != Start || unusable != nil {
			return d
		}
		if a.request.Want.DryRun {
			if a.mark(d, races) {
				return d
			}
			continue
		}
		a.Claim, a.View.Unusable = a.book.Claim(recordOf(d, a.request.Keeper, time.Now()), state, d.Passes)
		if a.Claim != nil {
			return d
		}
		if !errors.Is(a.View.Unusable, ledger.ErrOvertaken) {
			break
		}
	}
	return Decide(a.View, a.request, a.Decision)
}

// recordOf returns the claim for a Start.
func recordOf(d Decision, keeper proc.ID, now time.Time) ledger.Record {
	r := d.Terms.Record
	r.Since, r.Keeper, r.Want = now, keeper, ledger.Want{}
	for i, share := range d.Choice.Shares {
		r.Shares = append(r.Shares, ledger.Share{UUID: share.UUID, Reserved: share.Reserved, Before: usageOf(d.Choice.GPUs[i])})
	}
	return r
}

// mark publishes a choice that claims nothing. It withdraws, and reports false, if another
// was made on its GPUs meanwhile. Both may, so each then pauses for a random moment.
func (a *acquisition) mark(d Decision, races int) (stands bool) {
	const mostRaces, pause = 30, 2 * time.Millisecond
	r := recordOf(d, proc.ID{}, time.Now())
	for i, g := range d.Choice.GPUs {
		r.Shares[i].Reserved = d.Terms.Record.Want.Need.On(g)
	}
	withdraw, err := a.book.Mark(r)
	now, _ := a.book.Read()
	isRival := func(e ledger.Entry) bool {
		// A mark that was seen may have been withdrawn since, and made again elsewhere.
		isSame := func(seen ledger.Entry) bool { return seen.ID == e.ID && seen.Since.Equal(e.Since) }
		return e.ID != r.ID && !slices.ContainsFunc(a.View.Marks, isSame) && a.View.isOnAny(e, d.Choice.GPUs)
	}
	if err != nil || races >= mostRaces || !slices.ContainsFunc(now.Marks, isRival) {
		return true
	}
	withdraw()
	time.Sleep(rand.N(pause * time.Duration(1+races)))
	return false
}

// confirm checks a claim that is published: against those that have appeared since the
// choice, and if it promises room, against a new reading. Only that misses nothing: a job
// may have allocated, died and dropped its claim, while the driver still has its memory.
func (a *acquisition) confirm(ctx context.Context, d Decision) error {
	others, err := a.book.ReadClaims()
	if err != nil {
		others = a.View.State
	}
	others.Jobs = lists.Filter(others.Jobs, func(e ledger.Entry) bool { return e.ID != a.request.ID })
	isNew := func(e ledger.Entry) bool {
		return !slices.ContainsFunc(a.View.Jobs, func(seen ledger.Entry) bool { return seen.Attempt() == e.Attempt() })
	}
	if slices.ContainsFunc(others.Jobs, isNew) && stillFits(Look(others, a.View.Snapshot), a.request, d) != nil {
		return errLostRace
	}
	// While it has not been served, later launches look for deleted claims too.
	if !others.HasDeleted {
		a.book.MarkServed(a.request.Preemptible)
	}
	if a.recentlyDeleted() {
		return errDeleted
	}
	if !a.request.Want.Reserve && !a.request.Exclusive {
		return nil
	}
	indices := lists.Map(d.Choice.GPUs, func(g placement.GPU) int { return g.Index })
	reading, err := a.launcher.Read(ctx, driver.Query{Only: indices})
	if err != nil {
		return err
	}
	a.View.Filled = stillFits(Look(others, reading.Snapshot), a.request, d)
	if a.View.Filled != nil {
		return errFilled
	}
	if reading.Age() > staleAfter {
		return errStale
	}
	return nil
}

// stillFits refuses unless the chosen GPUs have room beside the claims of a view, and are
// within the user's quota.
func stillFits(v View, r Request, d Decision) error {
	own := d.Terms.Record
	own.Want.Among, v.Queue = placement.UUIDs(d.Choice.GPUs), nil
	return v.placeOf(own, r.User).Turn.Err
}
