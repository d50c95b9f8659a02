// Package monitor draws conclusions from samples of a running job's GPU use.
package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// settleTime is how long a job with no size counts as still starting.
const settleTime = 30 * time.Second

// A Kind is a subject on which a run gets at most one note.
type Kind string

// The kinds.
const (
	Stray   Kind = "stray"
	Growth  Kind = "growth"
	Idle    Kind = "idle"
	Crowded Kind = "crowded"
	Overrun Kind = "overrun"
)

// A Note is something that the job's owner should know, and what to do about it.
type Note struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

// A Watcher follows one job. It does no input or output.
type Watcher struct {
	Notes []Note
	// Touched are the GPUs that the job was given or was seen on.
	Touched []string

	warmUp time.Duration
	gpus   []*track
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
	recent   [2]moment
}

// A moment is the job's share of a card at one sample.
type moment struct {
	gpu placement.GPU
	own int64
}

// New starts watching a job that was given a choice of GPUs. warmUp is how long
// a job may take to reach its steady state.
func New(choice placement.Choice, warmUp time.Duration) *Watcher {
	w := &Watcher{warmUp: warmUp, Touched: placement.UUIDs(choice.GPUs)}
	for i, g := range choice.GPUs {
		at := moment{g, placement.Unknown}
		w.gpus = append(w.gpus, &track{launch: g, reserved: choice.Shares[i].Reserved, peak: placement.Unknown, recent: [2]moment{at, at}})
	}
	return w
}

// Own returns the job's memory on g, or Unknown.
func Own(s placement.Snapshot, g placement.GPU, owns func(placement.Process) bool) int64 {
	blank := func(p placement.Process) bool { return p.Bytes == placement.Unknown && owns(p) }
	if s.ForeignPIDs || !g.Listed || slices.ContainsFunc(g.Processes, blank) {
		return placement.Unknown
	}
	return g.Held(owns)
}

// Observe takes in a sample made at some time after the start, and returns the
// new notes.
func (w *Watcher) Observe(at time.Duration, s placement.Snapshot, owns func(placement.Process) bool) []Note {
	said := len(w.Notes)
	for _, g := range s.GPUs {
		if i := slices.IndexFunc(w.gpus, func(t *track) bool { return t.launch.UUID == g.UUID }); i >= 0 {
			w.follow(w.gpus[i], at, g, Own(s, g, owns))
		} else if i := slices.IndexFunc(g.Processes, owns); i >= 0 && !s.ForeignPIDs {
			w.strayed(g, g.Processes[i])
		}
	}
	return w.Notes[said:]
}

func (w *Watcher) say(kind Kind, text string) {
	if !slices.ContainsFunc(w.Notes, func(n Note) bool { return n.Kind == kind }) {
		w.Notes = append(w.Notes, Note{kind, text})
	}
}

func (w *Watcher) strayed(g placement.GPU, p placement.Process) {
	if !slices.Contains(w.Touched, g.UUID) {
		w.Touched = append(w.Touched, g.UUID)
	}
	size := "memory"
	if p.Bytes != placement.Unknown {
		size = text.Bytes(p.Bytes)
	}
	w.say(Stray, fmt.Sprintf("process %d of the job holds %s on GPU %s, which it was not given; "+
		"look for code that sets CUDA_VISIBLE_DEVICES or picks a display or EGL device", p.PID, size, g.Label()))
}

func (w *Watcher) follow(t *track, at time.Duration, g placement.GPU, own int64) {
	if g.Used == placement.Unknown {
		return
	}
	t.recent = [2]moment{t.recent[1], {g, own}}
	// Where the job's share cannot be read, the card's rise shows that it began.
	if !t.holding && (own > 0 || own == placement.Unknown && g.Used > t.launch.Used+100*text.MiB) {
		t.holding, t.since = true, at
	}
	if own == placement.Unknown {
		return
	}
	// Nothing in the list is no proof of nothing held: WSL2 may list nobody.
	if own > 0 {
		t.peak = max(t.peak, own)
	}

	if t.reserved > 0 && own > t.reserved+t.reserved/50 {
		w.say(Overrun, fmt.Sprintf("the job holds %s on GPU %s but reserved %s, so jobs beside it may run out; raise --min-free, or use --min-free auto",
			text.Bytes(own), g.Label(), text.Bytes(t.reserved)))
	}
	if t.holding && at-t.since >= w.warmUp {
		if rate := t.growth.observe(at, own, w.warmUp, g.Total); rate > 0 && float64(g.Free)/rate < farOff.Seconds() {
			full := time.Duration(float64(g.Free) / rate * float64(time.Second))
			w.say(Growth, fmt.Sprintf("the job's memory grows by %s a minute, and GPU %s will be full in about %s; "+
				"look for tensors, graphs or models kept from earlier steps, or give each round its own process",
				text.Bytes(int64(rate*60)), g.Label(), text.Duration(full)))
		}
	}
	if lasted, mean, idle := t.idle.observe(at, own, g.Utilization, w.warmUp); idle {
		w.say(Idle, fmt.Sprintf("the job has held %s for %s with GPU %s only %.0f%% busy; "+
			"usual causes are slow data loading, emptying the cache at every step, work on the CPU, or a hang",
			text.Bytes(own), text.Duration(lasted), g.Label(), mean))
	}
}

// Peak returns the most that the job was seen to hold on its i-th GPU, or Unknown.
func (w *Watcher) Peak(i int) int64 { return w.gpus[i].peak }

// Settled reports whether the job has held memory for long enough.
func (w *Watcher) Settled(at time.Duration) bool {
	return !slices.ContainsFunc(w.gpus, func(t *track) bool { return !t.holding || at-t.since < settleTime })
}

// Failed explains a failure on a nearly full card. A job often dies before a
// sample shows the card at its fullest, so the one after its end counts too.
// whose names the holders of a card other than the job.
func (w *Watcher) Failed(after placement.Snapshot, whose func(placement.GPU) string) []Note {
	said := len(w.Notes)
	for _, t := range w.gpus {
		fullest := t.recent[1]
		if t.recent[0].gpu.Free < fullest.gpu.Free {
			fullest = t.recent[0]
		}
		if g, ok := after.Find(t.launch.UUID); ok && g.Free != placement.Unknown && g.Free < fullest.gpu.Free {
			fullest = moment{g, placement.Unknown}
		}
		if g := fullest.gpu; g.Free <= g.Total/10 {
			w.say(Crowded, crowded(g, fullest.own, whose(g)))
		}
	}
	return w.Notes[said:]
}

func crowded(g placement.GPU, own int64, others string) string {
	note := fmt.Sprintf("the job failed with only %s free on GPU %s: ", text.Bytes(g.Free), g.Label())
	if own != placement.Unknown && g.Used-own <= g.Overhead {
		return note + text.Bytes(own) + " was its own; try a smaller batch or a larger card"
	}
	if own == placement.Unknown {
		note += "its own share was not seen, and " + text.Bytes(g.Used) + " was in use"
	} else {
		note += fmt.Sprintf("%s was its own, and %s was not", text.Bytes(own), text.Bytes(g.Used-own))
	}
	if others != "" {
		note += " (" + others + ")"
	}
	return note + "; ask for room with --min-free and --wait, or use --exclusive"
}
