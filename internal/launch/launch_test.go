package launch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
	"github.com/gpurun/gpurun/supervisor/process"
)

const (
	wholeLife = "keeper claim start verify release close"
	refused   = "keeper close"
)

var trainer = []supervisor.Process{{ID: process.ID{PID: 812}, Name: "python"}}

func request() Request {
	return Request{Job: report.Job{Submission: job.Submission{ID: "abc", Spec: job.Spec{
		Command: []string{"train"},
		GPUs:    job.GPUs{Count: 1, WaitTimeout: job.NoTimeout, Naming: "auto"},
		Terms:   job.Terms{Grace: time.Second, VerifyTimeout: time.Minute, WarmUp: DefaultWarmUp},
	}}}}
}

func exit(code int) syscall.WaitStatus { return syscall.WaitStatus(code << 8) }

// endsAs is a job that runs for a second.
func endsAs(r supervisor.Result) func(*world) supervisor.Result {
	return func(*world) supervisor.Result {
		time.Sleep(time.Second)
		return r
	}
}

// obeys is a job that dies of the first signal that reaches it.
func obeys(w *world) supervisor.Result {
	return supervisor.Result{Status: syscall.WaitStatus(<-w.told), Cause: supervisor.Terminated}
}

func verdict(o cleanup.Outcome) func(context.Context, cleanup.Check) cleanup.Verdict {
	return func(context.Context, cleanup.Check) cleanup.Verdict {
		return cleanup.Verdict{Outcome: o, Reasons: []string{"why"}}
	}
}

func fails(err error) func(context.Context, machine.Request) error {
	return func(context.Context, machine.Request) error { return err }
}

