package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func minute(n int) time.Time { return time.Unix(1e9, 0).Add(time.Duration(n) * time.Minute) }

// story reads jobs such as "a train failed 0 5 shown=6 dir=2": the ID, name, state, and the
// minutes at which it was queued and ended. "-" is no name.
func story(lines ...string) (l List) {
	for _, line := range lines {
		j := &Job{Detached: true}
		var queued, ended, n int
		_, _ = fmt.Sscan(line, &j.ID, &j.Name, &j.State, &queued, &ended)
		j.Name, j.Queued = strings.Trim(j.Name, "-"), minute(queued)
		if !j.Live() {
			j.Ended = minute(ended)
		}
		for word := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(word, "=")
			_, _ = fmt.Sscan(value, &n)
			switch key {
			case "shown":
				j.Shown = minute(n)
			case "dir":
				j.Dir = uint64(n)
			case "command":
				j.Command = uint64(n)
			case "of":
				j.RequeueOf = value
			case "sweep":
				j.Sweep = value
			}
		}
		l = append(l, j)
	}
	return l
}

func ids(l List) string { return strings.Join(l.IDs(), "") }

func TestWhatWordsMean(t *testing.T) {
	// want has, for each of the name x, --all and --failed, the jobs meant/passed over.
	for about, c := range map[string]struct {
		jobs List
		want string
	}{
		"side by side":       {story("a x failed 0 5 shown=6", "b x succeeded 1 9"), "ab/ ab/ a/"},
		"failed unseen":      {story("a x failed 0 1", "b x succeeded 2 3"), "ab/ ab/ a/"},
		"seen too late":      {story("a x failed 0 1 shown=4", "b x succeeded 2 3"), "ab/ ab/ a/"},
		"corrected":          {story("a x failed 0 1 shown=2", "b x succeeded 3 4"), "b/a b/a /a"},
		"next day":           {story("a x failed 0 1", "b x succeeded 12 13"), "b/a b/a /a"},
		"cancelled":          {story("a x cancelled 0 1", "b x succeeded 2 3"), "b/ b/ /"},
		"another project":    {story("a x failed 0 1 shown=2", "b x succeeded 3 4 dir=2"), "b/a b/a a/"},
		"beside a long job":  {story("l y running 0", "a x failed 1 2 shown=3", "b x succeeded 4 5"), "b/a lb/a /a"},
		"requeued":           {story("a x failed 0 1 shown=3", "b x failed 0 2 shown=3", "c x succeeded 30 31 of=a"), "bc/ bc/ b/"},
		"requeued twice":     {story("a x failed 0 1", "b x failed 2 3 of=a", "c x succeeded 4 5 of=a"), "c/ c/ /"},
		"an old one again":   {story("a x failed 0 1", "b x succeeded 20 21", "c x failed 40 41 of=a"), "bc/ bc/ c/"},
		"its first is gone":  {story("b x failed 2 3 of=a", "c x succeeded 40 50 of=a"), "c/ c/ /"},
		"a slow sweep":       {story("a x failed 0 1 sweep=s", "b x succeeded 30 31 sweep=s"), "ab/ ab/ a/"},
		"no name, the same":  {story("a - failed 0 1 shown=2", "b - succeeded 3 4"), "/ b/a /a"},
		"no name, different": {story("a - failed 0 1 shown=2", "b - succeeded 3 4 command=2"), "/ b/a a/"},
	} {
		named, _ := c.jobs.Find("x")
		all, failures := c.jobs.All(Host{}), c.jobs.Failures(minute(-1))
		got := fmt.Sprintf("%s/%s %s/%s %s/%s", ids(named.Jobs), ids(named.PassedOver), ids(all.Jobs), ids(all.PassedOver), ids(failures.Jobs), ids(failures.Replaced))
		if got != c.want {
			t.Errorf("%s: %s, want %s", about, got, c.want)
		}
	}
}

func TestWhichKindOfWordWins(t *testing.T) {
	l := story("ab12 cd succeeded 0 1", "cd34 lr/1 succeeded 2 3", "ab56 lr-2 running 4", "ef78 ab12 failed 5 6 sweep=s9", "ef90 - failed 5 6 sweep=s9")
	for word, want := range map[string]string{
		"ab12": "ab12", "cd": "ab12", "cd3": "cd34", "ab": "ab56", "lr*": "cd34ab56", "s9": "ef78ef90", "*": "ab12cd34ab56ef78",
		"ef": "start of 2", "": "no job", "[": "no job",
	} {
		found, err := l.Find(word)
		if got := ids(found.Jobs); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: %s, %v", word, got, err)
		}
	}
}

func TestADependencyFollowsOnlyRequeues(t *testing.T) {
	l := story("p prep failed 0 1", "t train failed 0 1", "n prep succeeded 20 21", "q prep failed 30 31 of=p", "r prep failed 40 41 of=q")
	if got := fmt.Sprint(l.Successors()); got != "map[p:r q:r]" {
		t.Error(got)
	}
	if got := ids(l.InOrder(List{l[1], l[4]})); got != "rt" {
		t.Error(got)
	}
}

func TestWhichHostsAreOne(t *testing.T) {
	for other, same := range map[Host]bool{{"m", "LAB1.example.org"}: true, {"", "lab1"}: true, {"n", "lab1"}: false, {"m", "lab2"}: false} {
		if (Host{"m", "lab1"}).Is(other) != same {
			t.Errorf("%v: want %t", other, same)
		}
	}
}

