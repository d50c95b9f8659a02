package history

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/gpurun/gpurun/internal/job"
)

// A sweep's largest peak is in the name of an empty file. So its runs learn from each
// other with no lock, and at a cost that does not grow with their number.

const peakSuffix = ".peak"

func (s Store) sweepPeak(sweep string) (most int64) {
	names, _ := list(s.sweepDir())
	for _, name := range names {
		if bytes, ofSweep := strings.CutPrefix(name, sweep+"."); ofSweep {
			peak, _ := strconv.ParseInt(strings.TrimSuffix(bytes, peakSuffix), 10, 51)
			most = max(most, peak)
		}
	}
	return most
}

// RaiseSweepPeak has a sweep's later runs reserve for this peak, if none was larger.
func (s Store) RaiseSweepPeak(sweep string, peak int64) {
	if peak > s.sweepPeak(sweep) {
		_ = s.write(touch(s.sweepDir(), fmt.Sprint(sweep, ".", peak, peakSuffix))...)
	}
}

// NewCommands returns a test for whether a job's command is in no run that is stored now. It
// spares each run of a sweep a look through the whole history.
func (s Store) NewCommands() func(job.Submission) bool {
	names, err := s.names(func(fileName) bool { return true })
	seen := map[string]bool{}
	for _, name := range names {
		seen[name.key().Command] = true
	}
	dir, _ := os.Getwd()
	return func(sub job.Submission) bool { return err == nil && !seen[commandKey(dir, sub)] }
}
