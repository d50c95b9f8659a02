package supervisor

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	// moment is how long leftovers may finish alone: a little over the second
	// that uploaders commonly sleep between checks on their parent.
	moment = 1250 * time.Millisecond
	// Adoption raises no signal, so the tree is polled.
	pollInterval = 25 * time.Millisecond
	// The last call comes with this fraction of the grace left.
	lastCallDivisor = 5
)

// grace is the time from the start of a job's end until SIGKILL.
type grace struct {
	length      time.Duration
	endsAt      time.Time // zero until the job starts to end
	requested   bool      // the job did not end by itself, so GPU holders are told at once
	orphansAt   time.Time // when orphans have had their moment
	nextRound   time.Time
	roundTook   time.Duration
	hadLastCall bool
	toldDeputy  bool
	shutdown    shutdown
	paused      map[int]bool // shells whose stops are our own doing
	holders     []proc.ID    // as of the last round
}

func (g *grace) begun() bool { return !g.endsAt.IsZero() }

func (g *grace) lastCallAt() time.Time { return g.endsAt.Add(-g.length / lastCallDivisor) }

// topEnded starts the orphans' moment. On request, GPU holders do not wait for it.
func (g *grace) topEnded(now time.Time) {
	g.orphansAt = now.Add(min(moment, g.endsAt.Sub(now)/4))
	switch {
	case !g.requested:
		g.nextRound = g.orphansAt
	case len(g.holders) > 0:
		g.nextRound = now
	default:
		g.nextRound = earliest(g.nextRound, g.orphansAt)
	}
}

// mustRun reports whether this round continues what is stopped, so that it can save.
// In between, the user may suspend the job. But a paused shell cannot stop again, so
// the user's shell would not show that stop, and nobody would undo it.
func (g *grace) mustRun(at stage) bool {
	isLastCall := at.lastCall && !g.hadLastCall
	return g.shutdown.rounds == 1 || isLastCall || len(g.paused) > 0
}

// scheduleRound gives slow rounds over a huge tree long pauses, but lets none run
// past the start of a new stage.
func (g *grace) scheduleRound(last stage) {
	g.roundTook = time.Since(last.now)
	g.nextRound = time.Now().Add(max(pollInterval, 4*g.roundTook))
	if !last.orphansDue {
		g.nextRound = earliest(g.nextRound, g.orphansAt)
	}
	if !last.lastCall {
		g.nextRound = earliest(g.nextRound, g.lastCallAt())
	}
}

// spendGrace makes a round if one is due, and returns when to call it again.
func (t *tree) spendGrace(now time.Time) (next time.Time) {
	g := &t.grace
	if t.topGone && g.orphansAt.IsZero() {
		g.topEnded(now)
	}
	// A slow round over a huge tree must not put off the SIGKILL.
	if now.Add(g.roundTook).After(g.endsAt) {
		return g.endsAt
	}
	if !now.Before(g.nextRound) {
		t.makeRound(now)
	}
	return earliest(g.endsAt, g.nextRound)
}

// makeRound looks at the tree, and sends the signals that are due.
func (t *tree) makeRound(now time.Time) {
	if t.leaveToDeputy(now) {
		return
	}
	g := &t.grace
	job := t.snapshot()
	at := stage{
		now:        now,
		top:        t.top,
		orphansDue: !g.orphansAt.IsZero() && !now.Before(g.orphansAt),
		lastCall:   !now.Before(g.lastCallAt()),
		linger:     min(moment, g.length/4),
		group:      t.top,
	}
	if t.topGone {
		at.top = 0
	}
	t.deliver(g.shutdown.plan(job, at))
	if g.mustRun(at) {
		t.continueStopped(job)
	}
	g.hadLastCall = at.lastCall
	t.noteRound(job, at.orphansDue)
	g.scheduleRound(at)
}

func (t *tree) snapshot() snapshot { return readSnapshot(t.everyoneEvenHidden(), t.terms.Device) }

func (t *tree) deliver(deliveries []delivery) {
	var signalled []proc.ID
	for _, d := range deliveries {
		t.shared.note(d.to.Stat, d.to.files)
		if d.signal == unix.SIGSTOP {
			t.pause(d.to)
			continue
		}
		delete(t.grace.paused, d.to.PID)
		send(d.to, d.signal, unix.SIGCONT)
		// The caller must not repeat it in a takeover. Only a handler would notice.
		if d.signal == unix.SIGTERM && d.to.listens(unix.SIGTERM) {
			signalled = append(signalled, d.to.ID)
		}
	}
	if len(signalled) > 0 {
		t.tell(news{Signalled: signalled[:min(len(signalled), maxListed)]})
	}
}

func (t *tree) pause(shell *member) {
	t.leaveGroup()
	t.stops.mustRejoin = false
	t.grace.paused[shell.PID] = true
	send(shell, unix.SIGSTOP)
}

// send sends the signals in order. A SIGCONT after another lets a stopped process act on it.
func send(to *member, signals ...unix.Signal) {
	if to.parent != nil {
		_ = to.Signal(signals...)
		return
	}
	// It is our own child and unreaped, so its PID is safe even if /proc hides it.
	for _, s := range signals {
		_ = unix.Kill(to.PID, s)
	}
}

// continueStopped lets a suspended trainer's helpers work, whatever their group.
func (t *tree) continueStopped(job snapshot) {
	for _, m := range job.members {
		if m.Stopped() && !t.grace.paused[m.PID] {
			send(m, unix.SIGCONT)
		}
	}
}

// noteRound records the GPU holders and the leftovers.
func (t *tree) noteRound(job snapshot, orphansDue bool) {
	g := &t.grace
	for _, m := range job.members {
		t.shared.note(m.Stat, m.files)
	}
	g.holders = nil
	for _, m := range job.holders {
		g.holders = append(g.holders, m.ID)
		t.leftovers.noteHolder(m.ID)
	}
	if orphansDue && !t.leftovers.announced {
		for _, m := range job.members {
			t.noteLeftover(m.Stat)
		}
		t.announceLeftovers()
	}
	for _, m := range job.roots {
		if g.shutdown.hasAsked(m.ID) {
			t.noteLeftover(m.Stat)
		}
	}
}
