package placement

import (
	"math"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/lists"
)

// Playing the queue forward with every job at its limit gives no bound: a job that ends
// early changes whose turn it is, and may let a long one in ahead. So a wait is bounded
// by the work of all the waiters that could go first, in any order.

// forever is a wait that no time limit bounds.
const forever = time.Duration(math.MaxInt64)

// plus stops at forever, where a sum would overflow.
func plus(a, b time.Duration) time.Duration {
	if a > forever-b {
		return forever
	}
	return a + b
}

func (f *forecast) timeLeft(c Claim) time.Duration {
	if c.EndsBy.IsZero() || c.Abandoned {
		return forever
	}
	return max(0, c.EndsBy.Sub(f.now))
}

func (w *contender) lasts() time.Duration {
	if w.Lasts <= 0 {
		return forever
	}
	return w.Lasts
}

// longestWait bounds the wait of a waiter that cannot start now.
func (f *forecast) longestWait(w *contender) time.Duration {
	if len(w.turn.Yield) > 0 {
		return f.untilYielded(w)
	}
	count := w.Request.count()
	if w.Preemptible || w.neverAllowed() || countTrue(w.hopeful) < count {
		return forever
	}
	held := newUserGPUs(f.owned, w.User).gpus
	earlier, quotaBinds := f.mayPrecede(w, len(held))
	// A borrower that yields comes back, with time left, on whichever GPU is not held back.
	mayReturn := func(c Claim) bool {
		findsGap := quotaBinds || !c.Exclusive || count > 1
		return isPreemptible(c) && findsGap
	}
	if slices.ContainsFunc(f.claims, mayReturn) {
		return forever
	}
	rivals := lists.Filter(earlier, func(x *contender) bool {
		takesQuota := quotaBinds && x.User == w.User
		return takesQuota || overlap(x.hopeful, w.hopeful)
	})

	var slots []time.Duration
	switch {
	case quotaBinds:
		slots = f.slotsInQuota(w, held)
	case len(rivals) == 0:
		slots = f.slots(w, func(i int) time.Duration { return f.untilFits(w, i) })
	default:
		slots = f.slots(w, f.untilEmpty)
	}
	return min(afterOneEach(slots, rivals, count), afterSharing(slots, rivals, count), f.afterAll(w, earlier, held))
}

func (f *forecast) untilYielded(w *contender) (wait time.Duration) {
	for _, g := range f.gpus {
		for _, o := range g.occupants {
			switch {
			case !slices.Contains(w.turn.Yield, o.ID):
			case o.idle && !o.Leaving: // it may go back to work
				return forever
			default:
				wait = max(wait, f.timeLeft(o.Claim))
			}
		}
	}
	return wait
}

func (f *forecast) untilEmpty(gpu int) (wait time.Duration) {
	for _, o := range f.gpus[gpu].occupants {
		wait = max(wait, f.timeLeft(o.Claim))
	}
	return wait
}

func (f *forecast) untilFits(w *contender, gpu int) time.Duration {
	if w.fits[gpu] {
		return 0
	}
	wait := forever
	for _, o := range f.gpus[gpu].occupants {
		end := f.timeLeft(o.Claim)
		if end >= wait {
			continue
		}
		after := f.gpus[gpu].without(func(job *family) bool { return f.timeLeft(job.Claim) <= end })
		if w.Request.obstacle(*after) == none {
			wait = end
		}
	}
	return wait
}

// slots returns when each GPU that a waiter could use is left to it, the soonest first.
func (f *forecast) slots(w *contender, until func(gpu int) time.Duration) []time.Duration {
	var slots []time.Duration
	for i, hopeful := range w.hopeful {
		if hopeful {
			slots = append(slots, until(i))
		}
	}
	slices.Sort(slots)
	return slots
}

// slotsInQuota keeps as many slots as the quota has: the user's own GPUs, and the
// soonest of the rest. While one of those is empty, the quota has room for it.
func (f *forecast) slotsInQuota(w *contender, held map[string]int) []time.Duration {
	var own, others []time.Duration
	for i, g := range f.gpus {
		switch {
		case !w.hopeful[i]:
		case held[g.pooled.UUID] > 0:
			own = append(own, f.untilEmpty(i))
		default:
			others = append(others, f.untilEmpty(i))
		}
	}
	for len(own) < len(held) { // those that the waiter cannot use
		own = append(own, forever)
	}
	slices.Sort(own)
	slices.Sort(others)
	own = own[max(0, len(own)-*w.MaxGPUs):]
	others = others[:min(len(others), *w.MaxGPUs-len(own))]
	return slices.Sorted(slices.Values(slices.Concat(own, others)))
}

// afterOneEach is when there are slots for all the rivals and the waiter at once.
func afterOneEach(slots []time.Duration, rivals []*contender, count int) time.Duration {
	for _, x := range rivals {
		count += x.Request.count()
	}
	if count > len(slots) {
		return forever
	}
	return slots[count-1]
}

// afterSharing is when the rivals' work no longer fills every slot. It holds where all
// want one GPU, since none is then left empty for a rival.
func afterSharing(slots []time.Duration, rivals []*contender, count int) time.Duration {
	var work time.Duration
	for _, x := range rivals {
		count = max(count, x.Request.count())
		switch {
		case x.lasts() != forever:
			work = plus(work, x.lasts())
		case len(slots) > 0:
			slots = slots[1:]
		}
	}
	wait := forever
	if count > 1 {
		return wait
	}
	for i, slot := range slots {
		work = plus(work, slot)
		if work == forever {
			break
		}
		wait = min(wait, work/time.Duration(i+1))
	}
	return wait
}

// afterAll is when every job that matters has ended, and the earlier waiters have run one
// after another.
func (f *forecast) afterAll(w *contender, earlier []*contender, held map[string]int) (wait time.Duration) {
	for i, g := range f.gpus {
		wanted := slices.ContainsFunc(earlier, func(x *contender) bool { return x.hopeful[i] })
		if wanted || w.hopeful[i] || held[g.pooled.UUID] > 0 {
			wait = max(wait, f.untilEmpty(i))
		}
	}
	for _, x := range earlier {
		wait = plus(wait, x.lasts())
	}
	return wait
}