// signalledInTheQueue is a launch that gets a signal while it sleeps.
func signalledInTheQueue(w *world, s syscall.Signal) {
	w.reserve = func(ctx context.Context, r machine.Request) error {
		r.Notify(machine.Event{Kind: machine.Waiting, Place: 2})
		w.signals <- s
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestEachWayThatALaunchEnds(t *testing.T) {
	full := &placement.Refusal{Reason: "it is full"}
	for name, c := range map[string]struct {
		arrange func(*world, *Request)
		code    int
		endedBy report.EndedBy
		steps   string
		says    string
	}{
		"success": {
			func(w *world, _ *Request) { w.holds = 2 * text.GiB },
			0, report.Itself, wholeLife, `\Agpurun: using GPU 0 \(Card, 24 GiB free\)\ngpurun: exit 0 after 1s, peak 2 GiB, GPU 0 memory freed\n\z`},
		"failure": {
			func(w *world, _ *Request) { w.job = endsAs(supervisor.Result{Status: exit(3)}) },
			3, report.Itself, wholeLife, "exit 3 after"},
		"failure on a full card": {
			func(w *world, _ *Request) { w.job, w.holds = endsAs(supervisor.Result{Status: exit(1)}), 23*text.GiB },
			1, report.Itself, wholeLife, "only 1 GiB free on GPU 0: 23 GiB was its own"},
		"out of the host's memory": {
			func(w *world, _ *Request) { w.job, w.oomKills = endsAs(supervisor.Result{Status: 9}), 1 },
			137, report.Itself, wholeLife, "out-of-memory killer ended the job"},
		"time limit": {
			func(w *world, _ *Request) { w.job = endsAs(supervisor.Result{Cause: supervisor.TimedOut}) },
			124, report.TimeLimit, wholeLife, "exit 0 after"},
		"memory limit": {
			func(w *world, r *Request) { w.job, w.holds, r.MaxMemory.Bytes = obeys, 2*text.GiB, text.GiB },
			124, report.MaxMemory, wholeLife, "more than --max-memory 1 GiB"},
		"cancel": {
			func(w *world, _ *Request) {
				w.job = func(w *world) supervisor.Result { w.signals <- machine.CancelSignal; return obeys(w) }
			},
			143, report.Cancel, wholeLife, "killed by SIGTERM"},
		"third Ctrl-C after the top process succeeded": {
			func(w *world, _ *Request) {
				w.job = endsAs(supervisor.Result{Cause: supervisor.Killed, KilledHolders: trainer})
			},
			130, report.Keyboard, wholeLife, `memory freed\n\z`},
		"grace too short": {
			func(w *world, _ *Request) {
				w.job = endsAs(supervisor.Result{Status: 9, Cause: supervisor.Terminated, KilledHolders: trainer})
			},
			137, report.Request, wholeLife, `memory freed; python \(812\) had the GPU and needed SIGKILL.*--grace`},
		"work left in the background": {
			func(w *world, _ *Request) {
				w.job = endsAs(supervisor.Result{Leftovers: trainer, EndedHolders: trainer})
			},
			0, report.Itself, wholeLife, "add --wait-children"},
		"memory held": {
			func(w *world, _ *Request) { w.verify = verdict(cleanup.Held) },
			123, report.Itself, wholeLife, "memory still held: why"},
		"memory held by a job that failed": {
			func(w *world, _ *Request) {
				w.job, w.verify = endsAs(supervisor.Result{Status: exit(3), Survivors: trainer}), verdict(cleanup.Held)
			},
			3, report.Itself, "keeper claim start verify abandon close", "memory still held"},
		"memory unverified": {
			func(w *world, _ *Request) { w.verify = verdict(cleanup.Unverified) },
			0, report.Itself, wholeLife, "memory unverified: why"},
		"Ctrl-C while verifying": {
			func(w *world, _ *Request) {
				w.verify = func(ctx context.Context, _ cleanup.Check) cleanup.Verdict {
					time.Sleep(3 * time.Second)
					w.signals <- syscall.SIGINT
					<-ctx.Done()
					return cleanup.Verdict{Outcome: cleanup.Unverified}
				}
			},
			0, report.Itself, wholeLife, `Ctrl-C skips this\n.*unverified`},
		"status lost with the keeper": {
			func(w *world, _ *Request) {
				w.job = endsAs(supervisor.Result{Err: errors.New("it is unknown"), Cause: supervisor.Terminated, KeeperLost: true})
			},
			125, report.Request, wholeLife, `unknown status after 1s, GPU 0 memory freed\ngpurun: it is unknown`},
		"exec fails": {
			func(w *world, _ *Request) {
				w.job = endsAs(supervisor.Result{Err: &supervisor.ExecError{Name: "train", Err: syscall.ENOENT}})
			},
			127, "", "keeper claim start release close", "train: command not found"},
		"the keeper is gone before the start": {
			func(w *world, _ *Request) { w.startErr = errors.New("no keeper") },
			125, "", "keeper claim start release close", "no keeper"},
		"no room": {
			func(w *world, _ *Request) { w.reserve = fails(&machine.Refusal{Cause: full}) },
			75, "", refused, `it is full\ngpurun: hint: add --wait`},
		"the wait times out": {
			func(w *world, r *Request) {
				w.reserve, r.Wait, r.WaitTimeout = fails(&machine.Refusal{Cause: full, TimedOut: true}), true, time.Minute
			},
			75, "", refused, `gave up after waiting 1m: it is full\n\z`},
		"never room": {
			func(w *world, _ *Request) {
				w.reserve = fails(&machine.Refusal{Cause: &placement.Refusal{Reason: "too small", Never: true}})
			},
			125, "", refused, "too small"},
		"no driver": {
			func(w *world, _ *Request) { w.reserve = fails(&machine.Error{Reason: "none", NoDriver: true}) },
			125, "", refused, "--allow-cpu runs without"},
		"no driver, on the CPU": {
			func(w *world, r *Request) { w.reserve, r.AllowCPU = fails(&machine.Error{NoDriver: true}), true },
			0, report.Itself, "keeper start close", `without one\ngpurun: exit 0 after 1s\n\z`},
		"a broken driver, on the CPU": {
			func(w *world, r *Request) { w.reserve, r.AllowCPU = fails(&machine.Error{Reason: "broken"}), true },
			125, "", refused, "broken"},
		"cancelled in the queue": {
			func(w *world, _ *Request) { signalledInTheQueue(w, machine.CancelSignal) },
			75, "", refused, `#2 in line.*\ngpurun: cancelled`},
		"interrupted in the queue": {
			func(w *world, _ *Request) { signalledInTheQueue(w, syscall.SIGINT) },
			130, "", refused, "the job was not started"},
		"interrupted as the lease is granted": {
			func(w *world, _ *Request) {
				w.reserve = func(ctx context.Context, _ machine.Request) error {
					w.signals <- syscall.SIGTERM
					<-ctx.Done()
					return nil
				}
			},
			143, "", "keeper claim release close", "the job was not started"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, r := &world{job: endsAs(supervisor.Result{})}, request()
				c.arrange(w, &r)
				o := w.launch(r)

				var endedBy report.EndedBy
				if o.Run != nil {
					endedBy = o.Run.EndedBy
				}
				if code := report.Code(o.Status()); code != c.code || endedBy != c.endedBy {
					t.Errorf("status %d, ended by %q; want %d, %q", code, endedBy, c.code, c.endedBy)
				}
				if steps := strings.Join(w.steps, " "); steps != c.steps {
					t.Errorf("steps %q, want %q", steps, c.steps)
				}
				if !regexp.MustCompile(c.says).MatchString(w.lines.String()) {
					t.Errorf("want %q in:\n%s", c.says, w.lines.String())
				}
				if ends := slices.Index(w.events, notify.End); ends != len(w.events)-1 || ends < 0 {
					t.Errorf("notified of %v", w.events)
				}
				if started := strings.Contains(c.steps, "start"); started != (len(w.recorded) == 1) {
					t.Errorf("%d runs are in the history", len(w.recorded))
				}
			})
		})
	}
}

