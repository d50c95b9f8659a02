package jobs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
)

func TestTheLastLinesAreFoundFromTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lines []string
		for _, length := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 7, block - 2, block - 1, block, 2 * block}), 0, 6).Draw(t, "lengths") {
			lines = append(lines, strings.Repeat("x", length)+"\n")
		}
		if rapid.Bool().Draw(t, "unfinished") {
			lines = append(lines, "50%")
		}
		log, n := strings.Join(lines, ""), rapid.IntRange(0, 8).Draw(t, "n")
		start, err := startOfLast(n, strings.NewReader(log), int64(len(log)))
		if want := strings.Join(lines[max(0, len(lines)-n):], ""); err != nil || log[start:] != want {
			t.Fatalf("got %d bytes and %v, want %d", len(log[start:]), err, len(want))
		}
	})
}

func TestALogsLastLineIsTheJobsOwn(t *testing.T) {
	for log, want := range map[string]string{
		"gpurun: using GPU 0\nloss 1\ngpurun: note: idle\n":                    "loss 1",
		"gpurun: using GPU 0\n 1%\r 2%gpurun: note: idle\n":                    "2%",
		"of an earlier job\ngpurun: using GPU 0\n":                             "",
		`{"level":"info","loss":1}` + "\n" + `{"level":"warn","event":"idle"}`: `{"level":"info","loss":1}`,
		"earlier\n" + `{"level":"info","event":"start"}` + "\n":                "",
	} {
		if got := lastOwnLine(log); got != want {
			t.Errorf("%q gives %q, want %q", log, got, want)
		}
	}
}

func TestARunThatNeverStartedSaysWhy(t *testing.T) {
	const reason = "gave up after waiting 1h"
	run := report.Outcome{Err: report.Failure{Err: errors.New(reason), Status: report.NoRoom}}.Entry()
	if r := (row{Run: &run}); r.why() != "not-started" || r.lastWords() != reason {
		t.Errorf("got %q and %q", r.why(), r.lastWords())
	}
}

func TestTimeLeft(t *testing.T) {
	now := time.Now()
	running := func(minutes time.Duration) history.Run {
		return history.Run{Queued: new(now.Add(-minutes * time.Minute)), Waited: new(0.0)}
	}
	tookTen := history.Run{Seconds: new(600.0)}
	for _, c := range []struct {
		sample []history.Run
		queued int
		want   time.Duration
	}{
		{[]history.Run{running(1)}, 5, 0},
		{[]history.Run{tookTen}, 5, 0},
		{[]history.Run{tookTen, running(1), running(8)}, 0, 9 * time.Minute},
		{[]history.Run{tookTen, running(1), running(8)}, 1, 12 * time.Minute},
		{[]history.Run{tookTen, running(1), running(8)}, 4, 29 * time.Minute},
		{[]history.Run{tookTen, running(30)}, 0, 0},
	} {
		if got := timeLeft(c.sample, c.queued, now); got != c.want {
			t.Errorf("%d runs with %d queued: got %s, want %s", len(c.sample), c.queued, got, c.want)
		}
	}
}

func TestTheBarFillsItsRoomAndHidesNoFailure(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := sweepProgress{count: map[job.State]int{job.Queued: 1}, total: 1}
		for _, state := range []job.State{job.Succeeded, job.Failed, job.Cancelled, job.Running, job.Held} {
			p.count[state] = rapid.SampledFrom([]int{0, 1, 10, 10_000}).Draw(t, string(state))
			p.total += p.count[state]
		}
		var bar string
		width := rapid.IntRange(8, 30).Draw(t, "width")
		for _, span := range p.bar(width) {
			bar += span.Text
		}
		if len(bar) != width || strings.Contains(bar, "x") != (p.count[job.Failed] > 0) || strings.Contains(bar, "#") && p.count[job.Succeeded] == 0 {
			t.Fatalf("%v is drawn as %s", p.count, bar)
		}
	})
}

func TestRecentJobsKeepASweepWhole(t *testing.T) {
	now := time.Now()
	var all job.List
	add := func(id, sweep string, state job.State, hoursAgo int) {
		j := &job.Job{ID: id, Sweep: sweep, State: state, Queued: now.Add(-time.Duration(hoursAgo) * time.Hour)}
		if !j.Live() {
			j.Ended = j.Queued.Add(time.Minute)
		}
		all = append(all, j)
	}
	add("old", "", job.Failed, 1000)
	want := []string{"run1", "run2"}
	add("run1", "s", job.Succeeded, 900)
	add("run2", "s", job.Succeeded, 10)
	for i := range 25 {
		add(fmt.Sprint("job", i), "", job.Succeeded, 90-i)
		if i >= 6 {
			want = append(want, fmt.Sprint("job", i))
		}
	}
	add("live", "", job.Queued, 0)
	all.Sort()
	if got := recent(all, now).IDs(); !slices.Equal(got, append(want, "live")) {
		t.Errorf("got %v", got)
	}
}
