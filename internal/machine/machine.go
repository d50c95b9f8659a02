// Package machine is the GPUs of this machine, and the claims on them that all
// users' launchers honour. Package placement/machine is the part of it that is public.
//
// [Machine.Reserve] turns a [Request] into one for package queue (request.go), supplies
// the driver and the house rules while that waits (reserve.go), and turns its decisions
// into events (events.go). The result is a [Lease], by which a running job tells others of
// itself (lease.go), and hears that it should make way (yield.go).
package machine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/queue"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor/process"
)

const (
	defaultDriverTimeout = 30 * time.Second
	// slowStart tells a driver that must wake its GPUs, which takes seconds, from one
	// in persistence mode.
	slowStart = 500 * time.Millisecond
)

// Config is how to reach the machine. Its zero value does as gpurun does.
type Config struct {
	// StateDir holds the claims. By default it is where gpurun looks.
	StateDir string
	// DriverTimeout bounds each answer of the driver. The default is 30 s.
	DriverTimeout time.Duration
}

// A Machine is for one goroutine at a time.
type Machine struct {
	driver driver.Client
	ledger ledger.Ledger
	// leases are those that have a claim, by ID.
	leases map[string]*Lease
	// slowToStart means that a reading has taken so long that a waiter should not
	// leave starting the driver until its turn.
	slowToStart bool
	// requeued has the jobs that are between two runs, by ID.
	requeued map[string]*queue.Requeued
	rules    houseRules
	// warned has the mistakes in the house rules that have been told.
	warned map[string]bool
}

// Open returns the machine. The driver is started when it is first needed.
func Open(c Config) *Machine {
	if c.StateDir == "" {
		c.StateDir = ledger.DefaultPath()
	}
	return &Machine{
		driver:   driver.Client{Timeout: cmp.Or(c.DriverTimeout, defaultDriverTimeout)},
		ledger:   ledger.Ledger{Path: c.StateDir},
		leases:   map[string]*Lease{},
		requeued: map[string]*queue.Requeued{},
		warned:   map[string]bool{},
	}
}

// Close ends the probe. Leases stay as they are.
func (m *Machine) Close() { m.driver.Close() }

// Snapshot reads all that is known of every GPU.
func (m *Machine) Snapshot(ctx context.Context) (placement.Snapshot, error) {
	reading, err := m.read(ctx, driver.Query{Depth: driver.Full})
	return reading.Snapshot, err
}

// Sample is a cheap Snapshot for watching a job: memory and processes, and the
// utilisation and work of the GPUs with these UUIDs. Other GPUs are waited for only
// briefly.
func (m *Machine) Sample(ctx context.Context, uuids []string) (placement.Snapshot, error) {
	reading, err := m.read(ctx, driver.Query{Depth: driver.Sample, Focus: uuids, Work: true})
	return reading.Snapshot, err
}

func (m *Machine) read(ctx context.Context, q driver.Query) (driver.Reading, error) {
	began := time.Now()
	reading, err := m.driver.Read(ctx, q)
	if err == nil && time.Since(began) > slowStart {
		m.slowToStart = true
	}
	if broken, ok := errors.AsType[*driver.Error](err); ok {
		return reading, &Error{Reason: broken.Cause, Hint: broken.Hint, NoDriver: broken.Absent, noThread: broken.NoThread}
	}
	return reading, err
}

// Claims returns the running jobs' claims, with the processes of a snapshot that
// each of them owns.
func (m *Machine) Claims(s placement.Snapshot) ([]placement.Claim, error) {
	state, err := m.ledger.ReadClaims()
	return queue.Look(state, s).Claims(), err
}

// Leftovers returns the processes that are proven to remain of jobs whose
// launchers were killed.
func (m *Machine) Leftovers() ([]process.ID, error) {
	state, err := m.ledger.ReadClaims()
	var ids []process.ID
	for _, job := range state.Abandoned {
		ids = append(ids, job.Leftovers()...)
	}
	return ids, err
}

// LeftContainers returns [Progress.Container] of the caller's own jobs whose
// supervisors were killed.
func (m *Machine) LeftContainers() (names []string) {
	state, _ := m.ledger.ReadClaims()
	for _, job := range ledger.Own(state.Abandoned) {
		if job.Note.Container != "" {
			names = append(names, job.Note.Container)
		}
	}
	return names
}

// Verify waits, for at most timeout, until an ended job's memory is back.
// [Grant.Check] begins the check.
func (m *Machine) Verify(ctx context.Context, check cleanup.Check, timeout time.Duration) cleanup.Verdict {
	check.Claimed = m.claimedPIDs
	query := driver.Query{Depth: driver.Sample, Focus: check.GPUs}
	verdict := check.Verify(ctx, timeout, func(ctx context.Context) (placement.Snapshot, error) {
		reading, err := m.read(ctx, query)
		if err != nil {
			// Perhaps it was another GPU that brought the library down.
			query.Only = indicesOf(check.Before, check.GPUs)
		}
		return reading.Snapshot, err
	})
	waitedInFull := timeout > 0 && ctx.Err() == nil
	if lease := m.leases[check.Job]; lease != nil {
		lease.verified = verdict.Outcome == cleanup.Freed || waitedInFull
	}
	return verdict
}

func (m *Machine) claimedPIDs(s placement.Snapshot) (pids []int) {
	claims, _ := m.Claims(s)
	for _, c := range claims {
		pids = append(pids, c.PIDs...)
	}
	return pids
}

func indicesOf(s placement.Snapshot, uuids []string) (indices []int) {
	for _, uuid := range uuids {
		if g, found := s.Find(uuid); found {
			indices = append(indices, g.Index)
		}
	}
	return indices
}
