package monitor

import (
	"slices"
	"time"

	"github.com/gpurun/gpurun/placement"
)

// An activity is what one sample shows of a job's work.
type activity int

// In the order in which one GPU's outweighs another's.
const (
	resting activity = iota
	working
	unreadable
)

// activityOn judges one GPU. Work counts as the job's unless the driver charges
// all of it to processes that are known to be others'.
func activityOn(g placement.GPU, isNeighbour func(pid int) bool) activity {
	if g.Work == nil {
		return unreadable
	}
	mayBeOwn := func(pid int) bool { return !isNeighbour(pid) }
	allNeighbours := len(g.Work.PIDs) > 0 && !slices.ContainsFunc(g.Work.PIDs, mayBeOwn)
	if g.Work.Seen && !allNeighbours {
		return working
	}
	return resting
}

// An observation is one sample of all the job's GPUs.
type observation struct {
	activity activity
	// held is the job's memory on each. Loading a model runs no kernel, but shows here.
	held []int64
	// continuous means that the driver kept samples of the time since the last one.
	continuous bool
}

// showsOwnWork leaves out work that the driver charges to nobody, while the job has
// nothing on its GPUs to work on.
func (o observation) showsOwnWork() bool {
	return o.activity == working && slices.ContainsFunc(o.held, func(bytes int64) bool { return bytes != 0 })
}

func (m *Monitor) observeWork(s placement.Snapshot) observation {
	// A daemon or an MPS server does the job's work under a PID that is not the job's.
	attributable := !m.Delegated && !s.MPS && !s.ForeignPIDs
	isNeighbour := func(pid int) bool {
		l, known := m.listed[pid]
		return attributable && known && !l.own
	}
	o := observation{continuous: true}
	for _, uuid := range m.watcher.touched {
		g, _ := s.Find(uuid)
		o.activity = max(o.activity, activityOn(g, isNeighbour))
		o.held = append(o.held, ownBytes(s, g, m.owns))
		o.continuous = o.continuous && g.Work != nil && g.Work.Continuous
	}
	return o
}

// A rest is an unbroken run of samples that show no work of the job.
type rest struct {
	ongoing     bool
	since, last time.Duration // the job's age at the first of them, and at the latest
	held        []int64
}

// after returns the rest with one more sample. More than maxGap since the last one,
// as across a suspension, is time of which nothing is known.
func (r rest) after(at time.Duration, o observation, maxGap time.Duration) rest {
	if o.activity != resting {
		return rest{}
	}
	if !r.ongoing || at-r.last > maxGap || !slices.Equal(o.held, r.held) {
		return rest{ongoing: true, since: at, last: at, held: o.held}
	}
	r.last = at
	return r
}

func (r rest) length() time.Duration { return r.last - r.since }
