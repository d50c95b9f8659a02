package machine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// An EventKind is a step of a reservation that the user may want to be told of.
type EventKind int

// The kinds of Event.
const (
	SlowDriver    EventKind = iota + 1 // the driver has not answered for seconds; told from another goroutine
	Queued                             // the request does not fit now, and joins the queue
	Waiting                            // it sleeps at some Place; Root is not needed until the next try
	Warned                             // something is wrong, but the wait goes on
	AwaitingEnd                        // it will fit once the ending jobs InTheWay have gone, and waits Until their deadline
	AwaitingYield                      // the jobs InTheWay have been asked to leave for it
	Blocked                            // it waits for the jobs InTheWay, or for a Reason; it starts by Until, unless that is zero
)

// An Event is news of a reservation.
type Event struct {
	Kind EventKind
	// Wants and Among are what is waited for.
	Wants placement.Request
	Among Candidates
	// Place is the place in the queue, from 1. It is zero until Ready has returned.
	Place   int
	Warning Warning
	// Until and InTheWay are as the Kind says.
	Until    time.Time
	InTheWay []Job
	// Reason is the house rule that it waits for, if any.
	Reason string
}

// A Job is a running or queued job, of any user.
type Job struct {
	ID, Name string
	User     int
	placement.Loan
	// Rule is set, and nothing else, where a borrower yields to a house rule.
	Rule string
}

func jobOf(e ledger.Entry) Job {
	return Job{ID: e.ID, Name: e.Name, User: e.User, Loan: e.Loan}
}

// told is what Notify has heard, so that it hears only what is new.
type told struct {
	queued       bool
	outage, rule string
	blockedBy    []Job
}

// tell turns a wait into events.
func (r *reservation) tell(v queue.View, d queue.Decision) {
	own, rule := d.Terms.Record, ruleBehind(d)
	send := func(e Event) {
		e.Wants, e.Among = own.Request(), r.candidates
		r.notify(e)
	}
	if len(d.Ending) > 0 {
		send(Event{Kind: AwaitingEnd, InTheWay: lists.Map(d.Ending, jobOf), Until: d.EndingBy})
	}
	inLine := !d.Queued.IsZero() && !own.Want.Last
	if inLine && !r.told.queued {
		r.told.queued = true
		if v.Unusable != nil {
			r.warn("state", fmt.Sprintf("%v; waiting without a place in the queue", v.Unusable))
		}
		send(Event{Kind: Queued, Place: d.Position.Number, Reason: rule})
	}
	if len(d.Asked) > 0 {
		send(Event{Kind: AwaitingYield, InTheWay: lists.Map(d.Asked, jobOf)})
	}
	r.tellOutage(v, d)
	switch blockedBy := lists.Map(d.BlockedBy, jobOf); {
	case inLine && queue.Dormant(own):
		send(Event{Kind: Waiting})
	case inLine && !d.Brief:
		hasOtherJobs := len(blockedBy) > 0 && !slices.Equal(blockedBy, r.told.blockedBy)
		isNew := rule != r.told.rule || hasOtherJobs
		hasCause := rule != "" || len(blockedBy) > 0 // else it waits for memory that no job holds
		if isNew && hasCause {
			r.told.rule, r.told.blockedBy = rule, blockedBy
			send(Event{Kind: Blocked, InTheWay: blockedBy, Reason: rule, Until: d.StartsBy})
		}
		send(Event{Kind: Waiting, Place: d.Position.Number})
	}
}

// ruleBehind says which house rule, or limit of its user's, a waiter waits for, if any.
func ruleBehind(d queue.Decision) string {
	refusal, refused := errors.AsType[*placement.Refusal](d.Reason)
	switch {
	case refused && d.Terms.Record.Want.Hold == queue.SetAside:
		return strings.TrimPrefix(d.Terms.Behind(refusal), "; ")
	case refused && refusal.OverQuota, refused && queue.Barred(d.Terms.Record):
		return refusal.Reason + d.Terms.Behind(refusal)
	case d.Terms.Record.Want.Hold == queue.OutOfProcesses:
		return "trying again until your processes and threads leave room under 'ulimit -u'"
	}
	return ""
}

func (r *reservation) tellOutage(v queue.View, d queue.Decision) {
	var cause string
	if !d.Outage.IsZero() {
		cause = d.Reason.Error()
	}
	if cause != "" && cause != r.told.outage {
		howLong := "for up to " + text.Duration(d.Outage.Add(queue.LongOutage).Sub(v.Now).Round(time.Second))
		if d.Patient {
			howLong = "until the driver is back"
		}
		r.warn("outage", fmt.Sprintf("%s; keeping the place in the queue %s", cause, howLong))
	}
	r.told.outage = cause
}

// warnOnce tells of mistakes in the house rules at once, since a refusal or a long
// wait may follow.
func (r *reservation) warnOnce(mistakes []string) {
	for _, mistake := range mistakes {
		if !r.machine.warned[mistake] {
			r.machine.warned[mistake] = true
			r.warn("policy", mistake)
		}
	}
}

func (r *reservation) warn(kind, line string) {
	r.notify(Event{Kind: Warned, Warning: Warning{Kind: kind, Text: line}})
}

func (r *reservation) notify(e Event) {
	if r.request.Notify != nil {
		r.request.Notify(e)
	}
}
