package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/placement"
)

// A job that ends wakes its successors, but nothing tells of memory that an outsider
// frees. So one waiter of each poll group reads the driver for all of them. It has a
// lease, a file with its ID whose time it keeps fresh.
const (
	pollInterval = time.Second
	// pollerLease is how long a poller may be silent before another takes over. Two
	// at once only cost driver calls.
	pollerLease = 5 * pollInterval / 2
)

// pollGroup is the same for waiters that would give each other the same answers: they
// have the same rules, see the same GPUs, and recognise the same jobs' processes. One
// that recognises fewer counts their memory twice, as used and as reserved.
func pollGroup(snapshot placement.Snapshot) string {
	recognises := proc.Here()
	if snapshot.ForeignPIDs { // it recognises none, whichever container it is in
		recognises = proc.Scope{}
	}
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, schedulerVersion, placement.UUIDs(snapshot.GPUs), recognises.Namespace)
	return fmt.Sprintf("%08x", hash.Sum32())
}

// A poller is what a waiter knows of its own polling.
type poller struct {
	active bool
	next   time.Time
	last   placement.Snapshot
	// told is what each waiter of the group has been told, by its key.
	told map[string]news
}

// news is how things stand for a waiter that does not fit.
type news struct {
	position
	// stuck means that no job's end would help it: the driver or its GPUs have a fault.
	stuck bool
}

// due fires at the next poll, and never for a waiter that does not poll.
func (p poller) due() <-chan time.Time {
	if !p.active {
		return nil
	}
	return time.After(time.Until(p.next))
}

// poll reads the driver and wakes waiters, unless another waiter has the lease.
func (t *ticket) poll(ctx context.Context, driver Driver) {
	if !t.takeLease() {
		t.poller = poller{}
		return
	}
	reading, driverErr := driver.Read(ctx, nil)
	t.poller.active, t.poller.next = true, time.Now().Add(pollInterval)
	if ctx.Err() != nil || t.recentlyDeleted() {
		return
	}
	d, err := openDir(t.ledger.Path)
	if err != nil {
		return
	}
	defer d.close()
	state, err := t.ledger.read(d, everything)
	if err != nil {
		t.post(tryNow)
		return
	}
	t.remember(state.Jobs)
	if driverErr != nil {
		reading.Snapshot = allSilent(t.poller.last)
	}
	t.poller.last = reading.Snapshot
	places := state.Places(reading.Snapshot)
	wakeConcerned(d, places)
	state.remindAsked(d)
	t.tellNews(d, places)
}

// allSilent stands for a driver that has failed. Nobody fits, and all keep their order.
func allSilent(last placement.Snapshot) placement.Snapshot {
	last.GPUs = slices.Clone(last.GPUs)
	for i := range last.GPUs {
		last.GPUs[i].Fault = placement.Silent
	}
	return last
}

// tellNews tells the group's other waiters what has changed for them. Those at the
// front that are stuck try for themselves, and so find out why. Hundreds doing so
// would only burden a sick driver.
func (t *ticket) tellNews(d dir, places []Place) {
	told := map[string]news{}
	for _, p := range places {
		if p.Turn.Err == nil || !p.listens() || p.Want.PollGroup != t.record.Want.PollGroup {
			continue
		}
		before := t.poller.told[p.key]
		now := news{position: p.position, stuck: !mayFitLater(p.Turn.Err) && p.position.atFront()}
		told[p.key] = now
		if now.position != before.position {
			send(d, p.Entry, now.message())
		}
		if now.stuck && !before.stuck {
			send(d, p.Entry, tryNow)
		}
	}
	t.poller.told = told
}

// takeLease takes or renews the lease. If its file is unusable, every waiter polls.
func (t *ticket) takeLease() bool {
	d, err := openDir(t.ledger.Path)
	if err != nil {
		return true
	}
	defer d.close()
	if t.anotherPolls(d) {
		return false
	}
	setPoller(d, t.record.Want.PollGroup, t.record.ID)
	return true
}

func (t *ticket) anotherPolls(d dir) bool {
	id := pollerOf(d, t.record.Want.PollGroup)
	return id != "" && id != t.record.ID
}

// handOverPolling asks the newest waiter, which will be there longest.
func (t *ticket) handOverPolling(d dir) {
	if t.anotherPolls(d) {
		return
	}
	group := t.record.Want.PollGroup
	setPoller(d, group, "")
	state, _ := t.ledger.read(d, everything)
	for _, e := range slices.Backward(state.Queue) {
		if e.listens() && e.Want.PollGroup == group {
			send(d, e, startPolling)
			return
		}
	}
}

// pollerOf returns the ID of the waiter that has a group's lease, or "".
func pollerOf(d dir, group string) string {
	f, err := d.openRegular(pollerPrefix + group)
	if err != nil {
		return ""
	}
	defer f.close()
	if age(f.Stat_t) > pollerLease {
		return ""
	}
	return string(bytes.TrimRight(f.read(maxID), "\x00"))
}

// setPoller writes in place, since nobody may replace another user's file.
func setPoller(d dir, group, id string) {
	content := make([]byte, maxID)
	copy(content, id)
	f, err := d.open(pollerPrefix+group, unix.O_WRONLY, unix.S_IFREG)
	if err == nil {
		_, _ = unix.Pwrite(f.fd, content, 0)
		f.close()
		return
	}
	if errors.Is(err, unix.ENOENT) {
		created, _ := d.publish(pollerPrefix+group, content, 0o666)
		_ = created.Close() // it may be nil
	}
}
