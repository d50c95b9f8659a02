package ledger

import (
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// renewalTime is how long running jobs get to publish their claims again after a
	// deletion. Those of the first release look every 5 s.
	renewalTime = 6 * time.Second
)

// A ticket is the caller's place in the queue. If the directory is unusable it works
// all the same, but has no place, and its heartbeat has the waiter try for itself.
type ticket struct {
	ledger   *Ledger
	record   Record
	messages chan message
	poller   poller // used only by the waiter's own goroutine

	mu        sync.Mutex // guards the rest, which the heartbeat uses too
	heartbeat *time.Timer
	position  position
	note      waitNote
	noted     bool // the note is on disk as it is here
	left      bool
	key       string
	file      *os.File // nil while the record could not be published
	fifo      *os.File
	published bool        // ever
	deleted   time.Time   // when the record was last found missing
	claims    []openClaim // kept open against a deletion
}

func (l *Ledger) enqueue(record Record, at position) *ticket {
	t := &ticket{ledger: l, record: record, position: at, noted: true, messages: make(chan message, 64)}
	t.mu.Lock()
	t.heartbeat = time.AfterFunc(fastHeartbeat, t.beat)
	t.mu.Unlock()
	t.beat()
	return t
}

// beat shows that the waiter is awake, makes its files if they are missing, and
// sees whether a poller is needed.
func (t *ticket) beat() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left {
		return
	}
	t.heartbeat.Reset(t.interval())
	t.post(review)

	d, err := createDir(t.ledger.Path)
	if err != nil {
		t.post(tryNow)
		return
	}
	defer d.close()
	t.renew(d)
	t.saveNote(d)
	t.showAwake(d)

	canBeWoken := t.fifo != nil && d.has(bellPrefix+t.key)
	switch {
	case !canBeWoken:
		t.post(tryNow)
	case pollerOf(d, t.record.Want.PollGroup) == "":
		t.post(startPolling)
	}
}

// renew publishes the record if it is missing.
func (t *ticket) renew(d dir) {
	if !t.missing(d) {
		return
	}
	if t.file != nil {
		t.deleted = time.Now()
		t.ledger.addDeleted(t.claims)
		t.claims = nil
	}
	t.removeFiles(d)
	t.publish(d)
}

// missing reports whether the record is not there. A directory that may not be
// searched does not say so.
func (t *ticket) missing(d dir) bool {
	if t.file == nil {
		return true
	}
	var st unix.Stat_t
	err := unix.Fstatat(d.fd, waitPrefix+t.key, &st, unix.AT_SYMLINK_NOFOLLOW)
	return errors.Is(err, unix.ENOENT)
}

func (t *ticket) publish(d dir) {
	content, err := json.Marshal(t.record)
	if err != nil {
		return
	}
	t.key = newKey()
	t.file, err = d.publish(waitPrefix+t.key, content, recordMode)
	if err != nil {
		return
	}
	t.published = true
	t.noted = t.note.isEmpty()
	t.saveNote(d)
	t.showAwake(d)
	d.createEmpty(passedPrefix+t.key, 0o666)
	t.fifo, err = makeFIFO(d, t.key)
	if err == nil {
		go receive(t.fifo, t.post)
	}
}

func (t *ticket) removeFiles(d dir) {
	d.remove(bellPrefix+t.key, passedPrefix+t.key, firstPrefix+t.key, waitPrefix+t.key, notePrefix+t.key)
	t.closeFiles()
}

func (t *ticket) closeFiles() {
	_ = t.file.Close() // either may be nil
	_ = t.fifo.Close()
	t.file, t.fifo = nil, nil
}

// hadPlace reports whether the record has ever been published.
func (t *ticket) hadPlace() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.published
}

// recentlyDeleted reports whether the directory may lack claims of running jobs.
func (t *ticket) recentlyDeleted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d, err := createDir(t.ledger.Path); err == nil {
		t.renew(d)
		d.close()
	}
	return time.Since(t.deleted) < renewalTime
}

// remember keeps the claims of the running jobs open; see deleted.go.
func (t *ticket) remember(jobs []Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, err := openDir(t.ledger.Path)
	if err != nil {
		return
	}
	defer d.close()
	claims := openClaims(d, jobs)
	// If the record has gone, claims may have gone with it, before they were opened.
	if t.missing(d) {
		closeClaims(claims)
		return
	}
	closeClaims(t.claims)
	t.claims = claims
}

func (t *ticket) moveTo(to position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	reachesFront := !t.position.atFront() && to.atFront()
	if reachesFront || to.overShare != t.position.overShare {
		t.heartbeat.Reset(0)
	}
	t.position = to
}

// leave gives the place up.
func (t *ticket) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = true
	t.heartbeat.Stop()
	closeClaims(t.claims)
	defer t.closeFiles()
	d, err := openDir(t.ledger.Path)
	if err != nil {
		return
	}
	defer d.close()
	t.removeFiles(d)
	t.handOverPolling(d)
}
