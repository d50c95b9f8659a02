package history

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/sys/slowfs"
)

// scrapAge is how old a file that belongs to no job must be for its writer to be
// taken for dead.
const scrapAge = time.Hour

// maxChecked is how many live jobs a prune checks for being lost. Every launch prunes,
// and hundreds may be queued. Commands that list jobs check them all.
const maxChecked = 8

// Prune settles lost jobs, and removes what has had its time: the oldest runs with
// their logs, old invocations, and what crashed writers left.
func (s Store) Prune() error { return s.prune(time.Now()) }

func (s Store) prune(now time.Time) error {
	// A job is stored as a run before it stops being live, so in this order none is missed.
	records, err := list(s.liveDir())
	if err != nil {
		return err
	}
	live := idsOf(records)
	s.settleSome(live)
	names, err := list(s.Dir)
	if err != nil {
		return err
	}
	paths := slices.Concat(s.surplusRuns(names), oldDrafts(s.Dir, names, now), oldDrafts(s.liveDir(), records, now), s.expiredFiles(live, names, now))
	steps := make([]slowfs.Step, len(paths))
	for i, path := range paths {
		steps[i] = slowfs.Tidy(path)
	}
	return slowfs.Write(steps...)
}

// settleSome draws at random, so that each lost job is found in time.
func (s Store) settleSome(ids []string) {
	for _, i := range rand.Perm(len(ids))[:min(len(ids), maxChecked)] {
		_, _ = s.fromRecord(ids[i])
	}
}

// surplusRuns returns the files of the runs beyond MaxRuns. One whose log is still
// being written stays.
func (s Store) surplusRuns(names []string) (paths []string) {
	runs := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasSuffix(name, suffix) })
	if len(runs) <= MaxRuns {
		return nil
	}
	slices.Sort(runs)
	for _, name := range runs[:len(runs)-MaxRuns] {
		if _, id := parseName(name); !s.logInUse(id) {
			paths = append(paths, s.invocationPath(id), s.LogPath(id), filepath.Join(s.Dir, name))
		}
	}
	return paths
}

func oldDrafts(dir string, names []string, now time.Time) (paths []string) {
	for _, name := range names {
		if strings.HasSuffix(name, draftSuffix) && isScrap(filepath.Join(dir, name), now) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func isScrap(path string, now time.Time) bool {
	info, err := os.Lstat(path)
	return err == nil && now.Sub(info.ModTime()) > scrapAge
}

// expiredFiles returns the invocations that are too old, and the invocations and logs
// whose runs are gone. An earlier release removes runs, and knows of neither.
func (s Store) expiredFiles(live, runs []string, now time.Time) (paths []string) {
	invocations, _ := list(s.invocationDir())
	logs, _ := list(s.logDir())
	if len(invocations)+len(logs) == 0 {
		return nil
	}
	ended := map[string]time.Time{}
	for _, name := range runs {
		at, id := parseName(name)
		ended[id] = at
	}
	for _, id := range live {
		ended[id] = now
	}

	for _, name := range invocations {
		path := filepath.Join(s.invocationDir(), name)
		at, known := ended[strings.TrimSuffix(name, suffix)]
		tooOld := known && now.Sub(at) > KeepInvocations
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
