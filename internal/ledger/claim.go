package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

const (
	// watchAfter spares short jobs, which update their claims often anyway: the kernel
	// takes milliseconds to close an inotify instance.
	watchAfter = time.Second
	// deletionPause lets an `rm -r` finish, which a new file would make fail.
	deletionPause = 20 * time.Millisecond
)

// ErrOvertaken means that another claim was made since the state was read.
var ErrOvertaken = errors.New("another launcher has claimed first")

// A Claim is the caller's own. It lasts until it is released, or while any process has
// its File open.
type Claim struct {
	Record Record
	ownRecord
	inotify   *os.File
	inotifyFD int // File.Fd would make it block
}

// Claim publishes a claim that goes before the waiters with the IDs in passes.
//
// Launchers take turns without a lock: the one that links its claim as order.N has seen
// all claims up to N-1, and the others get ErrOvertaken. Numbers are reused as jobs end,
// so that alone is not safe for a launcher that was suspended. What is safe: each
// publishes, then reads again, and withdraws on a conflict.
func (l *Ledger) Claim(r Record, seen State, passes []string) (*Claim, error) {
	c := &Claim{Record: r, ownRecord: ownRecord{
		ledger: l, prefix: claimPrefix, content: r.encode(), messages: make(chan Message, 2),
		key: newKey(), order: orderName(seen.nextOrder), note: Note{ID: r.ID}, renewed: make(chan *os.File, 1),
	}}
	if r.Preemptible {
		c.interval = FastHeartbeat
	}
	err := l.write(func(d dir) error {
		// Whoever sees the claim must see the passes.
		for _, waiter := range seen.Queue {
			if slices.Contains(passes, waiter.ID) {
				addPass(d, waiter, r.ID)
			}
		}
		return c.link(d)
	})
	if err != nil {
		return nil, err
	}
	if r.Preemptible {
		c.BeatEvery(FastHeartbeat)
	}
	time.AfterFunc(watchAfter, c.watchForDeletion)
	return c, nil
}

func addPass(d dir, waiter Entry, id string) {
	f, err := d.open(passedPrefix+waiter.key, unix.O_WRONLY|unix.O_APPEND, unix.S_IFREG)
	if err != nil {
		return
	}
	defer f.close()
	if f.Size < maxPassed {
		_, _ = unix.Write(f.fd, []byte(id+"\n"))
	}
}

// link gives the claim its number, and then its name.
func (c *Claim) link(d dir) error {
	f, draft, err := d.draft(c.content, recordMode)
	if err != nil {
		return err
	}
	d.setModified(draft, c.awakeUntil())
	// Where there are no hard links, the second reading does all the work.
	if errors.Is(unix.Linkat(d.fd, draft, d.fd, c.order, 0), unix.EEXIST) {
		err = ErrOvertaken
	} else {
		err = d.rename(draft, claimPrefix+c.key)
	}
	if err != nil {
		d.remove(draft)
		_ = f.Close()
		return err
	}
	c.file = f
	return nil
}

// File returns the locked file that keeps the claim alive.
func (c *Claim) File() *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.file
}

// Renewed gives the new File whenever the claim was deleted, and has been made again.
func (c *Claim) Renewed() <-chan *os.File { return c.renewed }

// Release gives the GPUs up.
func (c *Claim) Release() { c.giveUp(c.removeFiles) }

// ReleaseUnverified is Release for a job whose memory was not seen to come back. It
// stays among the Ended for a while.
func (c *Claim) ReleaseUnverified() {
	c.giveUp(func(d dir) {
		c.removeOrder(d)
		markEnded(d, c.key)
	})
}

// Abandon gives the GPUs up, but leaves the record as proof against processes that
// would not die.
func (c *Claim) Abandon(survivors []proc.ID) {
	c.Note(func(n *Note) { n.Processes = survivors })
	c.giveUp(func(d dir) { d.remove(wakePrefix + c.key) })
}

func (c *Claim) giveUp(tidy func(dir)) {
	c.close(tidy)
	if c.inotify != nil {
		go c.inotify.Close() // the next job need not wait for the kernel
	}
}

// watchForDeletion renews the claim as soon as it is deleted. If the user has no inotify
// instance left, its updates must do. fsnotify would add a thread to each job.
func (c *Claim) watchForDeletion() {
	for inotify := c.watch(); inotify != nil; inotify = c.watch() {
		var events [1024]byte
		if _, err := inotify.Read(events[:]); err != nil {
			return
		}
		time.Sleep(deletionPause)
	}
}

// watch renews the claim if need be, and returns what tells of its next deletion.
func (c *Claim) watch() *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	if c.inotify == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return nil
		}
		c.inotify, c.inotifyFD = os.NewFile(uintptr(fd), "inotify"), fd
	}
	_ = c.ledger.write(func(d dir) error {
		if c.missing(d) {
			c.save()
		}
		// A file that is open is not deleted yet, but its count of links changes.
		_, _ = unix.InotifyAddWatch(c.inotifyFD, filepath.Join(d.path, claimPrefix+c.key), unix.IN_ATTRIB|unix.IN_MOVE_SELF|unix.IN_DONT_FOLLOW)
		_, err := unix.InotifyAddWatch(c.inotifyFD, d.path, unix.IN_MOVE_SELF)
		return err
	})
	return c.inotify
}

// MarkServed notes that a job of the caller's has started. Borrowing is kept apart, since
// it costs a user no turn among ordinary jobs.
func (l *Ledger) MarkServed(borrows bool) {
	_ = l.in(func(d dir) error {
		name := servedName(borrows)
		// A second link may be a name outside the directory.
		if st, exists := d.stat(name); exists && isOwn(st) && st.Nlink == 1 {
			return unix.UtimesNanoAt(d.fd, name, nil, unix.AT_SYMLINK_NOFOLLOW)
		}
		d.createEmpty(name, 0o600)
		return nil
	})
}

func servedName(borrows bool) string {
	if borrows {
		return borrowedPrefix + strconv.Itoa(os.Geteuid())
	}
	return servedPrefix + strconv.Itoa(os.Geteuid())
}

// Mark publishes a choice that claims nothing. It stays among the Marks for a while,
// unless it is withdrawn.
func (l *Ledger) Mark(r Record) (withdraw func(), err error) {
	name := markPrefix + newKey()
	err = l.write(func(d dir) error { return d.create(name, r.encode(), recordMode) })
	return func() { _ = l.in(func(d dir) error { d.remove(name); return nil }) }, err
}