func TestWhatIsAskedOfTheMachine(t *testing.T) {
	type ask struct {
		need               int64
		reserve, exclusive bool
	}
	for name, c := range map[string]struct {
		gpus   job.GPUs
		lesson int64
		want   ask
	}{
		"no size":              {want: ask{text.GiB, false, false}},
		"no size, waiting":     {gpus: job.GPUs{Wait: true}, want: ask{text.GiB, false, true}},
		"zero, waiting":        {gpus: job.GPUs{Wait: true, Size: &placement.Size{}}},
		"a size":               {gpus: job.GPUs{Size: &placement.Size{Bytes: 5}}, want: ask{5, true, false}},
		"auto, the first time": {gpus: job.GPUs{LearnSize: true}, want: ask{text.GiB, false, true}},
		"auto":                 {gpus: job.GPUs{LearnSize: true, Wait: true}, lesson: 6 * text.GiB, want: ask{6 * text.GiB, true, false}},
		"auto, too large":      {gpus: job.GPUs{LearnSize: true}, lesson: 25 * text.GiB, want: ask{text.GiB, false, true}},
	} {
		w, r := &world{job: func(*world) supervisor.Result { return supervisor.Result{} }, lesson: history.Lesson{Need: c.lesson}}, request()
		r.GPUs, r.Count = c.gpus, 1
		w.launch(r)
		if got := (ask{w.request.Need.Bytes, w.request.Reserve, w.request.Exclusive}); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAnEarlierReportIsGoneWhileTheJobRuns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.json")
	if err := os.WriteFile(path, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	w, r := &world{}, request()
	w.job = func(*world) supervisor.Result {
		if _, err := os.Stat(path); err == nil {
			t.Error("the earlier report is still there")
		}
		return supervisor.Result{Status: exit(3)}
	}
	r.Report = path
	w.launch(r)
	if content, _ := os.ReadFile(path); !strings.Contains(string(content), `"exit_code": 3`) {
		t.Errorf("the report is %q", content)
	}
}
