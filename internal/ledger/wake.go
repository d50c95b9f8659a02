package ledger

import (
	"context"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/placement"
)

// A message wakes a waiter. It is four bytes on the waiter's FIFO, and only a hint.
type message uint32

const (
	tryNow       message = iota // the waiter may fit
	startPolling                // its poll group has no poller
	movedTo                     // plus its new place
)

const messageSize = 4

func makeFIFO(d dir, key string) (*os.File, error) {
	if err := unix.Mkfifoat(d.fd, wakePrefix+key, 0o600); err != nil {
		return nil, err
	}
	// It is open for writing too, so that it never reads as closed.
	f, err := d.open(wakePrefix+key, unix.O_RDWR, unix.S_IFIFO)
	if err != nil {
		return nil, err
	}
	_ = unix.Fchmod(f.fd, 0o622)
	return os.NewFile(uintptr(f.fd), wakePrefix+key), nil
}

// send never blocks. A message to a full FIFO is lost.
func send(d dir, to Entry, m message) {
	f, err := d.open(wakePrefix+to.key, unix.O_WRONLY, unix.S_IFIFO)
	if err != nil {
		return
	}
	defer f.close()
	_, _ = unix.Write(f.fd, binary.LittleEndian.AppendUint32(nil, uint32(m)))
}

// receive passes on the messages of a FIFO until that is closed.
func receive(fifo *os.File, deliver func(message)) {
	var buf [64 * messageSize]byte
	for {
		n, err := fifo.Read(buf[:])
		if err != nil {
			return
		}
		for at := 0; at+messageSize <= n; at += messageSize {
			deliver(message(binary.LittleEndian.Uint32(buf[at:])))
		}
	}
}

// post gives the waiter a message, unless it has too many.
func (t *ticket) post(m message) {
	select {
	case t.messages <- m:
	default:
	}
}

// sleep returns when it is worth trying again, or at retry, or with the context's
// error. Meanwhile it polls the driver if that falls to this waiter, and tells moved
// of each new place.
func (t *ticket) sleep(ctx context.Context, driver Driver, retry <-chan time.Time, moved func(place int)) error {
	for {
		if !t.poller.active && len(t.messages) == 0 {
			driver.Close()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-retry:
			return nil
		case <-t.poller.due():
			t.poll(ctx, driver)
		case m := <-t.messages:
			switch {
			case m == tryNow:
				t.dropRepeats()
				return nil
			case m >= movedTo:
				t.onMove(int(m - movedTo))
				moved(int(m - movedTo))
			case !t.poller.active:
				t.poll(ctx, driver)
			}
		}
	}
}

// onMove also looks who runs now: at the front, a move means that a job has started.
func (t *ticket) onMove(place int) {
	t.moveTo(place)
	if place > frontPlaces {
		return
	}
	d, err := openDir(t.ledger.Path)
	if err != nil {
		return
	}
	defer d.close()
	if state, err := t.ledger.read(d, claimsOnly); err == nil {
		t.remember(state.Jobs)
	}
}

// dropRepeats forgets the messages that came while the waiter was busy or stopped,
// which the try that follows makes stale.
func (t *ticket) dropRepeats() {
	for range len(t.messages) {
		if m := <-t.messages; m == startPolling {
			t.post(m)
		}
	}
}

// Dispatch wakes the waiters that may start now.
func (l *Ledger) Dispatch(snapshot placement.Snapshot) {
	d, err := openDir(l.Path)
	if err != nil {
		return
	}
	defer d.close()
	state, _ := l.read(d, everything)
	wakeFitting(d, state.Places(snapshot))
}

func wakeFitting(d dir, places []Place) {
	for _, p := range places {
		if p.Turn.Err == nil {
			send(d, p.Entry, tryNow)
		}
	}
}

// HasQueue reports whether anyone may be waiting, without reading a record.
func (l *Ledger) HasQueue() bool {
	d, err := openDir(l.Path)
	if err != nil {
		return false
	}
	defer d.close()
	names, _ := d.names()
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, waitPrefix) })
}
