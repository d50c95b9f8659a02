package history

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/sys/wire"
	"github.com/gpurun/gpurun/supervisor/process"
)

// A feed's spec and log are where any job's are, and so is each run that has been fed.
// The folder of sweeps has the rest:
//
//	FEED.plan         its job.Plan
//	FEED.json         a live record that stands for each of its runs that has no file. It
//	                  goes once all have one, and otherwise stays to say how they ended
//	RUN.withdrawn     the run was cancelled before it was fed
//	SWEEP.BYTES.peak  a run of the sweep has needed this much

const (
	planVersion = 1
	// maxPlan is above the largest table, once encoded.
	maxPlan = 1 << 30

	planSuffix      = ".plan"
	withdrawnSuffix = ".withdrawn"
)

func (s Store) sweepDir() string            { return s.beside("sweeps") }
func (s Store) planPath(feed string) string { return filepath.Join(s.sweepDir(), feed+planSuffix) }
func (s Store) feedPath(feed string) string { return filepath.Join(s.sweepDir(), feed+suffix) }
func (s Store) withdrawnPath(id string) string {
	return filepath.Join(s.sweepDir(), id+withdrawnSuffix)
}

type storedPlan struct {
	Version int      `json:"version"`
	Plan    job.Plan `json:"plan"`
}

// SavePlan stores a feed's plan.
func (s Store) SavePlan(feed string, plan job.Plan) error {
	convertStrings(reflect.ValueOf(&plan).Elem(), wire.Escape)
	return save(s, s.planPath(feed), storedPlan{Version: planVersion, Plan: plan}, true)
}

// plans has those that have been read, by path, since a wait looks again and again.
var plans sync.Map

// Plan returns a feed's plan.
func (s Store) Plan(feed string) (job.Plan, error) {
	path := s.planPath(feed)
	if plan, read := plans.Load(path); read {
		return plan.(job.Plan), nil
	}
	stored, err := load[storedPlan](path, maxPlan)
	isSound := stored.Version == planVersion && stored.Plan.Valid()
	if err == nil && !isSound {
		err = errDamaged
	}
	if err != nil {
		return job.Plan{}, fmt.Errorf("the parameters of sweep %s: %w", feed, err)
	}
	convertStrings(reflect.ValueOf(&stored.Plan).Elem(), wire.Unescape)
	plans.Store(path, stored.Plan)
	return stored.Plan, nil
}

// A Feeding is a feeder's use of the history.
type Feeding struct {
	store    Store
	recorder *Recorder
}

// NewFeeding returns that of a feed.
func (s Store) NewFeeding(feed job.Submission) Feeding {
	return Feeding{store: s, recorder: NewRecorder(s, nil, feed)}
}

// Track records the state of the runs that have not been fed: that of unfed, but for some that are held.
func (f Feeding) Track(unfed Run, held ...string) error {
	<-f.recorder.last // its look for jobs that are gone
	f.recorder.markGone(unfed.QueuedAt())
	f.recorder.lockInContainer(unfed.ID)
	record := f.recorder.record(unfed, process.ID{})
	record.HeldRuns = held
	return f.store.saveFeed(record)
}

// Finish is for when each run has a file.
func (f Feeding) Finish() error {
	return f.store.write(slowfs.Remove(f.store.feedPath(f.recorder.job.ID)))
}

func (s Store) saveFeed(r liveRecord) error {
	return save(s, s.feedPath(r.Run.ID), r, true)
}

// feedRecord finds a feed lost if its feeder has gone. Call it before looking for its
// runs: a feeder that has gone adds none.
func (s Store) feedRecord(id string) (liveRecord, error) {
	r, err := load[liveRecord](s.feedPath(id), maxFile)
	if err == nil && r.Run.Live() && s.isLost(r) {
		// Its feeder may have finished since that was read.
		if r, err = load[liveRecord](s.feedPath(id), maxFile); err == nil && r.Run.Live() {
			r.Run = s.lost(r, s.feedPath(id))
			_ = s.saveFeed(r) // or the next reader does
		}
	}
	if err == nil && r.Run.ID != id {
		err = errDamaged
	}
	return r, err
}

func (s Store) giveUpFeeds(host string) (lost job.List, err error) {
	names, err := list(s.sweepDir())
	for _, id := range idsOf(names) {
		r, unreadable := s.feedRecord(id)
		if unreadable != nil || !r.Run.Live() || !r.isOnOtherHost(host) {
			continue
		}
		r.Run = r.Run.orLost()
		if err := s.saveFeed(r); err != nil {
			return lost, fmt.Errorf("the end of sweep %s cannot be stored: %w", r.Run.Title(), err)
		}
		lost = append(lost, r.Run.Job())
	}
	return lost, err
}

// A feed is one that may have runs with no file.
type feed struct {
	record liveRecord
	plan   job.Plan
}

func (s Store) readFeed(id string) (f feed, err error) {
	if f.record, err = s.feedRecord(id); err == nil {
		f.plan, err = s.Plan(id)
	}
	return f, err
}

// feedsOf returns the feeds of some runs, by their own IDs.
func (s Store) feedsOf(ids []string) (map[string]feed, error) {
	feeds, tried := map[string]feed{}, map[string]bool{"": true}
	for _, run := range ids {
		id := job.FeedOf(run)
		if tried[id] {
			continue
		}
		tried[id] = true
		f, err := s.readFeed(id)
		if err == nil {
			feeds[id] = f
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return feeds, nil
}

// FedRuns returns a sweep's live runs that have been fed. Its cost does not grow with the sweep.
func (s Store) FedRuns(sweep string) (runs []Run, err error) {
	names, err := list(s.liveDir())
	for _, id := range idsOf(names) {
		if job.FeedOf(id) == "" {
			continue
		}
		if run, err := s.fromRecord(id); err == nil && run.Sweep == sweep && run.Live() {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// LiveFeeds returns, for each feeder of a sweep that has runs left, the record that stands for those.
func (s Store) LiveFeeds(sweep string) (feeds []Run, err error) {
	names, err := list(s.sweepDir())
	for _, id := range idsOf(names) {
		if r, err := s.feedRecord(id); err == nil && r.Run.Sweep == sweep && r.Run.Live() {
			feeds = append(feeds, r.Run)
		}
	}
	return feeds, err
}
