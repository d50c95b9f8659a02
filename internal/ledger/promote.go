package ledger

import (
	"fmt"
	"slices"
	"time"
)

// Promote puts some of the caller's waiters first among its own, in that order. If one
// cannot be promoted, none is.
func (l *Ledger) Promote(waiters []Entry) error {
	for _, e := range waiters {
		if e.isLegacy() {
			return fmt.Errorf("job %s was queued by an older gpurun, which keeps its own order", e.ID)
		}
	}
	d, err := openDir(l.Path)
	if err != nil {
		return l.unusable(err)
	}
	defer d.close()
	for _, e := range slices.Backward(waiters) {
		if err := markFirst(d, e); err != nil {
			return l.unusable(err)
		}
	}
	// The poller tells the others, and these too if they are hundreds.
	for _, e := range waiters[:min(len(waiters), frontPlaces)] {
		send(d, e, tryNow)
	}
	return nil
}

func markFirst(d dir, waiter Entry) error {
	f, err := d.publish(firstPrefix+waiter.key, nil, recordMode)
	if err != nil {
		return err
	}
	// The kernel's own stamps are too coarse to keep an order.
	d.setModified(firstPrefix+waiter.key, time.Now())
	return f.Close()
}

// readPromotion heeds only the waiter's own user.
func (s *scan) readPromotion(e Entry) time.Time {
	if !s.listed[firstPrefix+e.key] {
		return time.Time{}
	}
	st, exists := s.dir.stat(firstPrefix + e.key)
	if !exists || int(st.Uid) != e.User {
		return time.Time{}
	}
	return modified(st)
}
