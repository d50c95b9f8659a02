package ledger

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A Waiter is the caller's place in the queue. While the directory is unusable it works
// all the same, but nobody sees it.
type Waiter struct {
	ownRecord
	latest []byte // the record as others read it
}

// Enqueue publishes a waiter, whose heartbeat has this interval.
func (l *Ledger) Enqueue(r Record, interval time.Duration) *Waiter {
	content := r.encode()
	w := &Waiter{latest: content, ownRecord: ownRecord{
		ledger: l, prefix: waitPrefix, content: content, messages: make(chan Message, 64), note: Note{ID: r.ID}, lost: true,
	}}
	w.BeatEvery(interval)
	return w
}

// Revise replaces the record and the ask, and reports whether the record has changed.
func (w *Waiter) Revise(r Record, ask Ask) (changed bool) {
	w.Note(func(n *Note) {
		content := r.encode()
		if changed = !bytes.Equal(content, w.latest); changed {
			w.latest, n.Revised = content, new(r.bounded())
		}
		n.Ask = ask
	})
	return changed
}

// A Standing says how a waiter's files are.
type Standing struct {
	// Placeless means that its record has never been published.
	Placeless bool
	// Wakeable means that messages can reach it.
	Wakeable bool
	// Deleted is when its record was last found missing, and claims may have been too.
	Deleted time.Time
}

// Standing makes the waiter's files again if they are missing, and says how they are.
func (w *Waiter) Standing() Standing {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.save()
	var hasFIFO bool
	_ = w.ledger.in(func(d dir) error { hasFIFO = d.has(wakePrefix + w.key); return nil })
	return Standing{Placeless: w.file == nil, Wakeable: hasFIFO && w.fifo != nil, Deleted: w.deleted}
}

// Leave gives the place up.
func (w *Waiter) Leave() { w.close(w.removeFiles) }

// Promote puts some of the caller's waiters first among its own, in that order.
func (l *Ledger) Promote(waiters []Entry) error {
	return l.in(func(d dir) error {
		for _, e := range slices.Backward(waiters) {
			if err := d.create(firstPrefix+e.key, nil, recordMode); err != nil {
				return err
			}
		}
		return nil
	})
}

// Poller returns the ID that was set for a poll group within this time, or "".
func (l *Ledger) Poller(group string, within time.Duration) (id string) {
	_ = l.in(func(d dir) error {
		f, err := d.openRegular(pollerPrefix + group)
		if err != nil {
			return err
		}
		defer f.close()
		if age(f.Stat_t) <= within {
			id = string(bytes.TrimRight(f.read(maxID), "\x00"))
		}
		return nil
	})
	return id
}

// SetPoller writes in place, since nobody may replace another user's file.
func (l *Ledger) SetPoller(group, id string) {
	content := make([]byte, maxID)
	copy(content, id)
	_ = l.in(func(d dir) error {
		f, err := d.open(pollerPrefix+group, unix.O_WRONLY, unix.S_IFREG)
		if errors.Is(err, unix.ENOENT) {
			return d.create(pollerPrefix+group, content, 0o666)
		}
		if err == nil {
			_, err = unix.Pwrite(f.fd, content, 0)
			f.close()
		}
		return err
	})
}
