package job

import "time"

const (
	// KeepCount is how many of the latest jobs stay in the history, whatever their age.
	KeepCount = 2000
	// KeepTime is how long one that is named, detached or failed stays, whatever the count.
	KeepTime = 30 * 24 * time.Hour
)

// Expired returns the jobs that the history may forget. Forgetting must not turn a
// name's failure into a success, nor bring back a job that has been replaced.
func (l List) Expired(now time.Time) List {
	ended := l.Where(func(j *Job) bool { return !j.Live() })
	tries := l.tries()
	expired := ended[:max(0, len(ended)-KeepCount)].Where(func(j *Job) bool {
		_, triedInVain := tries[j.work()]
		matters := j.Name != "" || j.Detached || triedInVain
		return !matters || now.Sub(j.Ended) > KeepTime
	})

	remaining := map[string]bool{}
	for _, j := range l.Without(expired) {
		remaining[j.Name] = j.Name != ""
	}
	failedNames := map[string]bool{}
	for _, j := range expired {
		if j.State != Succeeded && remaining[j.Name] {
			failedNames[j.Name] = true
		}
	}
	stillMeant := l.Where(func(j *Job) bool { return failedNames[j.Name] }).latestOfEachName()
	return expired.Without(stillMeant)
}
