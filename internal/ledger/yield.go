package ledger

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// A job that makes way for waiters, as a borrower or for being idle, is ended by its
// own launcher. That keeps its note's time fresh, so that nobody counts on one that
// is suspended or frozen, even in another container.

// ringPause bounds what a flood on a borrower's bell can cost.
const ringPause = 20 * time.Millisecond

// makesWay reports whether the job's launcher would answer a waiter.
func (e Entry) makesWay() bool {
	willing := e.Preemptible || e.Note.Offered || e.Note.Yielding
	if !willing {
		return false
	}
	isRecent := func(t time.Time) bool { return time.Since(t).Abs() < missedBeats*fastHeartbeat }
	beats := isRecent(e.Note.touched) || isRecent(e.Since)
	return beats && !e.launcherStopped() && !e.launcherDied()
}

func (e Entry) isLeaving() bool {
	borrowerEnds := e.Preemptible && !e.Note.EndsBy.IsZero()
	return e.Note.Yielding || borrowerEnds
}

// makingWay is a claim's state about that.
type makingWay struct {
	heartbeat *time.Timer
	// wanted means that a waiter needed the idle job gone when that was last asked.
	wanted bool

	rung    chan struct{} // nil unless the job is a borrower
	bell    *os.File
	bellKey string
}

func (w *makingWay) stop() {
	if w.heartbeat != nil {
		w.heartbeat.Stop()
	}
	_ = w.bell.Close() // it may be nil
}

func (w *makingWay) ring() {
	select {
	case w.rung <- struct{}{}:
	default:
	}
}

// startHeartbeat saves the claim now and at every beat. c.mu is held.
func (c *Claim) startHeartbeat() {
	if c.way.heartbeat == nil {
		c.way.heartbeat = time.AfterFunc(fastHeartbeat, c.beat)
	}
	c.save()
}

func (c *Claim) beat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil {
		return
	}
	c.way.heartbeat.Reset(fastHeartbeat)
	c.save()
	if d, err := openDir(c.path); err == nil {
		d.setModified(notePrefix+c.key, time.Now())
		d.close()
	}
}

// keepBell gives a borrower a bell under its claim's key. c.mu is held.
func (c *Claim) keepBell(d dir) {
	w := &c.way
	if w.rung == nil {
		return
	}
	// A cleaner of /tmp may take the bell alone.
	if w.bellKey == c.key && d.has(bellPrefix+c.key) {
		return
	}
	// A waiter may have rung while there was none.
	defer w.ring()
	bell, err := makeFIFO(d, c.key)
	if err != nil {
		return
	}
	_ = w.bell.Close()
	w.bell, w.bellKey = bell, c.key
	go receive(bell, func(message) { w.ring() })
}

// AwaitYield returns the waiter that a borrower's claim must make way for, once there
// is one, with the claim marked as yielding. The driver is read only for waiters of
// the first release, which do not ask.
func (l *Ledger) AwaitYield(ctx context.Context, c *Claim, driver Driver) (Entry, error) {
	rung := make(chan struct{}, 1)
	c.mu.Lock()
	c.way.rung = rung
	c.startHeartbeat()
	c.mu.Unlock()

	defer driver.Close()
	look := time.NewTicker(pollInterval)
	defer look.Stop()
	for {
		var waiter Entry
		var found bool
		select {
		case <-ctx.Done():
			return Entry{}, ctx.Err()
		case <-rung:
			state, _ := l.Read()
			waiter, found = state.askerOf(c.run)
		case <-look.C:
			waiter, found = l.pollForLegacy(ctx, c.run.ID, driver)
		}
		if found && c.beginYield() {
			return waiter, nil
		}
		time.Sleep(ringPause)
	}
}

// beginYield reports false for a job that is already ending for a reason of its own.
func (c *Claim) beginYield() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil || !c.note.EndsBy.IsZero() {
		return false
	}
	c.note.Yielding, c.written = true, false
	c.save()
	return true
}

// OfferIdle tells waiters that the job has been idle for so long that they may ask it
// to leave, and returns one that has. The offer lapses when its IdleSince changes.
func (l *Ledger) OfferIdle(c *Claim, snapshot placement.Snapshot) (_ Entry, wanted bool) {
	if !c.offer() || !l.HasQueue() {
		c.setWanted(false)
		return Entry{}, false
	}
	state, _ := l.Read()
	waiter, wanted := state.askerOf(c.run)
	if !wanted {
		waiter, wanted = state.legacyInNeedOf(c.run.ID, snapshot)
	}
	c.setWanted(wanted)
	return waiter, wanted
}

func (c *Claim) offer() (stands bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil || c.note.IdleSince.IsZero() {
		return false
	}
	if !c.note.Offered {
		c.note.Offered, c.written = true, false
		c.startHeartbeat()
	}
	return true
}

func (c *Claim) setWanted(wanted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.way.wanted = wanted
}

// legacyInNeedOf returns a waiter of the first release that the job should leave for.
func (s State) legacyInNeedOf(id string, snapshot placement.Snapshot) (_ Entry, found bool) {
	if !slices.ContainsFunc(s.Queue, Entry.isLegacy) {
		return Entry{}, false
	}
	for _, p := range s.Places(snapshot) {
		if p.isLegacy() && slices.Contains(p.Turn.Yield, id) {
			return p.Entry, true
		}
	}
	return Entry{}, false
}
