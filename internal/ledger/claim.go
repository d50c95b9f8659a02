package ledger

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

var errTurnTaken = errors.New("another launcher has that turn")

// A Claim is the caller's own. It lasts while any process has its File open. Its
// methods may be called from several goroutines.
type Claim struct {
	path      string // of the directory
	content   []byte
	run       run
	turn      string
	published time.Time

	mu       sync.Mutex
	file     *os.File // nil once the claim is given up
	key      string
	note     Note
	written  bool // the note is on disk as it is here
	touched  time.Time
	onRenew  func(*os.File)
	watching *deletionWatch
	way      makingWay
}

// publishClaim links a new claim as that turn, and then gives it its name.
func publishClaim(d dir, turn uint64, r Record) (*Claim, error) {
	content, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	f, draft, err := d.draft(content, recordMode)
	if err != nil {
		return nil, err
	}
	c := &Claim{
		path: d.path, content: content, run: r.run(), turn: turnPrefix + strconv.FormatUint(turn, 10),
		file: f, key: newKey(), note: Note{Version: version, ID: r.ID}, published: time.Now(), touched: time.Now(),
	}
	// Where there are no hard links, checkRivals does all the work.
	err = unix.Linkat(d.fd, draft, d.fd, c.turn, 0)
	if errors.Is(err, unix.EEXIST) {
		err = errTurnTaken
	} else {
		err = d.rename(draft, claimPrefix+c.key)
	}
	if err != nil {
		d.remove(draft)
		_ = f.Close()
		return nil, err
	}
	return c, nil
}

// File returns the locked file that keeps the claim alive.
func (c *Claim) File() *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.file
}

// OnRenew has hold called with the new File whenever the claim was deleted, and has
// been made again. It must not call the claim's methods.
func (c *Claim) OnRenew(hold func(*os.File)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onRenew = hold
}

// Update records the Top, Settled, IdleSince and Processes of a note.
func (c *Claim) Update(n Note) {
	c.mu.Lock()
	defer c.mu.Unlock()
	processes := n.Processes[:min(len(n.Processes), maxNoted)]
	unchanged := n.Top == c.note.Top && n.Settled == c.note.Settled && slices.Equal(processes, c.note.Processes)
	c.note.Top, c.note.Settled, c.note.Processes = n.Top, n.Settled, slices.Clone(processes)
	c.written = c.written && unchanged
	if !n.IdleSince.Equal(c.note.IdleSince) {
		c.note.IdleSince, c.note.Offered, c.way.wanted = n.IdleSince, false, false
		c.written = false
	}
	c.save()
}

// Ending records that the job is being ended, and has until the deadline.
func (c *Claim) Ending(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note.EndsBy, c.written = deadline, false
	c.note.Yielding = c.note.Yielding || c.way.wanted
	c.save()
}

// save brings the claim's files up to date. What fails is tried again at the next.
func (c *Claim) save() {
	if c.file == nil {
		return
	}
	d, err := createDir(c.path)
	if err != nil {
		return
	}
	defer d.close()
	if !d.has(claimPrefix+c.key) && !c.renew(d) {
		return
	}
	// Cleaners of /tmp go by a file's age.
	if time.Since(c.touched) > foreignAge/2 {
		c.touched, c.written = time.Now(), false
		d.setModified(claimPrefix+c.key, c.touched)
	}
	if !c.written || !d.has(notePrefix+c.key) {
		c.written = c.writeNote(d) == nil
	}
	c.keepBell(d)
	c.watchForDeletion(d)
}

// renew publishes the claim again, under a new key.
func (c *Claim) renew(d dir) (done bool) {
	key := newKey()
	f, err := d.publish(claimPrefix+key, c.content, recordMode)
	if err != nil {
		return false
	}
	c.removeTurn(d)
	_ = c.file.Close()
	c.file, c.key, c.written = f, key, false
	if c.onRenew != nil {
		c.onRenew(f)
	}
	return true
}

func (c *Claim) writeNote(d dir) error {
	content, err := json.Marshal(c.note)
	if err != nil {
		return err
	}
	f, err := d.publish(notePrefix+c.key, content, recordMode)
	if err != nil {
		return err
	}
	return f.Close()
}

// Release gives the GPUs up.
func (c *Claim) Release() {
	c.giveUp(func(d dir) {
		c.removeTurn(d)
		d.remove(notePrefix+c.key, claimPrefix+c.key)
	})
}

// ReleaseUnverified is Release for a job whose memory was not seen to come back. For
// a while, a launch that lacks only that memory waits for it.
func (c *Claim) ReleaseUnverified() {
	c.giveUp(func(d dir) {
		c.removeTurn(d)
		markEnded(d, c.key)
	})
}

// Abandon gives the GPUs up, but leaves the record as proof against processes
// that would not die.
func (c *Claim) Abandon(survivors []proc.ID) {
	c.mu.Lock()
	top := c.note.Top
	c.mu.Unlock()
	c.Update(Note{Top: top, Processes: survivors})
	c.giveUp(func(dir) {})
}

func (c *Claim) giveUp(removeFiles func(dir)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file == nil {
		return
	}
	c.watching.stop()
	if d, err := openDir(c.path); err == nil {
		removeFiles(d)
		d.remove(bellPrefix + c.key)
		d.close()
	}
	c.way.stop()
	_ = c.file.Close()
	c.file = nil
}

// removeTurn removes the turn, unless that name is by now another claim's.
func (c *Claim) removeTurn(d dir) {
	var own unix.Stat_t
	err := unix.Fstat(int(c.file.Fd()), &own)
	turn, exists := d.stat(c.turn)
	if err == nil && exists && turn.Ino == own.Ino {
		d.remove(c.turn)
	}
}
