package cli

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	watch "github.com/gpurun/gpurun/internal/monitor"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

const (
	// Looking starts fast, when a job changes most, and slows down to this.
	slowest = 5 * time.Second
	fastest = 10 * time.Millisecond
	// samplePatience keeps a sick driver from delaying the record of processes.
	samplePatience = 2 * time.Second
)

// A monitor samples a running job. Until stop returns, it alone uses the run's
// driver and claim.
type monitor struct {
	run       *run
	watcher   *watch.Watcher
	began     time.Time
	cancel    context.CancelFunc
	done      chan struct{}
	members   []proc.ID
	listed    map[int]listing // by the driver's PID, as of the last sample
	failures  int
	overLimit bool
}

type listing struct {
	id  proc.ID
	own bool
}

func (r *run) monitor() *monitor {
	ctx, cancel := context.WithCancel(context.Background())
	m := &monitor{run: r, watcher: watch.New(r.choice, r.warmUp), began: time.Now(), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(m.done)
		if len(r.choice.GPUs) > 0 {
			m.loop(ctx)
		}
	}()
	return m
}

func (m *monitor) stop() {
	m.cancel()
	<-m.done
}

func (m *monitor) loop(ctx context.Context) {
	steady := max(fastest, min(slowest, m.run.warmUp/12))
	if m.run.maxMemory != (placement.Size{}) {
		steady = min(steady, time.Second)
	}
	// Over a long job the heap would otherwise grow to 4 MiB between collections.
	defer time.AfterFunc(time.Second, func() { debug.SetGCPercent(25) }).Stop()
	recordAt, sampleAt := fastest, 4*fastest
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(recordAt, sampleAt) - time.Since(m.began)):
		}
		// A wake-up costs more than the work, so whatever is nearly due shares it.
		now := time.Since(m.began)
		recordEvery, sampleEvery := min(max(fastest, now/10), slowest), min(max(4*fastest, now/3), steady)
		if recordAt <= now+recordEvery/2 {
			m.record()
			// A huge tree is costly to walk, and gets a thousandth of the time.
			recordAt = now + max(recordEvery, min(time.Duration(len(m.members))*50*time.Millisecond, now))
		}
		if sampleAt <= now+sampleEvery/2 {
			m.sample(ctx)
			sampleAt = time.Since(m.began) + sampleEvery<<min(m.failures, 6)
		}
	}
}

// record saves the identity of each process of the job. Should every supervisor
// be killed, that is the only proof that `gpurun clean` has.
func (m *monitor) record() {
	job, claim := m.run.job, m.run.claim
	if m.members = job.Processes(); claim == nil {
		return
	}
	note := ledger.Note{Top: job.PID(), Settled: m.watcher.Settled(time.Since(m.began)), Processes: m.members}
	if claim.Update(note) {
		_ = job.Hold(claim.File)
	}
}

func (m *monitor) sample(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	reading, err := m.run.driver.Read(bounded, driver.Query{Depth: driver.Sample, Focus: m.watcher.Touched})
	if err != nil {
		if m.failures++; m.failures > 1 && m.run.maxMemory != (placement.Size{}) && ctx.Err() == nil {
			warnNoLimit()
		}
		return
	}
	m.failures = 0
	m.attribute(reading.Snapshot)
	sayNotes(m.watcher.Observe(time.Since(m.began), reading.Snapshot, m.owns))
	m.enforceLimit(reading)
}

// attribute sorts the listed processes into the job's and its neighbours', by
// ancestry. One that stays listed keeps its side, even after it has died.
func (m *monitor) attribute(s placement.Snapshot) {
	listed := map[int]listing{}
	for _, g := range s.GPUs {
		for _, p := range g.Processes {
			if known, ok := m.listed[p.PID]; ok {
				listed[p.PID] = known
			} else if l, ok := m.identify(p.PID); ok && !s.ForeignPIDs {
				listed[p.PID] = l
			}
		}
	}
	m.listed = listed
}

func (m *monitor) identify(pid int) (l listing, known bool) {
	top := 0
	for p := range proc.Lineage(pid) {
		if top = p.Parent; p.PID == pid {
			l.id = p.ID
		}
		if p.ID == m.run.job.Keeper() || slices.Contains(m.members, p.ID) {
			return listing{l.id, true}, true
		}
	}
	if l.id.PID == 0 && !proc.Exists(pid) {
		at := slices.IndexFunc(m.members, func(id proc.ID) bool { return id.PID == pid })
		return listing{proc.ID{PID: pid}, true}, at >= 0
	}
	// A parent that died during the walk has cut it short. The next sample will tell.
	return l, top == 0 || proc.Exists(top)
}

func (m *monitor) owns(p placement.Process) bool { return m.listed[p.PID].own }

var warnNoLimit = sync.OnceFunc(func() {
	log.Warn("max-memory", "--max-memory cannot be enforced: the driver does not say how much the job holds")
})

func (m *monitor) enforceLimit(s driver.Reading) {
	if m.run.maxMemory == (placement.Size{}) || m.overLimit {
		return
	}
	for _, uuid := range m.watcher.Touched {
		g, _ := s.Find(uuid)
		switch own, limit := watch.Own(s.Snapshot, g, m.owns), m.run.maxMemory.On(g); {
		case own == placement.Unknown || own == 0 && s.Unsized:
			warnNoLimit()
		case own > limit && limit > 0 && !m.overLimit:
			m.overLimit = true
			m.run.job.Terminate()
			log.Warn("max-memory", fmt.Sprintf("ending the job: it holds %s on GPU %s, more than --max-memory %s", text.Bytes(own), g.Label(), m.run.maxMemory))
		}
	}
}

// check describes the ended job for verification.
func (m *monitor) check(result supervisor.Result) cleanup.Check {
	c := cleanup.Check{Before: m.run.before, GPUs: m.watcher.Touched, Survivors: ids(result.Survivors)}
	c.Processes = slices.Concat(m.members, ids(result.Leftovers), ids(result.Kept), c.Survivors, []proc.ID{{PID: m.run.job.PID()}})
	for _, pid := range result.Reaped {
		c.Processes = append(c.Processes, proc.ID{PID: pid})
	}
	for pid, l := range m.listed {
		if l.own {
			c.Processes = append(c.Processes, l.id)
		} else {
			c.Neighbours = append(c.Neighbours, pid)
		}
	}
	return c
}

// whose names the largest holders of a card, other than the job.
func (m *monitor) whose(g placement.GPU) string {
	var names []string
	for _, h := range cleanup.Listed(placement.Snapshot{GPUs: []placement.GPU{g}, ForeignPIDs: m.run.before.ForeignPIDs}) {
		owner := "process"
		if h.User != placement.Unknown {
			owner = users.Name(h.User) + "'s process"
		}
		if !m.listed[h.ID.PID].own && h.Bytes() > 0 {
			names = append(names, fmt.Sprintf("%s %d holds %s", owner, h.ID.PID, text.Bytes(h.Bytes())))
		}
	}
	return text.List(names, 3)
}
