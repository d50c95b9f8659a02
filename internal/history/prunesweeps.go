package history

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

// hasOldFeed reports whether runs with no file may have expired.
func (s Store) hasOldFeed(now time.Time) bool {
	for id := range s.feedsWithRecords() {
		if r, err := s.feedRecord(id); err == nil && !r.Run.Live() && now.Sub(r.Run.EndedAt()) > job.KeepTime {
			return true
		}
	}
	return false
}

func (s Store) feedsWithRecords() map[string]bool {
	names, _ := list(s.sweepDir())
	feeds := map[string]bool{}
	for _, id := range idsOf(names) {
		feeds[id] = true
	}
	return feeds
}

// dateFeeds adds each feed to the times at which jobs ended, with that of its last run.
func (s Store) dateFeeds(ended map[string]time.Time, names []string, now time.Time) {
	extend := func(id string, to time.Time) {
		if id != "" && to.After(ended[id]) {
			ended[id] = to
		}
	}
	for id, at := range ended {
		extend(job.FeedOf(id), at)
	}
	for _, id := range idsOf(names) {
		r, err := s.feedRecord(id)
		end := now
		if err == nil && !r.Run.Live() {
			end = r.Run.EndedAt()
		}
		extend(id, end)
		extend(r.Run.Sweep, end)
	}
}

// expiredSweepFiles returns what is left of feeds that have no run any more.
func (s Store) expiredSweepFiles(ended map[string]time.Time, names []string, now time.Time) (paths []string) {
	for _, name := range names {
		id, _, _ := strings.Cut(name, ".")
		_, known := ended[cmp.Or(job.FeedOf(id), id)]
		path := filepath.Join(s.sweepDir(), name)
		isUnwanted := !known || strings.HasSuffix(name, draftSuffix)
		if isUnwanted && isScrap(path, now) {
			paths = append(paths, path)
		}
	}
	return paths
}
