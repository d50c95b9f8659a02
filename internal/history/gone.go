package history

import (
	"os"
	"strconv"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/sys/proc"
)

// Nothing says when a job's supervisors were killed, so a loss is dated by when it is noticed.
// It would then join a batch that begins days after it. So whoever finds it after a long silence
// leaves a mark among those of shown results, named gone-ID.TIME, which closes its batch.

const gonePrefix = "gone-"

// isSilent reports whether a job's record and default log are older than a batch stays open.
func (s Store) isSilent(id, record string) bool {
	now := time.Now()
	if !isOlder(record, job.UnseenFor, now) {
		return false
	}
	log, err := os.Lstat(s.LogPath(id))
	return err != nil || now.Sub(log.ModTime()) > job.UnseenFor
}

// wasKilled leaves out a loss that a reboot dates.
func (s Store) wasKilled(r liveRecord) bool {
	return r.Run.Live() && r.Scope.Boot == proc.Here().Boot && s.isLost(r)
}

// longGone returns the jobs and feeds that are lost and silent. Unlike settling them, that
// is quick enough for a launch.
func (s Store) longGone() (ids []string) {
	lookIn := func(dir string, pathOf func(id string) string) {
		names, _ := list(dir)
		for _, id := range idsOf(names) {
			if !s.isSilent(id, pathOf(id)) {
				continue
			}
			if r, err := load[liveRecord](pathOf(id), maxFile); err == nil && s.wasKilled(r) {
				ids = append(ids, id)
			}
		}
	}
	lookIn(s.liveDir(), s.livePath)
	lookIn(s.sweepDir(), s.feedPath)
	return ids
}

// markGone notes that some lost jobs were gone before a time.
func (s Store) markGone(ids []string, before time.Time) {
	if len(ids) == 0 {
		return
	}
	_, marked := s.marks()
	var names []string
	for _, id := range ids {
		if first := firstAfter(time.Time{}, marked[id]); first.IsZero() || first.After(before) {
			names = append(names, gonePrefix+id+"."+strconv.FormatInt(before.UnixMicro()-1, 10))
		}
	}
	_ = s.write(touch(s.shownDir(), names...)...) // or their batch stays open for longer
}
