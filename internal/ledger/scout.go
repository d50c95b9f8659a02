package ledger

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"
)

// scoutLease is how long a scout may be silent before another takes over. Two
// scouts at once only cost driver calls.
const scoutLease = 5 * scoutPoll / 2

// scoutOf returns the ID of the waiter that polls for a view, or "" if none does.
func scoutOf(d dir, view string) string {
	fd, st, err := d.open(scoutPrefix+view, unix.O_RDONLY, unix.S_IFREG)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	if age(st) > scoutLease {
		return ""
	}
	return string(bytes.TrimRight(readAll(fd, scoutSize), "\x00"))
}

const scoutSize = 32

func setScout(d dir, view, id string) {
	content := make([]byte, scoutSize)
	copy(content, id)
	fd, _, err := d.open(scoutPrefix+view, unix.O_WRONLY, unix.S_IFREG)
	if err == nil {
		_, _ = unix.Pwrite(fd, content, 0)
		_ = unix.Close(fd)
	} else if errors.Is(err, unix.ENOENT) {
		if f, draft, err := d.draft(content, 0o666); err == nil {
			_ = unix.Renameat(d.fd, draft, d.fd, scoutPrefix+view)
			d.remove(draft)
			_ = f.Close()
		}
	}
}

// becomeScout takes or renews the lease. If its file is unusable, every waiter
// is a scout.
func (t *Ticket) becomeScout() bool {
	d, err := openDir(t.ledger.Path, false)
	if err != nil {
		return true
	}
	defer d.close()
	if holder := scoutOf(d, t.view); holder != "" && holder != t.id {
		return false
	}
	setScout(d, t.view, t.id)
	return true
}