func TestWhatIsForgotten(t *testing.T) {
	const month = 30 * 24 * 60
	l := story("a old failed 0 1", "b x failed 2 3", "c x succeeded 2 100", "d y succeeded 90 91", "e - failed 92 93 command=1", "f - succeeded 94 95 command=1", "g - succeeded 96 97")
	for i := range KeepCount {
		l = append(l, story(fmt.Sprint("n", i, " - succeeded 200 201"))...)
	}
	for _, j := range l {
		j.Detached = false
	}
	for now, want := range map[int]string{300: "g", month + 50: "ag", 2 * month: "abcdefg"} {
		if got := ids(l.Expired(minute(now))); got != want {
			t.Errorf("at %d: %s, want %s", now, got, want)
		}
	}
}

var states = []State{Held, Queued, Running, Succeeded, Failed, Cancelled}

func TestAnEndIsFinalAndSuccessTakesARun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state, ran := Queued, false
		for _, next := range rapid.SliceOf(rapid.SampledFrom(states)).Draw(t, "moves") {
			if !state.CanBecome(next) {
				continue
			}
			if !state.Live() || next == Succeeded && !ran {
				t.Fatalf("%s became %s", state, next)
			}
			state, ran = next, next == Running
		}
		if state.Live() && !state.CanBecome(Cancelled) {
			t.Fatalf("%s cannot be cancelled", state)
		}
	})
}

// drawHistory draws jobs as they could have come about.
func drawHistory(t *rapid.T) (l List) {
	now := 0
	for i := range rapid.IntRange(1, 12).Draw(t, "jobs") {
		now += rapid.IntRange(1, 15).Draw(t, "gap")
		j := &Job{
			ID: fmt.Sprint("j", i), Queued: minute(now), Detached: true, State: rapid.SampledFrom(states[2:]).Draw(t, "state"),
			Name: rapid.SampledFrom([]string{"x", "x", "y", ""}).Draw(t, "name"), Dir: rapid.Uint64Max(1).Draw(t, "dir"),
		}
		ended := l.Where(func(e *Job) bool { return !e.Live() && e.Ended.Before(j.Queued) })
		if len(ended) > 0 && rapid.IntRange(0, 3).Draw(t, "requeue") == 0 {
			first := rapid.SampledFrom(ended).Draw(t, "of")
			j.RequeueOf, j.Name, j.Dir = first.ID, first.Name, first.Dir
		}
		if !j.Live() {
			j.Ended = minute(now + rapid.IntRange(0, 20).Draw(t, "lasted")).Add(time.Second)
			if rapid.Bool().Draw(t, "shown") {
				j.Shown = j.Ended.Add(time.Duration(rapid.IntRange(0, 15).Draw(t, "delay")) * time.Minute)
			}
		}
		l = append(l, j)
	}
	return l
}

func TestNoFailureGoesUnmentioned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawHistory(t)
		named, _ := l.Find("x")
		all, failures := l.All(Host{}), l.Failures(minute(0))
		for _, j := range l.Current() {
			byName := j.Name != "x" || slices.Contains(named.Jobs, j) || j.Failed() && slices.Contains(named.PassedOver, j)
			byAll := slices.Contains(all.Jobs, j) || j.Failed() && slices.Contains(all.PassedOver, j)
			byFailed := slices.Contains(failures.Jobs, j) != slices.Contains(failures.Replaced, j)
			if (j.Live() || j.Failed()) && (!byName || !byAll) || byFailed != j.Failed() {
				t.Fatalf("%+v: %t %t %t", j, byName, byAll, byFailed)
			}
		}
	})
}

func TestJobsThatOverlapAreMeantTogether(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawHistory(t)
		meant := l.Latest()
		for _, later := range meant.Where(func(j *Job) bool { return j.RequeueOf == "" }) {
			for _, j := range l.Current() {
				if overlaps := j.Live() || j.Ended.After(later.Queued); overlaps && !slices.Contains(meant, j) {
					t.Fatalf("%s is meant, and not %s", later.ID, j.ID)
				}
			}
		}
	})
}

// Awaiting ends the live jobs and shows them all, and must not change the answer.
func TestAskingAgainMeansTheSameJobs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawHistory(t)
		before, _ := l.Find("*")
		beforeAll, standing := l.All(Host{}), l.latestRequeues()
		for i, j := range l {
			if j.Live() && standing[i] != j {
				t.Skip("it was requeued twice at once")
			}
			if j.Live() {
				j.State, j.Ended = Failed, minute(1000)
			}
			if j.Shown.IsZero() {
				j.Shown = minute(1001)
			}
		}
		after, _ := l.Find("*")
		if ids(before.Jobs) != ids(after.Jobs) || ids(beforeAll.Jobs) != ids(l.All(Host{}).Jobs) {
			t.Fatalf("%s became %s, or %s became %s", ids(before.Jobs), ids(after.Jobs), ids(beforeAll.Jobs), ids(l.All(Host{}).Jobs))
		}
	})
}

func TestRequeueingTheFailuresLeavesNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawHistory(t)
		for _, j := range l.Failures(minute(0)).Jobs {
			l = append(l, &Job{ID: j.ID + "'", RequeueOf: j.ID, Name: j.Name, Dir: j.Dir, State: Queued, Queued: minute(1000)})
		}
		if left := l.Failures(minute(0)).Jobs; len(left) > 0 {
			t.Fatal(ids(left))
		}
	})
}
