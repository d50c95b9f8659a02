package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/steer"
	"github.com/gpurun/gpurun/internal/sys/slowfs"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// An update changes jobs that are queued or running. Their own gpuruns judge the change and
// make it, and a feeder does so for the runs that it has yet to queue.
type update struct {
	Known
	change job.Change
	book   ledger.Ledger
	// entries are the caller's in the ledger, by ID.
	entries map[string]ledger.Entry
	// meant are the live jobs that the words mean, and feeders those that have runs among them to feed.
	meant   job.List
	feeders []string
}

// Update returns once a change holds for the jobs that some words mean. All are asked before
// any is changed, so a refusal changes nothing.
func Update(words []string, change job.Change, log *ui.Log) error {
	u := update{change: change, book: ledger.Ledger{Path: ledger.DefaultPath()}, entries: map[string]ledger.Entry{}}
	if err := u.check(words, log); err != nil {
		return report.Failure{Err: err, Hint: "nothing was changed", Status: report.OwnError}
	}
	answers, err := u.ask(false)
	if err != nil {
		return report.Failure{Err: err, Hint: "some jobs may have been changed; 'gpurun status' shows them", Status: report.OwnError}
	}
	u.store(answers)
	return u.say(answers)
}

func (u *update) check(words []string, log *ui.Log) error {
	state, err := u.book.Read()
	if err != nil {
		return err
	}
	if u.Known, err = Load(log); err != nil && !errors.Is(err, history.ErrOff) {
		log.Warn("history", err.Error())
	}
	finder := finderAmong(u.Jobs, state)
	u.log, u.Jobs = log, finder.known
	for _, e := range finder.own {
		u.entries[e.ID] = e
	}
	groups, err := u.choose(finder, words)
	if err != nil {
		return err
	}
	answers, err := u.ask(true)
	for _, group := range groups {
		if err == nil && u.change.NeedsWaiter() && len(changedAmong(group, answers, true)) == 0 {
			err = fmt.Errorf("%s has already started, so only its --time-limit can change", nameOf(group))
		}
	}
	return err
}

// choose returns the live jobs of each word.
func (u *update) choose(finder finder, words []string) (groups []job.List, _ error) {
	for _, word := range words {
		entries, unfed, err := finder.find(word)
		if err != nil {
			return nil, err
		}
		ids := idSet(slices.Concat(fromLedger(entries), unfed))
		group := u.Jobs.Where(func(j *job.Job) bool { return j.Live() && ids[j.ID] })
		groups, u.meant = append(groups, group), append(u.meant, group.Without(u.meant)...)
	}
	others := u.Jobs.Live().Without(u.meant)
	for _, runs := range bySweep(u.meant) {
		isSibling := func(j *job.Job) bool { return j.Sweep == runs[0].Sweep }
		isWholeSweep := runs[0].Sweep != "" && !slices.ContainsFunc(others, isSibling)
		if u.change.MaxRunning > 0 && !isWholeSweep {
			return nil, fmt.Errorf("--max-running is for a whole sweep, and job %s is none", runs[0].Title())
		}
	}
	for _, j := range u.meant {
		if feed := job.FeedOf(j.ID); j.Unfed && !slices.Contains(u.feeders, feed) {
			u.feeders = append(u.feeders, feed)
		}
	}
	return groups, nil
}

// singledOut returns the unfed runs of a feed that are meant, or nil if all are.
func (u *update) singledOut(feed string) []string {
	ofFeed := func(j *job.Job) bool { return job.FeedOf(j.ID) == feed }
	meant := u.meant.Unfed().Where(ofFeed)
	if len(meant) == len(u.Jobs.Live().Unfed().Where(ofFeed)) {
		return nil
	}
	return meant.IDs()
}

// ask returns the answers of the feeders and the jobs, by ID.
func (u *update) ask(onlyCheck bool) (map[string]steer.Answer, error) {
	call := steer.Call{Change: u.change, OnlyCheck: onlyCheck}
	answers := map[string]steer.Answer{}
	for _, feed := range u.feeders {
		forFeeder := call
		forFeeder.Only = u.singledOut(feed)
		answer, err := u.send(feed, forFeeder)
		if err != nil {
			return nil, fmt.Errorf("sweep %s: %w", feed, err)
		}
		answers[feed] = answer
	}
	jobs := u.meant.Where(func(j *job.Job) bool { return !isLeftToFeeder(j, answers) })
	// Else a later job would start in the place of one that has just been held. But runs
	// take their turns in the order of their release.
	mayHoldBack := u.change.Holds() || u.change.MaxRunning > 0
	if mayHoldBack && !u.change.Releases() {
		slices.Reverse(jobs)
	}
	for _, j := range jobs {
		answer, err := u.send(j.ID, call)
		if err != nil {
			return nil, fmt.Errorf("job %s: %w", j.Title(), err)
		}
		answers[j.ID] = answer
	}
	return answers, nil
}

