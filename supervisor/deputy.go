package supervisor

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/sig"
	"github.com/gpurun/gpurun/supervisor/process"
)

// Depute names a successor to a [Command.Deputy] that has died.
func (j *Job) Depute(deputy ProcessID) {
	j.mu.Lock()
	j.requests.orders = append(j.requests.orders, order{Action: actDepute, Deputy: deputy})
	j.mu.Unlock()
	sig.Wake()
}

// leaveToDeputy takes the place of a round, for as long as there is a deputy.
func (t *tree) leaveToDeputy(now time.Time) bool {
	if t.terms.Deputy.PID == 0 || !t.terms.Deputy.Alive() {
		return false
	}
	if !t.grace.toldDeputy {
		t.grace.toldDeputy = true
		_ = t.terms.Deputy.Signal(unix.SIGTERM, unix.SIGCONT)
	}
	t.grace.nextRound = now.Add(4 * pollInterval)
	return true
}

// A Shutdown asks processes that need not descend from the caller to end, by the rules
// for a job's. It is for a [Command.Deputy], and leaves the killing to it.
type Shutdown struct {
	// Top is the first process, with which all the others end.
	Top ProcessID
	// Device is as in Command. Holders are PIDs that are known to hold a GPU, for
	// processes whose files the caller may not see.
	Device  string
	Holders []int
	// The grace runs from Began until Deadline.
	Began, Deadline time.Time
	// Send delivers a signal.
	Send func(ProcessID, syscall.Signal)

	rounds shutdown
	paused []ProcessID
}

// Round sends the signals that are due, and returns the GPU holders. Call it many
// times a second with the live processes: Top first, and parents before their children.
func (s *Shutdown) Round(processes []process.Stat) (holders []Process) {
	if len(processes) == 0 {
		return nil
	}
	job := s.snapshot(processes)
	grace, now := s.Deadline.Sub(s.Began), time.Now()
	at := stage{
		now: now, top: s.Top.PID, group: processes[0].Group, orphansDue: true,
		lastCall: s.Deadline.Sub(now) <= grace/lastCallDivisor, linger: min(moment, grace/4),
	}
	for _, d := range s.rounds.plan(job, at) {
		s.deliver(d)
	}
	for _, m := range job.holders {
		holders = append(holders, describe(m.Stat))
	}
	return holders
}

func (s *Shutdown) snapshot(processes []process.Stat) snapshot {
	var members []*member
	known := map[int]bool{}
	for _, p := range processes {
		// One that has joined from elsewhere also ends with Top, which must wait for it.
		if p.ID != s.Top && !known[p.Parent] {
			p.Parent = s.Top.PID
		}
		known[p.PID] = true
		m := readMember(p, s.Device, true)
		isHiddenHolder := len(m.files) == 0 && slices.Contains(s.Holders, p.PID)
		m.holdsGPU = m.holdsGPU || isHiddenHolder
		m.signals.Init = m.signals.Init || p.ID == s.Top
		members = append(members, m)
	}
	return newSnapshot(members)
}

// deliver sends no signal that would change nothing, since each may be dear.
func (s *Shutdown) deliver(d delivery) {
	if d.signal == unix.SIGSTOP {
		if !d.to.Stopped() {
			s.paused = append(s.paused, d.to.ID)
			s.Send(d.to.ID, unix.SIGSTOP)
		}
		return
	}
	s.Send(d.to.ID, d.signal)
	if d.to.Stopped() || slices.Contains(s.paused, d.to.ID) {
		s.Send(d.to.ID, unix.SIGCONT)
	}
}
