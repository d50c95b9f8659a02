package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

const (
	// settleTime is how long a job with no size counts as still starting.
	settleTime = 30 * time.Second
	// firstRise is the growth of a card's use that shows that some job has begun.
	firstRise = 100 * text.MiB
)

// A watcher draws conclusions from one job's samples. It does no input or output.
type watcher struct {
	notes notes
	// touched are the GPUs that the job was given or was seen on.
	touched []string
	warmUp  time.Duration
	// learned means that the reservation came from the history.
	learned bool
	gpus    []*track
	series  timeline
}

// A track is the job's history on one of its GPUs.
type track struct {
	launch   placement.GPU
	reserved int64
	peak     int64
	holding  bool
	since    time.Duration // when it first held memory
	growth   growth
	idle     idleness
	latest   share
	recent   [2]share
	meter    meter
	greed    greed
	// hadStranger and short are for its Company.
	hadStranger bool
	short       [2]bool
}

// A share is the job's part of a card at one sample.
type share struct {
	gpu placement.GPU
	own int64
}

// newWatcher starts on a job that was given a choice of GPUs. warmUp is how long a
// job may take to reach its steady state.
func newWatcher(choice placement.Choice, warmUp time.Duration) *watcher {
	w := &watcher{warmUp: warmUp, touched: placement.UUIDs(choice.GPUs)}
	for i, g := range choice.GPUs {
		first := share{g, placement.Unknown}
		w.gpus = append(w.gpus, &track{launch: g, reserved: choice.Shares[i].Reserved, peak: placement.Unknown, latest: first, recent: [2]share{first, first}})
	}
	return w
}

// ownBytes returns the job's memory on g, or Unknown.
func ownBytes(s placement.Snapshot, g placement.GPU, owns func(placement.Process) bool) int64 {
	blank := func(p placement.Process) bool { return p.Bytes == placement.Unknown && owns(p) }
	if s.ForeignPIDs || !g.Listed || slices.ContainsFunc(g.Processes, blank) {
		return placement.Unknown
	}
	return g.Held(owns)
}

// observe takes in a sample made at some time after the start, and returns the
// new notes.
func (w *watcher) observe(at time.Duration, s placement.Snapshot, owns func(placement.Process) bool) []Note {
	said := len(w.notes)
	for _, g := range s.GPUs {
		given := slices.IndexFunc(w.gpus, func(t *track) bool { return t.launch.UUID == g.UUID })
		stray := slices.IndexFunc(g.Processes, owns)
		switch {
		case given >= 0:
			w.follow(w.gpus[given], at, share{g, ownBytes(s, g, owns)})
		case stray >= 0 && !s.ForeignPIDs:
			w.strayed(g, g.Processes[stray])
		}
	}
	w.series.add(at, w.gpus)
	return w.notes[said:]
}

func (w *watcher) strayed(g placement.GPU, p placement.Process) {
	if !slices.Contains(w.touched, g.UUID) {
		w.touched = append(w.touched, g.UUID)
	}
	w.notes.add(Stray, fmt.Sprintf("process %d of the job holds %s on GPU %s, which it was not given; "+
		"look for code that sets CUDA_VISIBLE_DEVICES or picks a display or EGL device", p.PID, amount(p.Bytes), g.Label()))
}

func amount(bytes int64) string {
	if bytes == placement.Unknown {
		return "memory"
	}
	return text.Bytes(bytes)
}

func (w *watcher) follow(t *track, at time.Duration, now share) {
	if now.gpu.Used == placement.Unknown {
		return
	}
	t.latest = now
	t.meter.observe(at, now, t.launch)
	if !t.holding && t.hasBegun(now) {
		t.holding, t.since = true, at
	}
	if now.own == placement.Unknown {
		return
	}
	// Nothing in the list is no proof of nothing held: WSL2 may list nobody.
	if now.own > 0 {
		t.peak = max(t.peak, now.own)
	}
	w.noteOverrun(t, now)
	w.noteGrowth(t, at, now)
	w.noteIdleness(t, at, now)
}

// hasBegun goes by the card's rise where the job's share cannot be read.
func (t *track) hasBegun(now share) bool {
	if now.own == placement.Unknown {
		return now.gpu.Used > t.launch.Used+firstRise
	}
	return now.own > 0
}

func (w *watcher) noteOverrun(t *track, now share) {
	if !isOverrun(now.own, t.reserved) {
		return
	}
	step := "raise --min-free, or use --min-free auto"
	if w.learned {
		step = "that size was learned from earlier runs, and will grow once this one has succeeded"
	}
	w.notes.add(Overrun, fmt.Sprintf("the job holds %s on GPU %s but reserved %s, so jobs beside it may run out; %s",
		text.Bytes(now.own), now.gpu.Label(), text.Bytes(t.reserved), step))
}

func (w *watcher) noteGrowth(t *track, at time.Duration, now share) {
	if !t.holding || at-t.since < w.warmUp {
		return
	}
	rate := t.growth.observe(at, now.own, w.warmUp, now.gpu.Total)
	if rate <= 0 {
		return
	}
	secondsLeft := float64(now.gpu.Free) / rate
	if secondsLeft < farOff.Seconds() {
		w.notes.add(Growth, fmt.Sprintf("the job's memory grows by %s a minute, and GPU %s will be full in about %s; "+
			"look for tensors, graphs or models kept from earlier steps, or give each round its own process",
			text.Bytes(int64(rate*60)), now.gpu.Label(), text.Duration(time.Duration(secondsLeft*float64(time.Second)))))
	}
}

func (w *watcher) noteIdleness(t *track, at time.Duration, now share) {
	lasted, mean, idle := t.idle.observe(at, now.own, now.gpu.Utilization, w.warmUp)
	if idle {
		w.notes.add(Idle, fmt.Sprintf("the job has held %s for %s with GPU %s only %.0f%% busy; "+
			"usual causes are slow data loading, emptying the cache at every step, work on the CPU, or a hang",
			text.Bytes(now.own), text.Duration(lasted), now.gpu.Label(), mean))
	}
}

// peaks returns the most that the job was seen to hold on each GPU, or Unknown.
func (w *watcher) peaks() (bytes []int64) {
	for _, t := range w.gpus {
		bytes = append(bytes, t.peak)
	}
	return bytes
}

// settled reports whether the job has held memory for long enough.
func (w *watcher) settled(at time.Duration) bool {
	return !slices.ContainsFunc(w.gpus, func(t *track) bool { return !t.holding || at-t.since < settleTime })
}
