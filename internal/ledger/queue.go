package ledger

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/placement"
)

// Waiters sleep on their bells. One of them, the scout, polls the driver for
// all, and a job that ends rings for its successors. A ring is only a hint: the
// waiter then looks for itself.
const (
	// A waiter shows this often that it is not suspended. Far from the front of
	// the queue that matters less, and there may be hundreds.
	frontBeat = 2 * time.Second
	backBeat  = 12 * time.Second
	front     = 8
	// scoutPoll is how often the scout reads the driver.
	scoutPoll = time.Second
	// maxFailures is how often in a row the scout's reading may fail.
	maxFailures = 3
)

// A ring is four bytes on a bell: one of these, or ringPlace plus a place.
const (
	ringTry uint32 = iota
	ringScout
	ringPlace
)

// A Ticket is the caller's place in the queue.
type Ticket struct {
	ledger  *Ledger
	id      string
	view    string
	content []byte

	mu    sync.Mutex // guards this group
	timer *time.Timer
	place int
	left  bool
	key   string
	file  *os.File
	bell  *os.File

	rings    chan uint32
	scouting bool
	told     map[string]int // the places that the scout has announced
}

// Enqueue puts the applicant in the queue. If the directory is unusable the
// ticket works all the same, but has no place, and polls for itself.
func (l *Ledger) Enqueue(snapshot placement.Snapshot, a Applicant) *Ticket {
	r, record := a.Request, a.record(a.Since)
	record.Want = &Want{Among: r.Among, Count: r.Count, Bytes: r.Need.Bytes, Fraction: r.Need.Fraction, Reserve: r.Reserve, View: view(snapshot)}
	content, _ := json.Marshal(record)
	t := &Ticket{ledger: l, id: a.ID, view: record.Want.View, content: content, rings: make(chan uint32, 64)}
	t.mu.Lock()
	t.timer = time.AfterFunc(frontBeat, t.beat)
	t.mu.Unlock()
	t.beat()
	return t
}

// beat shows that the waiter is awake, makes its files if they are missing, and
// sees whether a scout is needed.
func (t *Ticket) beat() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left {
		return
	}
	next := frontBeat
	if t.place > front {
		next = backBeat
	}
	t.timer.Reset(next)
	d, err := openDir(t.ledger.Path, true)
	if err != nil {
		t.ring(ringTry)
		return
	}
	defer d.close()
	if _, ok := d.stat(waitPrefix + t.key); !ok {
		t.withdraw(d)
		t.publish(d)
	}
	// The file's time is when its waiter should be taken for suspended.
	expiry := unix.NsecToTimespec(time.Now().Add(3 * next).UnixNano())
	_ = unix.UtimesNanoAt(d.fd, waitPrefix+t.key, []unix.Timespec{expiry, expiry}, unix.AT_SYMLINK_NOFOLLOW)
	if _, ok := d.stat(bellPrefix + t.key); !ok || t.bell == nil {
		t.ring(ringTry)
	} else if scoutOf(d, t.view) == "" {
		t.ring(ringScout)
	}
}

func (t *Ticket) ring(r uint32) {
	select {
	case t.rings <- r:
	default:
	}
}

func (t *Ticket) publish(d dir) {
	t.key = random(8)
	var err error
	if t.file, err = d.publish(waitPrefix+t.key, t.content); err != nil {
		return
	}
	if unix.Mkfifoat(d.fd, bellPrefix+t.key, 0o600) != nil {
		return
	}
	// Open for writing too, so that it never reads as closed.
	fd, _, err := d.open(bellPrefix+t.key, unix.O_RDWR, unix.S_IFIFO)
	if err != nil {
		return
	}
	_ = unix.Fchmod(fd, 0o622)
	t.bell = os.NewFile(uintptr(fd), "bell")
	go t.listen(t.bell)
}

func (t *Ticket) listen(bell *os.File) {
	var buf [256]byte
	for {
		n, err := bell.Read(buf[:])
		if err != nil {
			return
		}
		for at := 0; at+4 <= n; at += 4 {
			t.ring(binary.LittleEndian.Uint32(buf[at:]))
		}
	}
}

