package history

import (
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

// That a result has been shown is an empty file, named ID.TIME. One with a feed's ID is for
// all its runs that had ended by then.

func (s Store) shownDir() string { return s.beside("shown") }

// MarkShown notes that the user has now seen how some jobs ended, so that the next job of
// their name is another try, and not one more of their batch.
func (s Store) MarkShown(jobs job.List) error {
	now := time.Now()
	var names []string
	for _, j := range jobs {
		if j.IsNews(now) {
			names = append(names, j.ID)
		}
	}
	names = byFeed(names)
	for i := range names {
		names[i] += "." + strconv.FormatInt(now.UnixMicro(), 10)
	}
	if len(names) == 0 {
		return nil
	}
	return s.write(touch(s.shownDir(), names...)...)
}

// byFeed puts a feed in the place of its runs, if those are many.
func byFeed(ids []string) []string {
	const many = 100
	runs := map[string]int{}
	for _, id := range ids {
		runs[job.FeedOf(id)]++
	}
	for i, id := range ids {
		if feed := job.FeedOf(id); feed != "" && runs[feed] >= many {
			ids[i] = feed
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func parseShown(name string) (id string, at time.Time) {
	id, written, _ := strings.Cut(name, ".")
	micros, _ := strconv.ParseInt(written, 10, 64)
	return id, time.UnixMicro(micros)
}

// marks returns the times at which each job was shown, and at which it was found gone.
func (s Store) marks() (shown, gone map[string][]time.Time) {
	names, _ := list(s.shownDir())
	shown, gone = make(map[string][]time.Time, len(names)), map[string][]time.Time{}
	for _, name := range names {
		id, at := parseShown(name)
		if id, isGone := strings.CutPrefix(id, gonePrefix); isGone {
			gone[id] = append(gone[id], at)
		} else {
			shown[id] = append(shown[id], at)
		}
	}
	return shown, gone
}

func (s Store) addShown(jobs job.List) {
	shown, gone := s.marks()
	for _, j := range jobs {
		if j.Failed() {
			addGone(j, gone)
		}
		if !j.Shown.IsZero() {
			continue
		}
		j.Shown = firstAfter(j.Queued, shown[j.ID])
		if j.Shown.IsZero() && !j.Live() {
			j.Shown = firstAfter(j.Ended, shown[job.FeedOf(j.ID)])
		}
	}
}

// addGone closes a lost job's batch at the time of its mark, if it has one.
func addGone(j *job.Job, marks map[string][]time.Time) {
	id := j.ID
	if j.Unfed {
		id = job.FeedOf(id)
	}
	if at := firstAfter(j.Queued, marks[id]); !at.IsZero() && at.Before(j.Ended) {
		j.Shown, j.Unnoticed = at, j.Ended.Sub(at)
	}
}

func firstAfter(since time.Time, times []time.Time) (first time.Time) {
	for _, at := range times {
		isEarliest := first.IsZero() || at.Before(first)
		if at.After(since) && isEarliest {
			first = at
		}
	}
	return first
}

// idleMarks returns those that part no batches, since no job came soon after them.
func (s Store) idleMarks(names []string, jobs job.List, now time.Time) (paths []string) {
	for _, name := range names {
		_, at := parseShown(name)
		next := sort.Search(len(jobs), func(i int) bool { return jobs[i].Queued.After(at) })
		matters := next > 0 && next < len(jobs) && jobs[next].Queued.Sub(at) <= job.UnseenFor
		if !matters && now.Sub(at) > scrapAge {
			paths = append(paths, filepath.Join(s.shownDir(), name))
		}
	}
	return paths
}
