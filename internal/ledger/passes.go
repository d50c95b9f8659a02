package ledger

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A job that starts before an earlier waiter adds its ID to that waiter's
// passed.KEY. It does so before it claims, so whoever sees the claim sees the pass.

// maxPassed bounds what is read of such a file, and written to it.
const maxPassed = 16 << 10

func (s *State) readPasses(d dir) {
	for i, e := range s.Queue {
		// One that is still queued lost a race after it wrote its ID.
		s.Queue[i].passedBy = slices.DeleteFunc(passersOf(d, e), s.isQueued)
	}
}

func (s State) isQueued(id string) bool {
	return slices.ContainsFunc(s.Queue, func(e Entry) bool { return e.ID == id })
}

func passersOf(d dir, waiter Entry) []string {
	// Most are empty, and this is the cheapest way to see that.
	if st, _ := d.stat(passedPrefix + waiter.key); st.Size == 0 {
		return nil
	}
	f, err := d.openRegular(passedPrefix + waiter.key)
	if err != nil {
		return nil
	}
	defer f.close()
	ids := strings.Fields(string(f.read(maxPassed)))
	slices.Sort(ids)
	return slices.Compact(ids)
}

// recordPasses notes that the job with that ID goes before these waiters.
func (s State) recordPasses(d dir, id string, waiters []string) {
	for _, e := range s.Queue {
		if !slices.Contains(waiters, e.ID) {
			continue
		}
		f, err := d.open(passedPrefix+e.key, unix.O_WRONLY|unix.O_APPEND, unix.S_IFREG)
		if err != nil {
			continue
		}
		if f.Size < maxPassed {
			_, _ = unix.Write(f.fd, []byte(id+"\n"))
		}
		f.close()
	}
}
