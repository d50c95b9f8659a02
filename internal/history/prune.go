package history

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
)

const (
	// scrapAge is how old a file that belongs to no job must be for its writer to be
	// taken for dead.
	scrapAge = time.Hour
	// maxChecked is how many live jobs a prune checks for being lost, of the hundreds that
	// may be queued. Commands that list jobs check them all.
	maxChecked = 8

	// A history of more than smallHistory runs gets a rest between prunes, the longer the
	// larger it is, so that launches do not pay for its size.
	smallHistory = 200
	restPerRun   = 30 * time.Millisecond
	longestRest  = time.Hour
)

// Prune settles lost jobs, and removes what has had its time: expired runs with their
// logs, old specs, and what crashed writers left.
func (s Store) Prune() error { return s.pruneIfDue(s.expiredRuns) }

// PruneAllButRuns spares a command that has just read a large history from doing so again.
func (s Store) PruneAllButRuns() error {
	return s.pruneIfDue(func([]string, time.Time) []string { return nil })
}

// An expiry chooses among the files of the runs.
type expiry func(names []string, now time.Time) (paths []string)

func (s Store) pruneIfDue(expiredRuns expiry) error {
	due, _ := load[time.Time](s.duePath(), maxFile)
	rest := time.Until(due)
	isResting := rest > 0 && rest <= longestRest
	if isResting || s.IsAnothers() {
		return nil
	}
	return s.prune(time.Now(), expiredRuns)
}

func (s Store) duePath() string { return s.beside("next-prune.json") }

func (s Store) prune(now time.Time, expiredRuns expiry) error {
	// A job is stored as a run before it stops being live, so in this order none is missed.
	records, err := list(s.liveDir())
	if err != nil {
		return err
	}
	live := idsOf(records)
	s.settleSome(live, now)
	names, err := list(s.Dir)
	if err != nil {
		return err
	}
	s.rest(len(names), now)
	beside, _ := list(s.beside(""))
	paths := slices.Concat(
		expiredRuns(names, now), s.expiredFiles(live, names, now),
		oldDrafts(s.Dir, names, now), oldDrafts(s.liveDir(), records, now), oldDrafts(s.beside(""), beside, now),
	)
	return s.tidy(paths...)
}

func (s Store) rest(runs int, now time.Time) {
	if runs > smallHistory {
		due := now.Add(min(time.Duration(runs)*restPerRun, longestRest))
		_ = save(s, s.duePath(), due, false)
	}
}

// settleSome draws at random, so that each lost job is found in time.
func (s Store) settleSome(ids []string, now time.Time) {
	s.unstored(nil)
	for _, i := range rand.Perm(len(ids))[:min(len(ids), maxChecked)] {
		_, err := s.fromRecord(ids[i])
		// A power cut may leave a record empty, which every command would warn of for good.
		if path := s.livePath(ids[i]); errors.Is(err, errDamaged) && isOlder(path, job.KeepTime, now) {
			_ = s.tidy(path)
		}
	}
}

// expiredRuns returns the files of the runs that may be forgotten. One whose log is still
// being written stays.
func (s Store) expiredRuns(names []string, now time.Time) (paths []string) {
	if len(names) <= job.KeepCount && !s.hasOldFeed(now) {
		return nil
	}
	marks, _ := list(s.shownDir())
	all, err := s.Load()
	if err != nil {
		return nil
	}
	known := make(map[string]bool, len(all.Jobs))
	for _, j := range all.Jobs {
		known[j.File] = true
	}
	// These are damaged, or are not the last word on their job.
	for _, name := range names {
		if !known[name] && strings.HasSuffix(name, suffix) && now.Sub(fileName(name).stored()) > job.KeepTime {
			paths = append(paths, filepath.Join(s.Dir, name))
		}
	}
	// A feed's record stands for each run that has no file, so it must go first.
	hasRecord := s.feedsWithRecords()
	for _, j := range all.Jobs.Expired(now) {
		feed := job.FeedOf(j.ID)
		switch {
		case j.Unfed && hasRecord[feed]:
			paths, hasRecord[feed] = append(paths, s.feedPath(feed)), false
		case j.File == "" || hasRecord[feed]:
		case !j.Detached:
			paths = append(paths, filepath.Join(s.Dir, j.File))
		case !s.logInUse(j.ID):
			paths = append(paths, s.submissionPath(j.ID), s.LogPath(j.ID), filepath.Join(s.Dir, j.File))
		}
	}
	return append(paths, s.idleMarks(marks, all.Jobs, now)...)
}

func oldDrafts(dir string, names []string, now time.Time) (paths []string) {
	for _, name := range names {
		if strings.HasSuffix(name, draftSuffix) && isScrap(filepath.Join(dir, name), now) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func isScrap(path string, now time.Time) bool { return isOlder(path, scrapAge, now) }

func isOlder(path string, age time.Duration, now time.Time) bool {
	info, err := os.Lstat(path)
	return err == nil && now.Sub(info.ModTime()) > age
}

// expiredFiles returns the specs that are too old, and the specs and logs whose runs are gone.
func (s Store) expiredFiles(live, runs []string, now time.Time) (paths []string) {
	submissions, _ := list(s.submissionDir())
	logs, _ := list(s.logDir())
	ofSweeps, _ := list(s.sweepDir())
	if len(submissions)+len(logs)+len(ofSweeps) == 0 {
		return nil
	}
	ended := make(map[string]time.Time, len(runs))
	for _, name := range runs {
		if id, at := fileName(name).id(), fileName(name).stored(); at.After(ended[id]) {
			ended[id] = at
		}
	}
	for _, id := range live {
		ended[id] = now
	}
	s.dateFeeds(ended, ofSweeps, now)
	paths = s.expiredSweepFiles(ended, ofSweeps, now)

	for _, name := range submissions {
		path := filepath.Join(s.submissionDir(), name)
		at, known := ended[strings.TrimSuffix(name, suffix)]
		tooOld := known && now.Sub(at) > KeepSubmissions
		orphaned := !known && isScrap(path, now)
		if tooOld || orphaned {
			paths = append(paths, path)
		}
	}
	for _, name := range logs {
		id, isLog := strings.CutSuffix(name, logSuffix)
		_, known := ended[id]
		if isLog && !known && isScrap(s.LogPath(id), now) && !s.logInUse(id) {
			paths = append(paths, s.LogPath(id))
		}
	}
	return paths
}
