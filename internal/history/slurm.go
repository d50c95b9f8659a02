package history

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
)

// A job on Slurm has the files of any detached job. No process stands behind its live
// record, so only Slurm's word ends it. The folder slurm has each host's last Inquiry.

const (
	inquiryVersion = 1
	maxInquiry     = 64 << 20
)

// Slurm is a job's place there.
type Slurm struct {
	// ID is such as 7, or 7_3 for a task of an array.
	ID      string `json:"id"`
	Cluster string `json:"cluster,omitzero"`
	// Reason is why it waited when Slurm was last asked.
	Reason string `json:"reason,omitzero"`
	// Restarts is how often Slurm had requeued it when it last started.
	Restarts int `json:"restarts,omitzero"`
}

// task returns the place of an array's task i, if Slurm has the array.
func (s *Slurm) task(i int) *Slurm {
	if s == nil || s.ID == "" {
		return s
	}
	return &Slurm{ID: s.ID + "_" + strconv.Itoa(i), Cluster: s.Cluster}
}

// AddSubmitted stores the first record of a job or a feed that has no gpurun yet.
func (s Store) AddSubmitted(sub job.Submission, run Run) error {
	host := ThisHost()
	run.Host, run.Machine, run.Dir, run.Command = host.Name, host.Machine, sub.Dir, sub.Command
	run.key = keyOf(sub.Dir, sub)
	record := liveRecord{Version: version, Run: run.bounded(), Key: run.key}
	switch {
	case sub.IsFeed:
		return s.saveFeed(record)
	case run.Live():
		return s.saveRecord(record)
	}
	return s.Add(run)
}

// Revalidate makes an NFS client forget that a live record was missing.
func (s Store) Revalidate() {
	_, _ = list(s.liveDir())
	_, _ = list(s.sweepDir())
}

// EndOnSlurm stores the ends of jobs that have no gpurun to do so. The runs of a feed that
// were never started and ended alike, which may be thousands, take one write.
func (s Store) EndOnSlurm(runs []Run) (err error) {
	unfed := map[string][]Run{}
	for _, run := range runs {
		feed := job.FeedOf(run.ID)
		if run.unfed {
			unfed[feed] = append(unfed[feed], run)
			continue
		}
		if err := s.Add(run); err != nil {
			return err
		}
		err = errors.Join(err, s.tidy(s.livePath(run.ID)))
		if feed != "" {
			s.CloseFeed(feed)
		}
	}
	for feed, runs := range unfed {
		err = errors.Join(err, s.endUnfedOnSlurm(feed, runs))
	}
	return err
}

func (s Store) endUnfedOnSlurm(feed string, runs []Run) error {
	alike := !slices.ContainsFunc(runs, func(run Run) bool { return *run.Error != *runs[0].Error })
	record, err := s.feedRecord(feed)
	if unfed, _ := s.RunsLeft(feed); err == nil && alike && unfed == len(runs) {
		like, all := runs[0], &record.Run
		all.ExitCode, all.Error, all.Cancelled, all.EndedBy, all.Ended = like.ExitCode, like.Error, like.Cancelled, like.EndedBy, like.Ended
		return s.saveFeed(record)
	}
	for _, run := range runs {
		if err := s.Add(run); err != nil {
			return err
		}
	}
	s.CloseFeed(feed)
	return nil
}

// RunsLeft counts a feed's runs that have no file, and those that have a live record. It
// opens none. In doubt they are -1.
func (s Store) RunsLeft(feed string) (unfed, live int) {
	// A job is stored as a run before it stops being live, so in this order none is missed.
	records, liveErr := list(s.liveDir())
	ended, endedErr := s.names(func(n fileName) bool { return job.FeedOf(n.id()) == feed })
	plan, planErr := s.Plan(feed)
	if errors.Join(liveErr, endedErr, planErr) != nil {
		return -1, -1
	}
	hasFile := map[string]bool{}
	for _, id := range idsOf(records) {
		if job.FeedOf(id) == feed {
			hasFile[id] = true
		}
	}
	live = len(hasFile)
	for _, name := range ended {
		hasFile[name.id()] = true
	}
	return plan.Len() - len(hasFile), live
}

// CloseFeed removes the record of a feed with no feeder once each run has a file, and
// reports whether all have ended.
func (s Store) CloseFeed(feed string) (over bool) {
	unfed, live := s.RunsLeft(feed)
	if unfed == 0 {
		_ = s.tidy(s.feedPath(feed))
		return live == 0
	}
	record, err := s.feedRecord(feed)
	return err == nil && !record.Run.Live() && live == 0
}

// IsFirst is true for only one of those who would tell of an event of a feed.
func (s Store) IsFirst(feed, event string) bool {
	return s.write(touch(s.sweepDir(), feed+"."+event)...) == nil
}

// WithdrawAll asks a feeder to pass some runs over, or Slurm's tasks not to start them.
func (s Store) WithdrawAll(ids []string) error {
	var names []string
	for _, id := range ids {
		if !s.IsWithdrawn(id) {
			names = append(names, id+withdrawnSuffix)
		}
	}
	err := s.write(touch(s.sweepDir(), names...)...)
	if errors.Is(err, fs.ErrExist) {
		return nil // another cancel is at it
	}
	return err
}

// Reinstate undoes WithdrawAll.
func (s Store) Reinstate(ids []string) error { return s.tidy(lists.Map(ids, s.withdrawnPath)...) }

// An Inquiry is what is kept of the last time that Slurm was asked. It is only a cache.
type Inquiry struct {
	Version int       `json:"version"`
	Asked   time.Time `json:"asked"`
	// Answered is when the last listing that came was asked for.
	Answered time.Time `json:"answered"`
	// Reasons has why each pending job waits, by gpurun's ID.
	Reasons map[string]string `json:"reasons,omitzero"`
	// Completed has since when Slurm has said so of jobs whose result has yet to show.
	Completed map[string]time.Time `json:"completed,omitzero"`
}

// inquiryPath is each host's own, so that one which cannot reach Slurm holds up no other.
func (s Store) inquiryPath() string {
	return filepath.Join(s.beside("slurm"), digest(ThisHost().Name+"\x00"+os.Getenv("SLURM_CONF"))+suffix)
}

// Inquiry returns the last, or else the zero one.
func (s Store) Inquiry() Inquiry {
	last, err := load[Inquiry](s.inquiryPath(), maxInquiry)
	if err != nil || last.Version != inquiryVersion {
		return Inquiry{}
	}
	return last
}

// SaveInquiry may fail unnoticed: Slurm is then asked again.
func (s Store) SaveInquiry(last Inquiry) {
	last.Version = inquiryVersion
	_ = save(s, s.inquiryPath(), last, false)
}

// AddReasons tells the jobs that wait in Slurm why they do. That is only for showing them.
func (s Store) AddReasons(runs map[string]Run) {
	var last *Inquiry
	for id, run := range runs {
		if run.Slurm == nil || !run.Live() {
			continue
		}
		if last == nil {
			last = new(s.Inquiry())
		}
		// A job whose node has failed still has the record of one that runs.
		reason, pending := last.Reasons[id]
		if startedSince := run.Waited != nil && run.Started.After(last.Answered.Add(-time.Second)); pending && !startedSince {
			run.Slurm = new(*run.Slurm)
			run.Slurm.Reason, run.Waited, run.Held = reason, nil, strings.Contains(strings.ToLower(reason), "held")
			runs[id] = run
		}
	}
}
