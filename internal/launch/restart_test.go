package launch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/supervisor"
)

type behaviour = func(*world) supervisor.Result

func borrower() Request {
	r := request()
	r.Preemptible, r.Wait, r.Grace, r.GraceGiven = true, true, 10*time.Second, true
	return r
}

// inTurn is a job that does something else in each run.
func inTurn(runs ...behaviour) behaviour {
	return func(w *world) supervisor.Result {
		run := runs[0]
		runs = runs[1:]
		return run(w)
	}
}

// yields is a run that is asked to after a while, and ends a second later.
func yields(after time.Duration, result supervisor.Result, meanwhile ...func(*world)) behaviour {
	return func(w *world) supervisor.Result {
		time.Sleep(after)
		w.yield <- machine.Job{ID: "other"}
		<-w.told
		for _, happen := range meanwhile {
			happen(w)
		}
		time.Sleep(time.Second)
		return result
	}
}

var saved = supervisor.Result{Cause: supervisor.Terminated}

func hears(s syscall.Signal) func(*world) {
	return func(w *world) { w.command.Notify(supervisor.Event{Kind: supervisor.Signalled, Signal: s}) }
}

func TestABorrowersRunsAreOneJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Setenv(restartsVariable, "7")
		w := &world{job: inTurn(
			yields(9*time.Second, supervisor.Result{Status: exit(1), Cause: supervisor.Terminated}),
			yields(19*time.Second, saved),
			endsAs(supervisor.Result{Status: exit(3)}),
		)}
		w.reserve = func(ctx context.Context, r machine.Request) error {
			if r.Restarts > 0 && !r.Deadline.IsZero() {
				t.Error("a restart may time out in the queue")
			}
			if r.Ready != nil {
				return r.Ready(ctx)
			}
			return nil
		}
		r := borrower()
		r.TimeLimit, r.WaitTimeout = time.Minute, time.Second
		outcome := w.launch(r)

		const run = "keeper claim start verify requeue close "
		entry := w.recorded[0]
		counts := slices.DeleteFunc(w.command.Env, func(e string) bool { return !strings.HasPrefix(e, restartsVariable) })
		for _, c := range []struct{ what, got, want string }{
			{"steps", strings.Join(w.steps, " "), run + run + wholeLife},
			{"events", fmt.Sprint(w.events), "[start yield start yield start end]"},
			{"status", fmt.Sprint(report.Code(outcome.Status())), "3"},
			{"the last run's terms", fmt.Sprint(counts, w.command.TimeLimit), "[GPURUN_JOB_RESTARTS=2] 30s"},
			{"the last request", fmt.Sprintf("%s %d %s", w.request.ID, w.request.Restarts, w.request.Borrowed), "abc 2 30s"},
			{"history", fmt.Sprint(len(w.recorded), entry.Restarts, *entry.Seconds, entry.Borrowed, *entry.Waited), "1 2 31 31 5"},
			{"its start", fmt.Sprint(time.Since(entry.Started)), "36s"},
		} {
			if c.got != c.want {
				t.Errorf("%s: got %s, want %s", c.what, c.got, c.want)
			}
		}
	})
}

func TestWhichEndingsOfABorrowerAreFinal(t *testing.T) {
	cancel := func(w *world) { w.signals <- machine.CancelSignal }
	after := func(s syscall.Signal, pause time.Duration) behaviour {
		return func(w *world) supervisor.Result {
			hears(s)(w)
			return yields(pause, saved)(w)
		}
	}
	for name, c := range map[string]struct {
		first       behaviour
		limit       time.Duration
		whileVerify syscall.Signal
		want        string // runs, status and cause
	}{
		"a yield":                  {first: yields(0, saved), want: "2 9 itself"},
		"killed at the yield":      {first: yields(0, supervisor.Result{Status: 9, Cause: supervisor.Terminated}), want: "2 9 itself"},
		"done just before":         {first: yields(0, supervisor.Result{Cause: supervisor.Finished}), want: "1 0 itself"},
		"cancel during it":         {first: yields(0, saved, cancel), want: "1 0 request"},
		"Ctrl-C during it":         {first: yields(0, saved, hears(syscall.SIGINT)), want: "1 0 request"},
		"Ctrl-C just before":       {first: after(syscall.SIGINT, time.Second), want: "1 0 request"},
		"Ctrl-C, long outlived":    {first: after(syscall.SIGINT, time.Hour), want: "2 9 itself"},
		"SIGTERM before":           {first: after(syscall.SIGTERM, time.Hour), want: "1 0 request"},
		"the limit before":         {first: yields(0, supervisor.Result{Cause: supervisor.TimedOut}), want: "1 124 time-limit"},
		"the limit during it":      {first: yields(time.Second, saved), limit: 1500 * time.Millisecond, want: "1 124 time-limit"},
		"cancel while it verifies": {first: yields(0, saved), whileVerify: machine.CancelSignal, want: "1 75 request"},
		"Ctrl-C while it verifies": {first: yields(0, saved), whileVerify: syscall.SIGINT, want: "1 130 request"},
		"a survivor":               {first: yields(0, supervisor.Result{Cause: supervisor.Terminated, Survivors: trainer}), want: "1 75 yield"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &world{job: inTurn(c.first, endsAs(supervisor.Result{Status: exit(9)}))}
				w.verify = func(context.Context, cleanup.Check) cleanup.Verdict {
					if c.whileVerify != 0 {
						w.signals <- c.whileVerify
						synctest.Wait()
					}
					return cleanup.Verdict{Outcome: cleanup.Freed}
				}
				r := borrower()
				r.TimeLimit = c.limit
				outcome := w.launch(r)
				runs := strings.Count(strings.Join(w.steps, " "), "start")
				if got := fmt.Sprintf("%d %d %s", runs, report.Code(outcome.Status()), *w.recorded[0].EndedBy); got != c.want {
					t.Errorf("got %s, want %s\n%s", got, c.want, &w.lines)
				}
			})
		})
	}
}

func TestTheHouseRuleOnlyShortensTheGrace(t *testing.T) {
	for rule, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			w := &world{job: inTurn(yields(0, saved), endsAs(supervisor.Result{}))}
			w.limits.YieldGrace = machine.Limit{Value: rule, Rule: "the rule"}
			w.launch(borrower())
			if named := strings.Contains(w.lines.String(), "the rule"); w.grace != want || named != (rule == want) {
				t.Errorf("a rule of %s gives %s:\n%s", rule, w.grace, &w.lines)
			}
		})
	}
}

func TestWithNoGraceGivenAYieldHasTheWholeHouseRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{job: inTurn(yields(0, saved), endsAs(supervisor.Result{}))}
		w.limits.YieldGrace = machine.Limit{Value: time.Hour}
		r := borrower()
		r.GraceGiven = false
		w.launch(r)
		if w.grace != time.Hour {
			t.Errorf("it has %s", w.grace)
		}
	})
}
