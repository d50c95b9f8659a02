package ledger

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// watchAfter spares short jobs, which update their claims often anyway: the kernel
	// takes milliseconds to close an inotify instance.
	watchAfter = time.Second
	// deletionPause lets an `rm -r` finish, which a new file would make fail.
	deletionPause = 20 * time.Millisecond
)

// A deletionWatch renews a claim as soon as it is deleted, and not seconds later at
// its next update. It uses inotify directly: fsnotify would add a thread to each job.
type deletionWatch struct {
	inotify *os.File
	fd      int
	key     string // of the claim that is watched
}

// watchForDeletion starts the watch, or moves it to a renewed claim. If the user has
// no inotify instance left, the updates must do.
func (c *Claim) watchForDeletion(d dir) {
	if time.Since(c.published) < watchAfter {
		return
	}
	if c.watching == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return
		}
		c.watching = &deletionWatch{inotify: os.NewFile(uintptr(fd), "inotify"), fd: fd}
		go c.saveAtEachEvent(c.watching.inotify)
	}
	w := c.watching
	if w.key == c.key {
		return
	}
	w.key = c.key
	// A file that is open is not deleted yet, but its count of links changes.
	_, _ = unix.InotifyAddWatch(w.fd, filepath.Join(d.path, claimPrefix+c.key), unix.IN_ATTRIB|unix.IN_MOVE_SELF|unix.IN_DONT_FOLLOW)
	_, _ = unix.InotifyAddWatch(w.fd, d.path, unix.IN_MOVE_SELF)
}

func (c *Claim) saveAtEachEvent(inotify *os.File) {
	var events [1024]byte
	for {
		if _, err := inotify.Read(events[:]); err != nil {
			return
		}
		time.Sleep(deletionPause)
		c.mu.Lock()
		c.save()
		c.mu.Unlock()
	}
}

func (w *deletionWatch) stop() {
	if w != nil {
		go w.inotify.Close() // the next job need not wait for the kernel
	}
}
