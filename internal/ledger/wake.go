package ledger

import (
	"encoding/binary"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/placement"
)

// A message wakes a waiter. It is four bytes on the waiter's FIFO, and only a hint.
type message uint32

const (
	tryNow       message = iota // the waiter may fit
	startPolling                // its poll group has no poller
	review                      // the house rules may have changed
	learn                       // a job of its user has ended
	// A position is a message too; see position.message.
)

const messageSize = 4

func makeFIFO(d dir, key string) (*os.File, error) {
	if err := unix.Mkfifoat(d.fd, bellPrefix+key, 0o600); err != nil {
		return nil, err
	}
	// It is open for writing too, so that it never reads as closed.
	f, err := d.open(bellPrefix+key, unix.O_RDWR, unix.S_IFIFO)
	if err != nil {
		return nil, err
	}
	_ = unix.Fchmod(f.fd, 0o622)
	return os.NewFile(uintptr(f.fd), bellPrefix+key), nil
}

// send never blocks. A message to a full FIFO is lost.
func send(d dir, to Entry, m message) {
	f, err := d.open(bellPrefix+to.key, unix.O_WRONLY, unix.S_IFIFO)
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

// dropRepeats forgets the messages that came while the waiter was busy or stopped,
// which the try that follows makes stale.
func (t *ticket) dropRepeats() {
	for range len(t.messages) {
		if m := <-t.messages; m == startPolling {
			t.post(m)
		}
	}
}

// listens is false of a waiter that would not act on a message now.
func (e Entry) listens() bool { return !e.Asleep && e.Want.Hold != NotReady }

// Dispatch wakes the waiters that may start now that a job of the caller's has ended,
// and those that may learn from it.
func (l *Ledger) Dispatch(snapshot placement.Snapshot) {
	d, err := openDir(l.Path)
	if err != nil {
		return
	}
	defer d.close()
	state, _ := l.read(d, everything)
	places := state.Places(snapshot)
	wakeConcerned(d, places)
	wakeLearners(d, places)
}

// wakeConcerned wakes the waiters that fit, and those that should ask other jobs to
// leave than they have.
func wakeConcerned(d dir, places []Place) {
	for _, p := range places {
		if p.Turn.Err == nil || p.promiseIsStale() {
			send(d, p.Entry, tryNow)
		}
	}
}

// wakeLearners wakes only the first few. Each that starts does this again.
func wakeLearners(d dir, places []Place) {
	learners := filter(places, func(p Place) bool { return p.Want.Learns && p.User == os.Geteuid() && p.listens() })
	for _, p := range learners[:min(len(learners), frontPlaces)] {
		send(d, p.Entry, learn)
	}
}

// tellAll sends a message to every waiter of this release.
func (l *Ledger) tellAll(m message) {
	d, err := openDir(l.Path)
	if err != nil {
		return
	}
	defer d.close()
	state, _ := l.read(d, everything)
	for _, e := range state.Queue {
		if !e.isLegacy() {
			send(d, e, m)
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
