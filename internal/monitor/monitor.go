// Package monitor turns samples of a running job into peaks, notes and limits.
package monitor

import (
	"context"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

const (
	// Looking starts fast, when a job changes most, and slows down to the other end.
	fastestRecord = 10 * time.Millisecond
	fastestSample = 40 * time.Millisecond
	slowest       = 5 * time.Second
	// limitInterval is the longest pause between samples of a job that has a limit.
	limitInterval = time.Second
	// pausePerProcess gives the walk over a huge tree about a thousandth of the time.
	pausePerProcess = 50 * time.Millisecond
	// samplePatience keeps a sick driver from delaying the record of processes.
	samplePatience = 2 * time.Second
	// maxBackoff is how often the pause doubles while samples fail.
	maxBackoff = 6
)

// A Job is the running job, as *supervisor.Job shows it.
type Job interface {
	Keeper() process.ID
	PID() int
	Processes() []process.ID
	Terminate()
}

// A Machine is where samples come from, as from *machine.Machine.
type Machine interface {
	Sample(ctx context.Context, uuids []string) (placement.Snapshot, error)
	Claims(placement.Snapshot) ([]placement.Claim, error)
}

// Config says what to watch. The monitor has the Machine to itself until Stop.
type Config struct {
	Job     Job
	Machine Machine
	Grant   machine.Grant
	// Record saves the job's processes. Should every supervisor be killed, that is
	// the only proof that `gpurun clean` has.
	Record func(machine.Progress)
	// Measured hears the job's use so far, every few seconds. It must not wait.
	Measured func([]Use)
	Log      *ui.Log

	WarmUp    time.Duration
	MaxMemory placement.Size
	Exclusive bool
	// Ready, if set, is closed once the job's processes can be told from others. Until
	// then, as while an image is pulled, nothing is sampled and the job does not age.
	Ready <-chan struct{}
	// Delegated means that the job hands its work to a daemon.
	Delegated bool
	// Learned means that the reservation came from the history, and not from the user.
	Learned bool

	IdleLimits []IdleLimit
	// OnIdle is called with each warning of an idle limit. It must not block.
	OnIdle func()
}

// A Monitor samples one job in the background.
type Monitor struct {
	Config
	began  time.Time
	cancel context.CancelFunc
	done   chan struct{}
	ending atomic.Bool

	// These belong to the loop until it is done.
	watcher       *watcher
	members       []process.ID
	listed        map[int]listing // by the driver's PID, as of the last sample
	last          placement.Snapshot
	failures      int
	overLimit     bool
	greedy        bool
	warnedNoLimit bool
	idle          idleWatch
}

// Findings are what the samples showed.
type Findings struct {
	// Peaks has a size, or placement.Unknown, for each GPU that the job was given.
	Peaks  []int64
	Notes  []Note
	Series []Point
	// Touched are the GPUs that the job was given or was seen on.
	Touched []string
	// Processes were the job's, and Neighbours are PIDs of others that were listed.
	Processes  []process.ID
	Neighbours []int
	// Last is the last sample, if there was one.
	Last placement.Snapshot
	// OverLimit means that the job was ended for its memory.
	OverLimit bool
	// Greedy means that it was ended for taking what another job had reserved.
	Greedy bool
	// EndedIdle means that it was ended for doing no work.
	EndedIdle bool
}

// Start begins to watch a job that has just started.
func Start(c Config) *Monitor {
	ctx, cancel := context.WithCancel(context.Background())
	m := &Monitor{Config: c, began: time.Now(), cancel: cancel, done: make(chan struct{}), watcher: newWatcher(c.Grant.Choice, c.WarmUp)}
	m.watcher.learned = c.Learned
	m.idle = newIdleWatch(c.IdleLimits)
	if !canSeeWork(c.Grant.GPUs) {
		m.warnBlind()
	}
	if len(c.Grant.GPUs) == 0 {
		close(m.done)
		return m
	}
	if !CanMeasure(c.Grant.Before, c.Grant.GPUs) {
		m.warnNoLimit()
	}
	go m.loop(ctx)
	return m
}

// Ending says that the job is being ended, so that no idle limit applies any more.
func (m *Monitor) Ending() { m.ending.Store(true) }

// Stop ends the sampling.
func (m *Monitor) Stop() Findings {
	m.cancel()
	<-m.done
	f := Findings{
		Peaks: m.watcher.peaks(), Notes: m.watcher.notes, Series: m.watcher.series.points(), Touched: m.watcher.touched,
		Processes: slices.Clone(m.members), Last: m.last, OverLimit: m.overLimit, Greedy: m.greedy, EndedIdle: m.idle.ended,
	}
	for pid, l := range m.listed {
		if l.own {
			f.Processes = append(f.Processes, l.id)
		} else {
			f.Neighbours = append(f.Neighbours, pid)
		}
	}
	return f
}

func (m *Monitor) loop(ctx context.Context) {
	defer close(m.done)
	// Over a long job the heap would otherwise grow to 4 MiB between collections.
	thrifty := time.AfterFunc(time.Second, func() { debug.SetGCPercent(25) })
	defer thrifty.Stop()

	if m.Ready != nil {
		m.awaitReady(ctx)
	}
	recordAt, sampleAt := fastestRecord, fastestSample
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(recordAt, sampleAt) - m.age()):
		}
		// A wake-up costs more than the work, so whatever is nearly due shares it.
		now := m.age()
		recordEvery, sampleEvery := m.intervals(now)
		if recordAt <= now+recordEvery/2 {
			m.record()
			walkPause := min(time.Duration(len(m.members))*pausePerProcess, now)
			recordAt = now + max(recordEvery, walkPause)
		}
		if sampleAt <= now+sampleEvery/2 {
			if inDoubt := m.sample(ctx); inDoubt {
				sampleEvery = fastestSample
			}
			sampleAt = m.age() + sampleEvery<<min(m.failures, maxBackoff)
		}
		m.Measured(m.watcher.uses())
	}
}

