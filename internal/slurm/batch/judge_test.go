package batch

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/slurm/client"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func queued(id, slurmID string, after ...job.Dependency) history.Run {
	return history.Run{ID: id, Queued: &noon, Sweep: job.FeedOf(id), After: after, Slurm: &history.Slurm{ID: slurmID, Cluster: "here"}}
}

func ended(run history.Run, code int) history.Run {
	run.Ended, run.ExitCode = &noon, code
	return run
}

func newView(listing client.Listing, runs ...history.Run) view {
	v := view{runs: map[string]history.Run{}, listing: listing, now: noon, cluster: func() string { return "here" }, isWithdrawn: func(string) bool { return false }}
	for _, run := range runs {
		v.all, v.runs[run.ID] = append(v.all, run.Job()), run
	}
	return v
}

func verdicts(v view) string {
	ended, _ := v.judge()
	var words []string
	for _, run := range ended {
		words = append(words, fmt.Sprint(run.ID, " ", run.State(), " ", *run.EndedBy, " ", run.Status()))
	}
	return fmt.Sprint(words)
}

func listed(state client.State, comment string) client.Listing {
	return client.Listing{"7": {State: state, Reason: "Priority", Comment: comment}}
}

func TestOnlySlurmsWordEndsAJob(t *testing.T) {
	const lost = "[a failed lost 125]"
	elsewhere := func(name string) func(*view) { return func(v *view) { v.cluster = func() string { return name } } }
	for name, c := range map[string]struct {
		listing client.Listing
		change  func(*view)
		want    string
	}{
		"pending":                 {listed("PENDING", "gpurun:a"), nil, "[]"},
		"completing":              {listed("COMPLETING", "gpurun:a"), nil, "[]"},
		"in a new state":          {listed("DOZING", "gpurun:a"), nil, "[]"},
		"with another comment":    {listed("RUNNING", "mine"), nil, "[]"},
		"with the site's words":   {listed("RUNNING", "gpurun:a;billed"), nil, "[]"},
		"with a remark on gpurun": {listed("RUNNING", "gpurun: keep this"), nil, "[]"},
		"its ID was used again":   {listed("RUNNING", "gpurun:b"), nil, lost},
		"its node failed":         {listed("NODE_FAIL", "x gpurun:a"), nil, lost},
		"timed out":               {listed("TIMEOUT", "gpurun:a"), nil, "[a failed time-limit 124]"},
		"cancelled":               {listed("CANCELLED", "gpurun:a"), nil, "[a cancelled request 75]"},
		"forgotten":               {nil, nil, lost},
		"withdrawn and forgotten": {nil, func(v *view) { v.isWithdrawn = func(string) bool { return true } }, "[a cancelled request 75]"},
		"on another cluster":      {nil, elsewhere("there"), "[]"},
		"on an unknown cluster":   {listed("FAILED", ""), elsewhere(""), "[]"},
		"just completed":          {listed("COMPLETED", "gpurun:a"), nil, "[]"},
		"long completed": {listed("COMPLETED", "gpurun:a"), func(v *view) {
			v.last.Completed = map[string]time.Time{"a": noon.Add(-time.Minute)}
		}, lost},
		"ended since it was loaded": {nil, func(v *view) { v.runs["a"] = ended(v.runs["a"], 0) }, "[]"},
		"asked to end, and not requeued": {listed("PREEMPTED", "gpurun:a"), func(v *view) {
			run := v.runs["a"]
			run.Waited, run.EndedBy = new(1.0), new(report.Request)
			v.runs["a"] = run
		}, "[a failed request 75]"},
	} {
		v := newView(c.listing, queued("a", "7"))
		if c.change != nil {
			c.change(&v)
		}
		if got := verdicts(v); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestDroppedFollowersHaveFailedForTheirDependency(t *testing.T) {
	v := newView(nil, queued("a", "7"), queued("b", "8", job.Dependency{ID: "a"}), queued("c", "9", job.Dependency{ID: "b", AnyOutcome: true}))
	if got, want := verdicts(v), "[a failed lost 125 b failed dependency 75 c failed lost 125]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSlurmWaitsOnlyForLiveJobs(t *testing.T) {
	again := queued("bbbbbbbbr1", "9_0")
	again.Sweep, again.RequeueOf = "aaaaaaaa", "aaaaaaaar1"
	v := newView(nil, ended(queued("done", "5"), 0), queued("live", "6"), ended(queued("aaaaaaaar1", "7_0"), 1), queued("aaaaaaaar2", "7_1"), again,
		ended(queued("ccccccccr1", "8_0"), 0), queued("ccccccccr2", "8_1"), queued("ccccccccr3", "8_2"), history.Run{ID: "local", Queued: &noon})
	after := []job.Dependency{{ID: "done"}, {ID: "live", AnyOutcome: true}, {ID: "aaaaaaaa", Sweep: true}, {ID: "cccccccc", Sweep: true}, {ID: "ccccccccr3"}}
	got, err := dependencies(after, v.all, v.runs)
	if want := []string{"afterany:6", "afterok:7_1", "afterok:9", "afterok:8", "afterok:8_2"}; !slices.Equal(got, want) || err != nil || blocked(after, v.all) != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	if _, err := dependencies([]job.Dependency{{ID: "local"}}, v.all, v.runs); err == nil {
		t.Error("Slurm was to wait for a job that it does not have")
	}
	if blocked([]job.Dependency{{ID: "aaaaaaaar1"}}, v.all) == nil {
		t.Error("a failure blocks nothing")
	}
}

func TestCancelLeavesARunningJobItsGraceAndAStrangerAlone(t *testing.T) {
	running := queued("a", "7")
	running.Waited = new(1.0)
	v := newView(client.Listing{
		"7": {State: "RUNNING", Comment: "gpurun:a"}, "8": {State: "PENDING", Comment: "gpurun:b"}, "9": {State: "RUNNING", Comment: "another's"},
	}, running, queued("b", "8"), queued("c", "9"))
	if p := planCancel(v.all, v.runs, v.listing, false); fmt.Sprint(p.byGpurun, p.bySlurm) != "[7] [8]" || p.stranger == nil {
		t.Errorf("got %+v", p)
	}
	if got := planCancel(v.all, v.runs, v.listing, false).patience(errors.New("job 8 has just ended"), time.Hour); got != time.Hour {
		t.Errorf("after a refusal a running job has %v", got)
	}
	if p := planCancel(v.all, v.runs, v.listing, true); fmt.Sprint(p.ids) != "[b]" {
		t.Errorf("only queued: got %+v", p)
	}
}

func TestCancelQueuedSparesAJobThatHasJustStarted(t *testing.T) {
	pending := client.Listing{"7": {State: "PENDING", Comment: "gpurun:a"}, "8": {State: "PENDING", Comment: "gpurun:b"}}
	v := newView(pending, queued("a", "7"), queued("b", "8"))
	onlyQueued, all := planCancel(v.all, v.runs, pending, true), planCancel(v.all, v.runs, pending, false)
	started := v.runs["a"]
	started.Waited = new(1.0)
	v.runs["a"], v.listing["7"] = started, client.Entry{State: "RUNNING", Comment: "gpurun:a"}
	spared := slices.Concat(onlyQueued.spare(v.runs, v.listing), all.spare(v.runs, v.listing))
	if got := fmt.Sprint(spared, onlyQueued.ids, onlyQueued.count.Queued); got != "[a] [b] 1" {
		t.Errorf("got %s", got)
	}
}
