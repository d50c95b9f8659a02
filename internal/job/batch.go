package job

import (
	"slices"
	"time"
)

// UnseenFor is how long a result that its user has not seen keeps a batch open. A loop
// may well queue its next job after the first has failed.
const UnseenFor = 10 * time.Minute

var never = time.Unix(1<<40, 0)

// openUntil is the time before which a new job joins this one's batch.
func (j *Job) openUntil() time.Time {
	gone := j.gone()
	switch {
	case j.Live():
		return never
	case j.State == Cancelled:
		return gone
	case j.Shown.IsZero() || j.Shown.Sub(gone) > UnseenFor:
		return gone.Add(UnseenFor)
	case j.Shown.Before(gone): // by another host's clock
		return gone
	}
	return j.Shown
}

// gone is when the job had ended at the latest. It may take the next job of its name to
// notice a loss, and that one is a second try.
func (j *Job) gone() time.Time { return j.Ended.Add(-j.Unnoticed) }

// IsNews reports whether seeing the job's result at some time would close its batch.
func (j *Job) IsNews(at time.Time) bool {
	return !j.Live() && j.Shown.IsZero() && at.Before(j.openUntil())
}

// origins returns, for each job, the index of the first of those that it continues, or
// else its own.
func (l List) origins() []int {
	const unseen = -1
	first := map[string]int{}
	for _, j := range l {
		if j.RequeueOf != "" {
			first[j.RequeueOf] = unseen
		}
	}
	origins := make([]int, len(l))
	for i, j := range l {
		origins[i] = i
		if j.RequeueOf != "" {
			if first[j.RequeueOf] == unseen {
				first[j.RequeueOf] = i
			}
			origins[i] = first[j.RequeueOf]
		}
		if _, continued := first[j.ID]; continued {
			first[j.ID] = origins[i]
		}
	}
	return origins
}

// latestRequeues returns, for each job, the last that has taken its place, or else itself.
func (l List) latestRequeues() List {
	origins := l.origins()
	last := make(List, len(l))
	for i, origin := range origins {
		last[origin] = l[i]
	}
	for i, origin := range origins {
		last[i] = last[origin]
	}
	return last
}

// Current leaves out the ended jobs whose place a requeue has taken.
func (l List) Current() (current List) {
	for i, latest := range l.latestRequeues() {
		if l[i].Live() || l[i] == latest {
			current = append(current, l[i])
		}
	}
	return current
}

// batches numbers the jobs that were submitted together, from 0. A job joins the latest
// batch while that is open. A requeue joins that of the job that it continues, and the
// runs of a sweep are never apart.
func (l List) batches() []int {
	batches := make([]int, len(l))
	ofSweep := map[string]int{}
	latest, openUntil := -1, time.Time{}
	for i, origin := range l.origins() {
		j := l[i]
		siblings, hasSiblings := ofSweep[j.Sweep]
		switch {
		case origin != i:
			batches[i] = batches[origin]
		case hasSiblings:
			batches[i] = siblings
		case j.Queued.Before(openUntil):
			batches[i] = latest
		default:
			latest++
			batches[i] = latest
		}
		if j.Sweep != "" {
			ofSweep[j.Sweep] = batches[i]
		}
		if until := j.openUntil(); batches[i] == latest && until.After(openUntil) {
			openUntil = until
		}
	}
	return batches
}

// BatchBegan returns when the first job of j's batch was queued. j must be in the list.
func (l List) BatchBegan(j *Job) time.Time {
	batches := l.batches()
	return l[slices.Index(batches, batches[slices.Index(l, j)])].Queued
}

// Latest returns the latest batch, and the requeues from earlier ones that had not ended
// when it began: a job that counts while it is live must count once it has failed.
func (l List) Latest() List {
	if len(l) == 0 {
		return nil
	}
	batches := l.batches()
	latest := slices.Max(batches)
	began := l[slices.Index(batches, latest)].Queued
	requeues := l.latestRequeues()
	var meant List
	for i, j := range l {
		recent := batches[i] == latest || j.gone().After(began)
		isLatestTry := recent && requeues[i] == j
		if j.Live() || isLatestTry {
			meant = append(meant, j)
		}
	}
	return meant
}

// A work is what a job is another try at: its name, or else its command, in its directory.
type work struct {
	name         string
	command, dir uint64
}

func (j *Job) work() work {
	if j.Name != "" {
		return work{name: j.Name, dir: j.Dir}
	}
	return work{command: j.Command, dir: j.Dir}
}

// tries returns all the jobs of each work at which some job did not succeed.
func (l List) tries() map[work]List {
	tries := map[work]List{}
	for _, j := range l {
		if j.State == Failed || j.State == Cancelled {
			tries[j.work()] = nil
		}
	}
	for _, j := range l {
		if earlier, wanted := tries[j.work()]; wanted {
			tries[j.work()] = append(earlier, j)
		}
	}
	return tries
}

// replaced returns the jobs that did not succeed, and whose work a later batch has
// taken up.
func (l List) replaced() (replaced List) {
	for _, tries := range l.tries() {
		replaced = append(replaced, tries.Current().Without(tries.Latest())...)
	}
	return replaced.Where(func(j *Job) bool { return j.State != Succeeded })
}
