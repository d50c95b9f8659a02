package ledger

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A waiter keeps its record's time a little in the future. That is when it should be
// taken for suspended.
const (
	fastHeartbeat = 2 * time.Second
	slowHeartbeat = 12 * time.Second // behind the front of the queue
	// missedBeats make a launcher count as suspended.
	missedBeats = 3
	// hiddenLead is added by a waiter for which the first release must not leave a card
	// idle. That release takes a time so far ahead for a suspended waiter's.
	hiddenLead = 24 * time.Hour
)

func (t *ticket) interval() time.Duration {
	if t.position.atFront() {
		return fastHeartbeat
	}
	return slowHeartbeat
}

func (t *ticket) showAwake(d dir) {
	lead := missedBeats * t.interval()
	if t.hidden() {
		lead += hiddenLead
	}
	d.setModified(waitPrefix+t.key, time.Now().Add(lead))
}

// hidden reports whether the waiter might not take a card that its record asks for.
func (t *ticket) hidden() bool {
	recorded := t.record.revision()
	now := t.note.revisionOr(recorded)
	mayNotStart := now.Want.Hold != "" || t.position.overShare
	return t.record.Preemptible || mayNotStart || now.demandsMoreThan(recorded)
}

// asleep reports whether a waiter has missed its heartbeats.
func asleep(e Entry, st unix.Stat_t) bool {
	ahead := time.Until(modified(st))
	if ahead > hiddenLead && !e.isLegacy() {
		ahead -= hiddenLead
	}
	return ahead < 0 || ahead > (missedBeats+1)*slowHeartbeat
}

// markStopped finds the suspended waiters that have yet to miss their heartbeats. Asking
// /proc about hundreds would double the cost of a scan, so it leaves out those that
// have many of their own user's before them.
func markStopped(queue []Entry) {
	const nearTheirTurn = 16
	slices.SortFunc(queue, func(a, b Entry) int { return a.Since.Compare(b.Since) })
	before := map[int]int{}
	for i, e := range queue {
		jumpsAhead := !e.promoted.IsZero() || len(e.promise.GPUs) > 0
		if before[e.User] >= nearTheirTurn && !jumpsAhead {
			continue
		}
		queue[i].Asleep = e.Asleep || e.launcherStopped()
		if !queue[i].Asleep && e.Want.Hold == "" {
			before[e.User]++
		}
	}
}

func (e Entry) launcherStopped() bool {
	if !e.Scope.Local() {
		return false
	}
	launcher, exists := e.Launcher.Stat()
	return exists && launcher.State == 'T'
}