func isLeftToFeeder(j *job.Job, answers map[string]steer.Answer) bool {
	feeder, asked := answers[job.FeedOf(j.ID)]
	return asked && j.Unfed && !feeder.Ended && !slices.Contains(feeder.Fed, j.ID)
}

func (u *update) send(id string, call steer.Call) (steer.Answer, error) {
	entry, listed := u.entries[id]
	if launcher, exists := entry.Launcher.Stat(); listed && entry.Local && exists && launcher.State == 'T' {
		return steer.Answer{}, errors.New("it is suspended; let it go on first")
	}
	answer, err := steer.Send(id, call)
	switch {
	case errors.Is(err, steer.ErrNobody) && u.isStillListed(id):
		return answer, fmt.Errorf("%w from here: it runs in another container, is of an earlier release, or another user has taken its socket", err)
	case errors.Is(err, steer.ErrNobody):
		return steer.Answer{Ended: true}, nil
	case answer.Refusal != "":
		return answer, errors.New(answer.Refusal)
	}
	return answer, err
}

func (u *update) isStillListed(id string) bool {
	if _, was := u.entries[id]; !was {
		return false
	}
	state, _ := u.book.Read()
	return slices.ContainsFunc(ledger.Own(state.Live()), func(e ledger.Entry) bool { return e.ID == id && !e.Orphaned })
}

// changedAmong returns the jobs that took the change, or only those of them that had not started.
func changedAmong(jobs job.List, answers map[string]steer.Answer, onlyWaiting bool) job.List {
	return jobs.Where(func(j *job.Job) bool {
		answer := answers[j.ID]
		tooLate := onlyWaiting && answer.Started
		return !answer.Ended && !tooLate
	})
}

// store lets a requeue go on with the new values. A sweep's runs are requeued from their feed.
func (u *update) store(answers map[string]steer.Answer) {
	hasOthers := feedSet(u.Jobs.Live().Without(u.meant))
	changes := map[string]job.Change{}
	for _, j := range changedAmong(u.meant, answers, u.change.TimeLimit == nil) {
		feed := job.FeedOf(j.ID)
		answer, asked := answers[j.ID]
		switch {
		case feed == "" && j.Detached:
			changes[j.ID] = answer.Change
		case feed == "" || hasOthers[feed]:
		case !asked:
			changes[feed] = answers[feed].Change
		case !answer.Started || changes[feed].TimeLimit == nil:
			changes[feed] = answer.Change
		}
	}
	err := slowfs.Do(context.Background(), loadPatience, func() (err error) {
		for _, id := range slices.Sorted(maps.Keys(changes)) {
			sub, readErr := u.Store.Submission(id, nil)
			if readErr != nil {
				return readErr
			}
			sub.Spec = changes[id].Apply(sub.Spec)
			err = errors.Join(err, u.Store.Save(sub))
		}
		return err
	})
	if err != nil {
		u.log.Warn("history", "the change holds, but a requeue will not have it: "+err.Error())
	}
}

func (u *update) say(answers map[string]steer.Answer) error {
	changed := changedAmong(u.meant, answers, u.change.NeedsWaiter() && u.change.TimeLimit == nil)
	if len(changed) == 0 {
		return fmt.Errorf("%s has ended, or started, before it could be changed", nameOf(u.meant))
	}
	line := "updated " + text.Count(len(changed), "job", "jobs") + ": " + u.change.String()
	if answer, asked := answers[changed[0].ID]; asked && len(changed) == 1 && u.change.Extends {
		line = "updated 1 job: " + answer.Change.String()
	}
	u.log.Info("update", line)
	if started := changed.Where(func(j *job.Job) bool { return answers[j.ID].OutOfTime }); len(started) > 0 {
		u.log.Warn("update", "the new limit is used up already, which ends "+text.List(started.IDs(), maxNamed))
	}
	return nil
}

// nameOf returns the subject of a sentence about all of some jobs.
func nameOf(jobs job.List) string {
	if len(jobs) == 1 {
		return "job " + jobs[0].Title()
	}
	return "each of " + text.List(jobs.IDs(), maxNamed)
}
