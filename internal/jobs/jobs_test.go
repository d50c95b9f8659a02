package jobs

import (
	"strings"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/report/history"
)

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// job is queued at some minute, and has ended a minute later unless its code is negative.
func job(id, name string, minute, code int) Job {
	queued := epoch.Add(time.Duration(minute) * time.Minute)
	j := Job{ID: id, Queued: &queued, ExitCode: max(0, code), Log: new("log"), Command: []string{"train"}}
	if name != "" {
		j.Name = &name
	}
	if code >= 0 {
		j.Ended = new(queued.Add(time.Minute))
	}
	return j
}

func with(j Job, change func(*Job)) Job {
	change(&j)
	return j
}

func idsOf(l List) string {
	var ids []string
	for _, j := range l {
		ids = append(ids, j.ID)
	}
	return strings.Join(ids, " ")
}

func TestWhatAWordMeans(t *testing.T) {
	const live = -1
	l := List{
		job("a1", "lr-1", 0, 1), job("a2", "lr-1", 2, 0), job("b1", "lr-2", 4, 0), job("b2", "lr-2", 6, live), job("b3", "lr-2", 8, live),
		job("c1", "a1", 10, 0), job("c2", "d", 12, 0), job("d1", "x/[y]", 14, 0), job("e1", "", 16, 0), job("e2", "", 18, live),
	}
	for word, want := range map[string]string{
		"a1":    "a1",    // an ID before a name
		"d":     "c2",    // a name before the start of an ID
		"lr-1":  "a2",    // the latest
		"lr-2":  "b2 b3", // the live ones
		"e":     "e2",    // the start of a live job's ID
		"lr-*":  "a2 b2 b3",
		"x/[y]": "d1",
		"x*":    "d1",
		"*":     "a2 b2 b3 c1 c2 d1",
		"a":     `"a" is the start of 2 jobs' IDs`,
		"z*":    `there is no job "z*"`,
		"[":     `there is no job "["`,
		"":      `there is no job ""`,
	} {
		found, _, err := l.Find(word)
		got := idsOf(found)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: %s, want %s", word, got, want)
		}
	}
}

func TestWhichJobsAreUnfinished(t *testing.T) {
	const day = 24 * 60
	l := List{
		job("old", "", -8*day, 1),
		job("failed", "f", 0, 1),
		with(job("cancelled", "", 0, 143), func(j *Job) { j.Cancelled = true }),
		with(job("foreground", "", 0, 1), func(j *Job) { j.Log = nil }),
		with(job("saved", "", 0, 0), func(j *Job) { j.EndedBy = new(history.EndedBy("request")) }),
		job("requeued", "", 0, 1),
		job("retyped", "r", 0, 1),
		job("sibling", "sweep", 0, 1),
		with(job("again", "", 5, 2), func(j *Job) { j.RequeueOf = "requeued" }),
		job("typed", "r", 5, -1),
		with(job("other", "sweep", 5, 0), func(j *Job) { j.Command = []string{"train", "2"} }),
	}
	if got, want := idsOf(l.Unfinished(epoch.Add(time.Hour))), "failed saved sibling again"; got != want {
		t.Errorf("%s, want %s", got, want)
	}
}

func TestARequeuedJobFollowsTheLatestRuns(t *testing.T) {
	last := with(job("last", "", 1, 75), func(j *Job) { j.After = []history.Dependency{{ID: "a"}, {ID: "b", ByName: true}} })
	l := List{
		job("a", "", 0, 1), job("b", "b", 0, 1), last,
		with(job("a2", "", 5, 1), func(j *Job) { j.RequeueOf = "a" }),
		with(job("b2", "b", 5, 0), func(j *Job) { j.Command = []string{"mended"} }),
	}
	chosen := l.InOrder(List{last, l[3]})
	if got := idsOf(chosen); got != "a2 last" {
		t.Errorf("requeued in the order %s", got)
	}
	after, err := l.Requeued(chosen[0], "a3", epoch.Add(time.Hour)).LatestAfter(last)
	if err != nil || after[0].ID != "a3" || after[1].ID != "b2" {
		t.Errorf("it follows %v, %v", after, err)
	}
	if _, err := l[2:].LatestAfter(last); err == nil {
		t.Error("a job that is no longer in the history was followed")
	}
}

func TestARequeuedJobDoesNotFollowItselfOrItsFollowers(t *testing.T) {
	following := func(j Job, id string) Job {
		j.After = []history.Dependency{{ID: id, ByName: true}}
		return j
	}
	l := List{job("a", "train", 0, 0), following(job("b", "train", 5, 1), "a"), following(job("c", "train", 5, 75), "b")}
	after, err := l.LatestAfter(l[1])
	if err != nil || after[0].ID != "a" {
		t.Errorf("it follows %v, %v", after, err)
	}
}