func (t *Ticket) withdraw(d dir) {
	d.remove(bellPrefix+t.key, waitPrefix+t.key)
	_, _ = t.file.Close(), t.bell.Close() // either may be nil
	t.file, t.bell = nil, nil
}

// A Source reads the driver for the scout.
type Source struct {
	Read func(context.Context) (placement.Snapshot, error)
	// Rest lets go of the driver.
	Rest func()
}

// Wait returns when it is worth trying again, or with the context's error.
// moved hears of each new place.
func (t *Ticket) Wait(ctx context.Context, source Source, moved func(place int)) error {
	var poll <-chan time.Time
	for failures := 0; failures < maxFailures; {
		if !t.scouting && len(t.rings) == 0 {
			source.Rest()
		} else if t.scouting && poll == nil {
			poll = time.After(scoutPoll)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-poll:
			poll = nil
		case r := <-t.rings:
			if r == ringTry {
				t.drain()
				return nil
			}
			if r >= ringPlace {
				t.moveTo(int(r - ringPlace))
				moved(int(r - ringPlace))
			}
			if r != ringScout || t.scouting {
				continue
			}
		}
		if t.scouting = t.becomeScout(); !t.scouting {
			t.told = nil
			continue
		}
		if snapshot, err := source.Read(ctx); err != nil {
			failures++
		} else {
			failures = 0
			t.scout(snapshot)
		}
	}
	return nil
}

func (t *Ticket) moveTo(place int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.place > front && place <= front {
		t.timer.Reset(0)
	}
	t.place = place
}

// drain merges the calls to try that came while the waiter was busy or stopped.
func (t *Ticket) drain() {
	for range len(t.rings) {
		if r := <-t.rings; r == ringScout {
			t.ring(r)
		}
	}
}

func (t *Ticket) scout(snapshot placement.Snapshot) {
	told := map[string]int{}
	t.ledger.dispatch(snapshot, func(d dir, p Place) {
		if p.Want.View != t.view {
			return
		}
		if told[p.key] = p.Number; t.told[p.key] != p.Number && !p.Asleep {
			ringBell(d, p.key, ringPlace+uint32(p.Number))
		}
	})
	t.told = told
}

// Dispatch wakes the waiters that may start now.
func (l *Ledger) Dispatch(snapshot placement.Snapshot) { l.dispatch(snapshot, func(dir, Place) {}) }

func (l *Ledger) dispatch(snapshot placement.Snapshot, staying func(dir, Place)) {
	d, err := openDir(l.Path, false)
	if err != nil {
		return
	}
	defer d.close()
	state, _ := l.read(d, true)
	places, seen := state.Places(snapshot), view(snapshot)
	var rest []Place
	for _, p := range places {
		refusal, _ := errors.AsType[*placement.Refusal](p.Turn.Err)
		// One whose GPU was lost should find that out, and leave.
		if refusal == nil || refusal.Never && p.Want.View == seen {
			ringBell(d, p.key, ringTry)
		} else {
			rest = append(rest, p)
		}
	}
	for _, p := range rest {
		staying(d, p)
	}
}

func ringBell(d dir, key string, r uint32) {
	if fd, _, err := d.open(bellPrefix+key, unix.O_WRONLY, unix.S_IFIFO); err == nil {
		_, _ = unix.Write(fd, binary.LittleEndian.AppendUint32(nil, r))
		_ = unix.Close(fd)
	}
}

// Leave gives the place up. A scout hands its work to the newest waiter, which
// will be there longest.
func (t *Ticket) Leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = true
	t.timer.Stop()
	d, err := openDir(t.ledger.Path, false)
	if err != nil {
		return
	}
	defer d.close()
	t.withdraw(d)
	if holder := scoutOf(d, t.view); holder != t.id && holder != "" {
		return
	}
	setScout(d, t.view, "")
	state, _ := t.ledger.read(d, true)
	for i := len(state.Queue) - 1; i >= 0; i-- {
		if e := state.Queue[i]; !e.Asleep && e.Want.View == t.view {
			ringBell(d, e.key, ringScout)
			return
		}
	}
}

// HasQueue reports whether anyone may be waiting, without reading a record.
func (l *Ledger) HasQueue() bool {
	d, err := openDir(l.Path, false)
	if err != nil {
		return false
	}
	defer d.close()
	names, _ := d.names()
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, waitPrefix) })
}
