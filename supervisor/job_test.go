package supervisor_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/supervisor"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func script(text string) supervisor.Command {
	return supervisor.Command{Path: "/bin/sh", Args: []string{"sh", "-c", text}, Env: os.Environ(), Grace: time.Minute}
}

func newJob(t *testing.T) *supervisor.Job {
	t.Helper()
	// Under -race the keeper would outlast Close.
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	job, err := supervisor.New()
	must(t, err)
	t.Cleanup(job.Close)
	return job
}

func run(t *testing.T, c supervisor.Command) supervisor.Result {
	t.Helper()
	job := newJob(t)
	defer job.Close()
	must(t, job.Start(c))
	return job.Wait()
}

// startAndAwaitLine returns once the job has printed a line.
func startAndAwaitLine(ctx context.Context, t *testing.T, c supervisor.Command) *supervisor.Job {
	t.Helper()
	output, input, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { output.Close() })
	job := newJob(t)
	c.Stdout = input
	must(t, job.StartContext(ctx, c))
	must(t, input.Close())
	_, err = bufio.NewReader(output).ReadString('\n')
	must(t, err)
	return job
}

func TestDirectoryAndStreams(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/job", []byte("#!/bin/sh\ncat; cat here >&2; exec >&- 2>&-; exec sleep 60"), 0o755))
	must(t, os.WriteFile(dir+"/here", []byte("text "), 0o644))
	stdin, err := os.Open(dir + "/here")
	must(t, err)
	defer stdin.Close()
	output, input, err := os.Pipe()
	must(t, err)
	defer output.Close()

	job := newJob(t)
	must(t, job.Start(supervisor.Command{Path: "./job", Args: []string{"job"}, Env: os.Environ(), Dir: dir, Stdin: stdin, Stdout: input, Stderr: input}))
	must(t, input.Close())
	// The end of file shows that no helper holds the pipe.
	must(t, output.SetReadDeadline(time.Now().Add(30*time.Second)))
	got, err := io.ReadAll(output)
	job.Terminate()
	job.Wait()
	if string(got) != "text text " || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAMissingDirectoryIsNotBlamedOnTheProgram(t *testing.T) {
	c := script(":")
	c.Dir = t.TempDir() + "/missing"
	err := newJob(t).Start(c)
	if failed, ok := errors.AsType[*fs.PathError](err); !ok || failed.Path != c.Dir {
		t.Errorf("got %v", err)
	}
}

func TestAContextEndsTheJob(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	job := startAndAwaitLine(ctx, t, script("echo; exec sleep 60"))
	cancel()
	if r := job.Wait(); r.Cause != supervisor.Terminated || r.Status.Signal() != syscall.SIGTERM {
		t.Errorf("got %+v", r)
	}
	if err := newJob(t).StartContext(ctx, script(":")); !errors.Is(err, context.Canceled) {
		t.Errorf("starting after the end: %v", err)
	}
}

func TestAShorterGraceNamesTheHolderThatItKills(t *testing.T) {
	c := script("trap '' TERM; exec 3>card; echo; exec sleep 60")
	c.Dir = t.TempDir()
	c.Device = filepath.Base(c.Dir) + "/card"
	var deadlines []time.Time
	c.Notify = func(e supervisor.Event) {
		if e.Kind == supervisor.Ending {
			deadlines = append(deadlines, e.Deadline)
		}
	}
	job := startAndAwaitLine(t.Context(), t, c)
	job.Terminate()
	job.TerminateWithin(100 * time.Millisecond)
	r := job.Wait()
	if r.Status.Signal() != syscall.SIGKILL || len(r.KilledHolders) != 1 || r.KilledHolders[0].ID.PID != job.PID() {
		t.Errorf("got %+v", r)
	}
	if len(deadlines) != 1 || time.Until(deadlines[0]) <= 0 {
		t.Errorf("told of the deadlines %v, want only the first", deadlines)
	}
}

func TestNamesNeedNotBeUTF8(t *testing.T) {
	const daemon = `(printf '%s' "$1" >/proc/self/comm; exec 3>"$2"; : >"up$2"; read -r _ <"$3") & until [ -e "up$2" ]; do sleep 0.01; done`
	c := script("start() { " + daemon + "; }; mkfifo never; start 'kept\xff' file never; start 'énded\xfe' card never")
	c.Dir, c.Grace, c.Keep = t.TempDir(), 2*time.Second, []string{"kept\xff"}
	c.Device = filepath.Base(c.Dir) + "/card"
	var announced []string
	c.Notify = func(e supervisor.Event) { announced = append(announced, e.Names...) }
	r := run(t, c)
	for _, kept := range r.Kept {
		must(t, kept.ID.Signal(syscall.SIGKILL))
		_, _ = syscall.Wait4(kept.ID.PID, nil, 0, nil)
	}
	var names []string
	for _, p := range slices.Concat(r.Kept, r.Leftovers, r.EndedHolders) {
		names = append(names, p.Name)
	}
	want := []string{"kept\xff", "énded\xfe", "énded\xfe", "énded\xfe"}
	if names = append(names, announced...); !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

func TestASecondCloseClosesNothing(t *testing.T) {
	job := newJob(t)
	job.Close()
	var files []*os.File
	for range 16 {
		f, err := os.Open(os.DevNull)
		must(t, err)
		defer f.Close()
		files = append(files, f)
	}
	job.Close()
	for _, f := range files {
		_, err := f.Stat()
		must(t, err)
	}
}

func TestJobsInTurnLeaveTheProcessAsItWas(t *testing.T) {
	run(t, script(":")) // the first opens the signal pipe, for good
	state := func() [3]uint64 {
		files, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		children := slices.Collect(proc.OwnChildren())
		return [3]uint64{uint64(len(files)), uint64(len(children)), uint64(proc.ReadSignals(os.Getpid()).Caught)}
	}
	before := state()
	for range 3 {
		c := script("sleep 60 & exit 3")
		c.Grace = 0
		if r := run(t, c); r.Status.ExitStatus() != 3 || len(r.Leftovers) != 1 {
			t.Fatalf("got %+v", r)
		}
	}
	if after := state(); after != before {
		t.Errorf("descriptors, children and handlers: %v, then %v", before, after)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	first, second := newJob(t), newJob(t)
	if first.Wait().Err == nil {
		t.Error("Wait before Start succeeded")
	}
	must(t, first.Start(script(":")))
	if first.Start(script(":")) == nil || second.Start(script(":")) == nil {
		t.Error("a second job started beside the first")
	}
	must(t, first.Wait().Err)
}

// The runtime needs its own signals while the job has all others.
func TestAFaultStillPanicsDuringAJob(t *testing.T) {
	job := startAndAwaitLine(t.Context(), t, script("echo; exec sleep 60"))
	func() {
		defer func() {
			if recover() == nil {
				t.Error("no panic")
			}
		}()
		var nowhere *int
		*nowhere = 1
	}()
	job.Terminate()
	if r := job.Wait(); r.Status.Signal() != syscall.SIGTERM {
		t.Errorf("got %+v", r)
	}
}

// Package variables are set after the imported packages have started.
var childrenAtStart = slices.Collect(proc.OwnChildren())

func TestImportingStartsNoProcess(t *testing.T) {
	if len(childrenAtStart) > 0 {
		t.Errorf("children at the start: %v", childrenAtStart)
	}
}

func TestASignalIsToldEvenIfTheJobIsEndingAlready(t *testing.T) {
	c := script("trap '' TERM; echo; exec sleep 60")
	var job *supervisor.Job
	var told []syscall.Signal
	c.Notify = func(e supervisor.Event) {
		switch e.Kind {
		case supervisor.Ending:
			_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
		case supervisor.Signalled:
			told = append(told, e.Signal)
			job.TerminateWithin(0)
		}
	}
	c.Grace = 20 * time.Second
	job = startAndAwaitLine(t.Context(), t, c)
	job.Terminate()
	job.Wait()
	if !slices.Equal(told, []syscall.Signal{syscall.SIGTERM}) {
		t.Errorf("told of %v", told)
	}
}

func TestAJobThatHadFinishedDoesNotCountAsTerminated(t *testing.T) {
	c := script("echo; read -r _; exit 3")
	input, typing, err := os.Pipe()
	must(t, err)
	defer input.Close()
	c.Stdin = input
	job := startAndAwaitLine(t.Context(), t, c)
	top := job.Processes()[0]

	// The keeper is to find the exit and the order together. Wait continues it.
	must(t, job.Keeper().Signal(syscall.SIGSTOP))
	await(t, func() bool { keeper, _ := job.Keeper().Stat(); return keeper.Stopped() })
	must(t, typing.Close())
	await(t, func() bool { return !top.Alive() })
	job.Terminate()
	if r := job.Wait(); r.Cause != supervisor.Finished || r.Status.ExitStatus() != 3 {
		t.Errorf("got %+v", r)
	}
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain")
		}
	}
}

func TestSignalReachesTheTopProcess(t *testing.T) {
	job := startAndAwaitLine(t.Context(), t, script("echo; exec sleep 60"))
	job.Signal(syscall.SIGUSR1)
	if r := job.Wait(); r.Status.Signal() != syscall.SIGUSR1 || r.Cause != supervisor.Finished {
		t.Errorf("got %+v", r)
	}
}

// The second request of each pair comes at some instant of the turn that the first has caused.
func TestNoRequestIsOverlooked(t *testing.T) {
	const pairs = 2000
	c := script("trap '' TERM; echo; read -r _")
	input, typing, err := os.Pipe()
	must(t, err)
	defer input.Close()
	c.Stdin = input
	told := make(chan struct{}, 2*pairs)
	c.Notify = func(e supervisor.Event) {
		if e.Kind == supervisor.Signalled {
			told <- struct{}{}
		}
	}
	job := startAndAwaitLine(t.Context(), t, c)
	go func() {
		defer typing.Close()
		for pair := range pairs {
			job.Signal(syscall.SIGTERM)
			due := time.Now().Add(time.Duration(pair%100) * time.Microsecond)
			for time.Now().Before(due) {
				runtime.Gosched()
			}
			job.Signal(syscall.SIGTERM)
			<-told
			<-told
		}
	}()
	if r := job.Wait(); !r.Status.Exited() {
		t.Errorf("a request went unanswered for the whole grace: %+v", r)
	}
}

func TestAKeeperThatIsStoppedBeforeTheStartGoesOn(t *testing.T) {
	job := newJob(t)
	keeper := job.Keeper()
	must(t, keeper.Signal(syscall.SIGSTOP))
	var stop unix.Siginfo
	must(t, unix.Waitid(unix.P_PID, keeper.PID, &stop, unix.WSTOPPED|unix.WNOWAIT, nil))
	must(t, job.Start(script("exit 3")))
	if status := job.Wait().Status.ExitStatus(); status != 3 {
		t.Errorf("status %d", status)
	}
}
