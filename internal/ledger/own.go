package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A launcher that others count on keeps its record's time a little in the future. From
// then on it is taken for suspended, even in another container.
const (
	FastHeartbeat = 2 * time.Second
	SlowHeartbeat = 12 * time.Second
	missedBeats   = 3
)

// An ownRecord is one that the caller has published. It is made again, with the files
// beside it, whenever it is found missing. Its methods may be called from any goroutine.
type ownRecord struct {
	ledger  *Ledger
	prefix  string
	content []byte
	// messages come from its FIFO, which it has for as long as it has a heartbeat. It is nil
	// for an aside, which drops them.
	messages chan Message
	// renewed has a claim's latest file, until that is taken. It is nil for a waiter.
	renewed chan *os.File

	mu        sync.Mutex
	closed    bool
	file      *os.File // nil until it is published
	key       string
	order     string // a claim's second link
	note      Note
	noted     []byte // the note as it is on disk
	fifo      *os.File
	interval  time.Duration // of the heartbeat, or zero
	heartbeat *time.Timer
	lost      bool      // it is not in the directory
	deleted   time.Time // when it was last found missing
}

// Note changes the note, and publishes it if that makes a difference.
func (o *ownRecord) Note(change func(*Note)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.note)
	o.note.Processes = o.note.Processes[:min(len(o.note.Processes), maxNoted)]
	o.save()
}

// Messages gives what others send with [Ledger.Wake], and a Beat at each heartbeat.
func (o *ownRecord) Messages() <-chan Message { return o.messages }

// Post gives the caller a message of its own, unless it has too many.
func (o *ownRecord) Post(m Message) {
	select {
	case o.messages <- m:
	default:
	}
}

// BeatEvery starts the heartbeat, or changes its pace.
func (o *ownRecord) BeatEvery(interval time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.heartbeat == nil {
		o.heartbeat = time.AfterFunc(interval, o.beat)
	} else if interval == o.interval {
		return
	}
	o.interval = interval
	o.heartbeat.Reset(interval)
	o.save()
}

func (o *ownRecord) beat() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.heartbeat.Reset(o.interval)
		o.save()
		o.Post(Beat)
	}
}

// save brings the files up to date. What fails is tried again at the next. o.mu is held.
func (o *ownRecord) save() {
	if o.closed {
		return
	}
	_ = o.ledger.write(func(d dir) error {
		if err := o.renew(d); err != nil {
			return err
		}
		// This also keeps off the cleaners of /tmp, which go by a file's age.
		d.setModified(o.prefix+o.key, o.awakeUntil())
		o.saveNote(d)
		o.keepFIFO(d)
		return nil
	})
}

func (o *ownRecord) awakeUntil() time.Time { return time.Now().Add(missedBeats * o.interval) }

// missing is false in a directory that may not be searched, which does not say.
func (o *ownRecord) missing(d dir) bool {
	var st unix.Stat_t
	return errors.Is(unix.Fstatat(d.fd, o.prefix+o.key, &st, unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT)
}

// renew publishes the record under a new key, if it is missing.
func (o *ownRecord) renew(d dir) error {
	if !o.lost && !o.missing(d) {
		return nil
	}
	if !o.lost {
		o.lost, o.deleted = true, time.Now()
	}
	key := newKey()
	f, err := d.publish(o.prefix+key, o.content, recordMode, o.awakeUntil())
	if err != nil {
		return err
	}
	if o.file != nil {
		o.removeFiles(d)
		_ = o.file.Close()
	}
	o.file, o.key, o.lost = f, key, false
	if o.prefix == waitPrefix {
		d.createEmpty(passedPrefix+key, 0o666)
	}
	o.offer(f)
	return nil
}

// offer puts a new file in the place of one that nobody has taken. o.mu is held.
func (o *ownRecord) offer(f *os.File) {
	select {
	case <-o.renewed:
	default:
	}
	select {
	case o.renewed <- f:
	default:
	}
}

func (o *ownRecord) saveNote(d dir) {
	content, err := json.Marshal(o.note)
	blank, _ := json.Marshal(Note{ID: o.note.ID})
	neverNeeded := o.noted == nil && bytes.Equal(content, blank) // as for most waiters
	if err != nil || neverNeeded {
		return
	}
	if bytes.Equal(content, o.noted) && d.has(notePrefix+o.key) {
		return
	}
	if d.create(notePrefix+o.key, content, recordMode) == nil {
		o.noted = content
	}
}

func (o *ownRecord) keepFIFO(d dir) {
	if o.interval == 0 || d.has(wakePrefix+o.key) {
		return
	}
	_ = o.fifo.Close() // it may be nil
	o.fifo = makeFIFO(d, o.key)
	if o.fifo != nil {
		go receive(o.fifo, o.Post)
	}
}

func (o *ownRecord) removeFiles(d dir) {
	o.removeOrder(d)
	removeRecord(d, o.prefix+o.key, o.key)
}

// removeOrder removes a claim's second link, unless that name is by now another's.
func (o *ownRecord) removeOrder(d dir) {
	var own unix.Stat_t
	link, exists := d.stat(o.order)
	if exists && unix.Fstat(int(o.file.Fd()), &own) == nil && link.Ino == own.Ino {
		d.remove(o.order)
	}
}

// close gives the record up, after tidy has dealt with its files.
func (o *ownRecord) close(tidy func(dir)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.heartbeat != nil {
		o.heartbeat.Stop()
	}
	wasOpen := !o.closed && o.file != nil
	o.closed = true
	if !wasOpen {
		return
	}
	_ = o.ledger.in(func(d dir) error { tidy(d); return nil })
	// A keeper may have the file open for a moment longer, and a waiter keep it.
	_ = unix.FcntlFlock(o.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
	_ = o.file.Close()
	_ = o.fifo.Close()
	o.file = nil
}
