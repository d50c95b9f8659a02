package machine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// maxNamed is how many jobs or rules a message names.
const maxNamed = 3

func (r *reservation) AwaitingEnd(endings ledger.Endings) {
	r.notify(Event{Kind: AwaitingEnd, Wants: r.wants, Among: r.candidates, InTheWay: jobsOf(endings.Jobs), Until: endings.Deadline})
}

func (r *reservation) AwaitingYield(asked []ledger.Entry) {
	r.notify(Event{Kind: AwaitingYield, Wants: r.wants, Among: r.candidates, InTheWay: jobsOf(asked)})
}

func (r *reservation) Outage(cause error, patience time.Duration) {
	warning := fmt.Sprintf("%v; keeping the place in the queue for up to %s", cause, text.Duration(patience.Round(time.Second)))
	r.notify(Event{Kind: Warned, Warning: Warning{Kind: "outage", Text: warning}})
}

func (r *reservation) Queued(a ledger.Attempt) {
	r.queued = true
	if a.Unusable != nil {
		warning := fmt.Sprintf("%v; waiting without a place in the queue", a.Unusable)
		r.notify(Event{Kind: Warned, Warning: Warning{Kind: "state", Text: warning}})
	}
	r.notify(Event{Kind: Queued, Wants: r.wants, Among: r.candidates, Place: a.Place()})
}

func (r *reservation) Waiting(place int) {
	r.notify(Event{Kind: Waiting, Wants: r.wants, Among: r.candidates, Place: place})
}

// A blockage is what a waiter waits for.
type blockage struct {
	jobs   []Job
	reason string
}

// Blocked tells of a refusal only if it has a new cause.
func (r *reservation) Blocked(a ledger.Attempt, err error) {
	if r.request.Notify == nil {
		return
	}
	blockedBy, startsBy := a.Outlook(time.Now())
	now := blockage{jobs: jobsOf(blockedBy)}
	refusal, _ := errors.AsType[*placement.Refusal](err)
	if refusal.OverShare || r.terms.setAside {
		now.reason = refusal.Reason + r.terms.behind(refusal)
	}
	if now.reason == r.told.reason && slices.Equal(now.jobs, r.told.jobs) {
		return
	}
	r.told = now
	if now.reason == "" && len(now.jobs) == 0 { // it waits for memory that no job holds
		return
	}
	r.notify(Event{Kind: Blocked, Wants: r.wants, Among: r.candidates, InTheWay: now.jobs, Reason: now.reason, Until: startsBy})
}

// warnOnce tells of mistakes in the house rules at once, since a refusal or a long
// wait may follow.
func (r *reservation) warnOnce(mistakes []string) {
	for _, mistake := range mistakes {
		if r.machine.warned[mistake] {
			continue
		}
		r.machine.warned[mistake] = true
		warning := Warning{Kind: "policy", Text: mistake}
		if r.request.Notify == nil {
			r.untold = append(r.untold, warning)
		}
		r.notify(Event{Kind: Warned, Warning: warning})
	}
}

func (r *reservation) notify(e Event) {
	if r.request.Notify != nil {
		r.request.Notify(e)
	}
}
