package placement

import (
	"cmp"
	"slices"

	"github.com/gpurun/gpurun/internal/lists"
)

// mayPrecede returns the waiters that could start before w, and whether its user's quota
// could then keep it waiting. held is how many GPUs that user has.
func (f *forecast) mayPrecede(w *contender, held int) (earlier []*contender, quotaBinds bool) {
	others := lists.Filter(f.queue, func(x *contender) bool { return x != w })
	if w.MaxGPUs != nil {
		unstopped := lists.Filter(others, func(x *contender) bool { return !w.isAheadOfOwn(x) || !w.fitsWherever(x) })
		wanted := held + w.Request.count()
		for _, x := range unstopped {
			if x.User == w.User && !x.Preemptible {
				wanted += x.Request.count()
			}
		}
		// It then holds nothing back, so any other may pass.
		if wanted > *w.MaxGPUs {
			return unstopped, true
		}
	}

	earlier = lists.Filter(others, func(x *contender) bool {
		behind := x.Preemptible || w.isAheadOfOwn(x)
		return !behind || !w.keepsOff(x)
	})
	ownMayStart := slices.ContainsFunc(earlier, func(x *contender) bool { return x.User == w.User && !x.Preemptible })
	if held > 0 || ownMayStart {
		return earlier, false
	}
	// Its user has nothing until it starts, so only an overdue waiter can get ahead of it.
	isStopped := func(x *contender) bool { return w.isAheadOfOther(x) && w.keepsOff(x) }
	starters := len(earlier) - len(lists.Filter(earlier, isStopped))
	mayBeOverdue := func(x *contender) bool { return w.mayBeOverdueAfter(x) && x.passed+starters >= f.overdueAfter }
	anyOverdue := slices.ContainsFunc(lists.Filter(earlier, isStopped), mayBeOverdue)
	return lists.Filter(earlier, func(x *contender) bool {
		overtakes := anyOverdue && w.mayBeOverdueAfter(x)
		return overtakes || !isStopped(x)
	}), false
}

func (w *contender) isAheadOfOwn(x *contender) bool {
	isOwn := x.User == w.User && !x.Preemptible
	return isOwn && x.number > w.number && !x.Promoted.After(w.Promoted)
}

// isAheadOfOther holds for a waiter whose user has no GPU.
func (w *contender) isAheadOfOther(x *contender) bool {
	if x.number < w.number {
		return false
	}
	return !x.leads || cmp.Or(w.Served.Compare(x.Served), w.place.Compare(x.place)) < 0
}

// mayBeOverdueAfter reports whether x could become overdue, and be so before w.
func (w *contender) mayBeOverdueAfter(x *contender) bool {
	return x.Since.Before(w.Since) || x.passed > w.passed
}

// keepsOff reports whether a later waiter can start nowhere while w holds GPUs back.
func (w *contender) keepsOff(x *contender) bool {
	holdsAll := countTrue(w.hopeful) == w.Request.count()
	findsNoGap := holdsAll || x.Request.needsNoLess(w.Request)
	return subset(x.hopeful, w.hopeful) && findsNoGap
}

// fitsWherever reports whether w could start whenever x can.
func (w *contender) fitsWherever(x *contender) bool {
	return subset(x.hopeful, w.hopeful) && x.Request.needsNoLess(w.Request) && x.Request.count() >= w.Request.count()
}

// needsNoLess reports whether a GPU that r fits now, and other once empty, fits other now.
func (r Request) needsNoLess(other Request) bool {
	if r.Exclusive || other.Exclusive {
		return r.Exclusive
	}
	if other.Need.Fraction > 0 {
		return r.Need.Fraction >= other.Need.Fraction
	}
	return r.Need.Fraction == 0 && r.Need.Bytes >= other.Need.Bytes
}

func countTrue(set []bool) (n int) {
	for _, member := range set {
		if member {
			n++
		}
	}
	return n
}

func overlap(a, b []bool) bool {
	for i := range a {
		if a[i] && b[i] {
			return true
		}
	}
	return false
}

func subset(a, b []bool) bool {
	for i := range a {
		if a[i] && !b[i] {
			return false
		}
	}
	return true
}
