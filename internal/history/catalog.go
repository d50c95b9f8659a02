package history

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
)

// A Catalog is all of a user's jobs.
type Catalog struct {
	Jobs job.List
	// Damaged counts the files that could not be read.
	Damaged int
}

// Load returns every job that is live or in the history.
func (s Store) Load() (Catalog, error) {
	// A job is stored as a run before it stops being live, so in this order none is missed.
	var c Catalog
	feeds, err := readRecords(&c, s.sweepDir(), s.readFeed)
	if err != nil {
		return c, err
	}
	recorded, err := s.recorded(&c)
	if err != nil {
		return c, err
	}
	ended, err := s.ended(&c)
	if err != nil {
		return c, err
	}
	c.Jobs = slices.Concat(ended, recorded)
	c.Jobs = append(c.Jobs, s.unfedJobs(feeds, c.Jobs)...)
	c.Jobs.Sort()
	c.Jobs = withoutRepeats(c.Jobs)
	s.addShown(c.Jobs)
	return c, nil
}

// count notes a file that is damaged. It returns an error that may pass, such as that of
// a disk: the file may tell of a failure.
func (c *Catalog) count(err error) error {
	switch {
	case errors.Is(err, errDamaged):
		c.Damaged++
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return nil
}

// recorded returns the jobs that are live, and those that it finds lost.
func (s Store) recorded(c *Catalog) (job.List, error) {
	unstored := s.unstored(nil)
	runs, err := readRecords(c, s.liveDir(), s.fromRecord)
	return lists.Map(slices.Concat(unstored, runs), Run.Job), err
}

// readRecords reads each record in a directory, and counts those that are damaged.
func readRecords[T any](c *Catalog, dir string, read func(id string) (T, error)) (records []T, _ error) {
	names, err := list(dir)
	for _, id := range idsOf(names) {
		record, err := read(id)
		if err == nil {
			records = append(records, record)
		} else if err := c.count(err); err != nil {
			return nil, err
		}
	}
	return records, err
}

// ended returns the runs in the order of their files, from the index as far as that goes.
func (s Store) ended(c *Catalog) (job.List, error) {
	// In a large history, reading the index takes as long as listing the files.
	indexed := make(chan job.List, 1)
	go func() { indexed <- s.readIndex() }()
	names, err := list(s.Dir)
	if err != nil {
		return nil, err
	}
	jobs, unindexed := lineUp(names, <-indexed)
	fromIndex := len(jobs)
	for _, name := range unindexed {
		run, err := s.read(fileName(name))
		if err == nil {
			j := run.Job()
			j.File = name
			jobs = append(jobs, j)
		} else if err := c.count(err); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(jobs, func(a, b *job.Job) int { return strings.Compare(a.File, b.File) })
	if len(jobs)-fromIndex > maxUnindexed {
		s.writeIndex(jobs)
	}
	return jobs, nil
}

// withoutRepeats keeps the last word on each job. One may be both live and a run, or have
// been taken for lost before it ended.
func withoutRepeats(sorted job.List) job.List {
	kept := sorted[:0]
	// The jobs that were queued at the moment in question, and their places in kept.
	places := map[string]int{}
	for _, j := range sorted {
		if len(kept) > 0 && !kept[len(kept)-1].Queued.Equal(j.Queued) && len(places) > 0 {
			clear(places)
		}
		at, repeated := places[j.ID]
		switch {
		case !repeated:
			places[j.ID] = len(kept)
			kept = append(kept, j)
		case j.Live() || j.File != "":
			kept[at] = j
		}
	}
	return kept
}