func (m *Monitor) awaitReady(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.Ready:
			m.began = time.Now()
			m.record()
			return
		case <-time.After(limitInterval):
			m.Record(machine.Progress{Top: m.Job.PID(), Processes: m.Job.Processes()})
			m.Measured(m.watcher.uses())
		}
	}
}

func (m *Monitor) age() time.Duration { return time.Since(m.began) }

// intervals grow with the job's age.
func (m *Monitor) intervals(age time.Duration) (record, sample time.Duration) {
	steady := max(fastestRecord, min(slowest, m.WarmUp/12, m.idle.interval()))
	if m.hasLimit() || m.endsOverrun() {
		steady = min(steady, limitInterval)
	}
	return min(max(fastestRecord, age/10), slowest), min(max(fastestSample, age/3), steady)
}

func (m *Monitor) record() {
	m.members = m.Job.Processes()
	m.publish()
}

func (m *Monitor) publish() {
	m.Record(machine.Progress{IdleSince: m.idleSince(), Top: m.Job.PID(), Settled: m.watcher.settled(m.age()), Processes: m.members})
}

// sample reports whether the next should follow at once.
func (m *Monitor) sample(ctx context.Context) (inDoubt bool) {
	bounded, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	s, err := m.Machine.Sample(bounded, m.watcher.touched)
	if err != nil {
		m.failures++
		m.followIdleness(placement.Snapshot{})
		if m.failures > 1 && ctx.Err() == nil {
			m.warnNoLimit()
		}
		return false
	}
	m.failures, m.last = 0, s
	m.listed = m.attribute(s)
	m.say(m.watcher.observe(m.age(), s, m.owns))
	jobLives := slices.ContainsFunc(m.members, process.ID.Alive)
	for _, t := range m.watcher.gpus {
		t.remember(jobLives)
	}
	m.noteIntruder(s)
	m.followCompany(s)
	m.enforceLimit(s)
	m.followIdleness(s)
	return m.enforceReservation(s)
}

func (m *Monitor) say(notes []Note) { Say(m.Log, notes) }
