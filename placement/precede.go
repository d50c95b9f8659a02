package placement

import (
	"cmp"
	"slices"
)

// mayPrecede returns the waiters that could start before w, and whether its user's share
// could then keep it waiting. held is how many GPUs that user has.
func (f *forecast) mayPrecede(w *prospect, held int) (earlier []*prospect, shareBinds bool) {
	others := filter(f.queue, func(x *prospect) bool { return x != w })
	if w.MaxGPUs != nil {
		unstopped := filter(others, func(x *prospect) bool { return !w.isAheadOfOwn(x) || !w.fitsWherever(x) })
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

	earlier = filter(others, func(x *prospect) bool {
		behind := x.Preemptible || w.isAheadOfOwn(x)
		return !behind || !w.keepsOff(x)
	})
	ownMayStart := slices.ContainsFunc(earlier, func(x *prospect) bool { return x.User == w.User && !x.Preemptible })
	if held > 0 || ownMayStart {
		return earlier, false
	}
	// Its user has nothing until it starts, so only an overdue waiter can get ahead of it.
	isStopped := func(x *prospect) bool { return w.isAheadOfOther(x) && w.keepsOff(x) }
	starters := len(earlier) - len(filter(earlier, isStopped))
	mayBeOverdue := func(x *prospect) bool { return w.mayBeOverdueAfter(x) && x.passed+starters >= f.overdueAfter }
	anyOverdue := slices.ContainsFunc(filter(earlier, isStopped), mayBeOverdue)
	return filter(earlier, func(x *prospect) bool {
		overtakes := anyOverdue && w.mayBeOverdueAfter(x)
		return overtakes || !isStopped(x)
	}), false
}

func (w *prospect) isAheadOfOwn(x *prospect) bool {
	isOwn := x.User == w.User && !x.Preemptible
	return isOwn && x.number > w.number && !x.Promoted.After(w.Promoted)
}

// isAheadOfOther holds for a waiter whose user has no GPU.
func (w *prospect) isAheadOfOther(x *prospect) bool {
	if x.number < w.number || x.Legacy || w.Legacy {
		return false
	}
	return !x.leads || cmp.Or(w.Served.Compare(x.Served), w.place.Compare(x.place)) < 0
}

// mayBeOverdueAfter reports whether x could become overdue, and be so before w.
func (w *prospect) mayBeOverdueAfter(x *prospect) bool {
	return x.Since.Before(w.Since) || x.passed > w.passed
}

// keepsOff reports whether a later waiter can start nowhere while w holds GPUs back.
func (w *prospect) keepsOff(x *prospect) bool {
	holdsAll := countTrue(w.hopeful) == w.Request.count()
	findsNoGap := holdsAll || x.Request.needsNoLess(w.Request)
	return subset(x.hopeful, w.hopeful) && findsNoGap
}

// fitsWherever reports whether w could start whenever x can.
func (w *prospect) fitsWherever(x *prospect) bool {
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
