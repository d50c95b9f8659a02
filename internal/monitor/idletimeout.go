package monitor

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// longestNotice is how far ahead of its end an idle job is warned.
	longestNotice = time.Minute
	// shortestRest is the least idleness that others are told of.
	shortestRest = time.Second
	// samplesPerTimeout is the fewest samples that an idle job is ended on.
	samplesPerTimeout = 10
)

// An IdleLimit ends a job that has shown no work for a time.
type IdleLimit struct {
	Timeout time.Duration
	// Name is the option or the rule, for messages.
	Name string
	// WarmUp is the time from the start that does not count, until the job has done any work.
	WarmUp time.Duration
	// WantedBy, if set, makes the limit hold only while it names who waits for the
	// job's GPUs.
	WantedBy func() (waiter string, wanted bool)
}

// notice is the time from the warning to the end.
func (l IdleLimit) notice() time.Duration { return min(longestNotice, l.Timeout) }

// warnAfter is the rest that earns a warning. It is at least half of the timeout, or
// a short timeout would warn of every pause.
func (l IdleLimit) warnAfter() time.Duration { return max(l.Timeout-l.notice(), l.Timeout/2) }

// idleFrom returns the job's age from which a rest counts. A house rule excuses at most
// one timeout, or anyone could lift it.
func (l IdleLimit) idleFrom(r rest, hasWorked bool) time.Duration {
	excused := max(0, l.WarmUp-r.since)
	if isHouseRule := l.WantedBy != nil; isHouseRule {
		excused = min(excused, l.Timeout)
	}
	if hasWorked {
		excused = 0
	}
	return r.since + excused
}

// A countdown is a limit, and the warning of it that stands.
type countdown struct {
	IdleLimit
	warned   bool
	warnedAt time.Duration // the length of the rest at the time
}

// An idleStep is what a sample calls for.
type idleStep int

const (
	carryOn idleStep = iota
	warn
	withdraw // the warning no longer stands
	end
)

// next takes the length of the job's rest, which starts again from zero when it is
// broken. wanted is asked only when the answer matters.
func (c countdown) next(rested time.Duration, wanted func() bool) idleStep {
	switch {
	case !c.warned && rested >= c.warnAfter() && wanted():
		return warn
	case !c.warned:
		return carryOn
	case rested < c.warnedAt:
		return withdraw
	case rested < c.warnedAt+c.notice():
		return carryOn
	case wanted():
		return end
	}
	return withdraw
}

// An idleWatch is the monitor's state about idleness.
type idleWatch struct {
	rest       rest
	countdowns []countdown
	continuous bool // as of the last sample
	hasWorked  bool
	saidBlind  bool
	ended      bool
}

func newIdleWatch(limits []IdleLimit) idleWatch {
	var w idleWatch
	for _, l := range limits {
		w.countdowns = append(w.countdowns, countdown{IdleLimit: l})
	}
	return w
}

// interval returns the longest pause between samples that the limits allow.
func (w idleWatch) interval() time.Duration {
	interval := slowest
	for _, c := range w.countdowns {
		interval = min(interval, max(fastestSample, c.Timeout/samplesPerTimeout))
		// Without the driver's samples, a pause is time in which work is not seen.
		unseen := w.rest.ongoing && !w.continuous
		if unseen || c.warned {
			interval = min(interval, limitInterval)
		}
	}
	return interval
}

// rested returns how much of the job's rest counts against a limit.
func (w idleWatch) rested(l IdleLimit) time.Duration {
	return max(0, w.rest.last-l.idleFrom(w.rest, w.hasWorked))
}

// idleSince returns since when the job is idle by its strictest limit, or zero.
func (m *Monitor) idleSince() time.Time {
	rested := m.idle.rest.length()
	if len(m.IdleLimits) > 0 {
		rested = 0
	}
	for _, l := range m.IdleLimits {
		rested = max(rested, m.idle.rested(l))
	}
	if rested < shortestRest {
		return time.Time{}
	}
	return m.began.Add(m.idle.rest.last - rested)
}

// followIdleness takes in a sample, which is empty if it failed.
func (m *Monitor) followIdleness(s placement.Snapshot) {
	now := m.age()
	o := m.observeWork(s)
	_, interval := m.intervals(now)
	published := m.idleSince()
	m.idle.rest = m.idle.rest.after(now, o, 2*interval+samplePatience)
	m.idle.continuous = o.continuous
	m.idle.hasWorked = m.idle.hasWorked || o.showsOwnWork()
	if !m.idleSince().Equal(published) {
		m.publish()
	}
	if slices.ContainsFunc(m.Grant.GPUs, func(g placement.GPU) bool { return lacksWork(s, g.UUID) }) {
		m.warnBlind()
	}
	for i := range m.idle.countdowns {
		// A job that saves its work before it ends does nothing on the GPU either.
		if m.idle.ended || m.overLimit || m.ending.Load() {
			return
		}
		m.countDown(&m.idle.countdowns[i])
	}
}

func (m *Monitor) countDown(c *countdown) {
	rested := m.idle.rested(c.IdleLimit)
	why := c.Name
	step := c.next(rested, func() bool {
		if c.WantedBy == nil {
			return true
		}
		waiter, wanted := c.WantedBy()
		why = waiter + " waits for its place; " + c.Name
		return wanted
	})
	state := "no work on " + placement.Describe(m.Grant.GPUs...) + " for " + text.Duration(rested)
	values := []ui.Value{ui.Field("idle_seconds", rested.Seconds()), ui.Field("limit_seconds", c.Timeout.Seconds())}
	switch step {
	case warn:
		c.warned, c.warnedAt = true, rested
		m.Log.Warn("idle-warning", "the job has done "+state+", and will be ended in "+text.Duration(c.notice())+" unless it does some ("+why+")", values...)
		m.OnIdle()
	case withdraw:
		c.warned = false
		m.Log.Warn("idle-withdrawn", "the job will not be ended after all: "+reprieve(rested < c.warnedAt))
	case end:
		m.idle.ended = true
		m.Job.Terminate()
		m.Log.Warn("idle-timeout", "ending the job: it has done "+state+" ("+why+")", values...)
	}
}

func reprieve(restBroken bool) string {
	if restBroken {
		return "it is no longer known to be idle"
	}
	return "its place is no longer needed"
}

// canSeeWork is false where that is known before any sample: MIG has no utilisation.
func canSeeWork(gpus []placement.GPU) bool {
	return len(gpus) > 0 && !slices.ContainsFunc(gpus, func(g placement.GPU) bool { return g.MIG != nil })
}

// lacksWork reports whether a GPU answered, but not about its work.
func lacksWork(s placement.Snapshot, uuid string) bool {
	g, found := s.Find(uuid)
	return found && g.Fault == "" && g.Work == nil
}

// warnBlind says, once, that a timeout which the user asked for does not hold.
func (m *Monitor) warnBlind() {
	asked := slices.ContainsFunc(m.IdleLimits, func(l IdleLimit) bool { return l.WantedBy == nil })
	if asked && !m.idle.saidBlind {
		m.idle.saidBlind = true
		m.Log.Warn("idle-unknown", "--idle-timeout cannot be enforced while the driver does not say whether the job's GPUs are at work")
	}
}
