package task

import (
	"io"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/gpurun/gpurun/internal/history"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/slurm/batch"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/supervisor"
)

func TestAJobStartsOnceForEachRequeue(t *testing.T) {
	now := time.Now()
	queued := history.Run{Queued: &now, Slurm: &history.Slurm{ID: "7"}}
	running, ended := queued, queued
	running.Waited, ended.Ended = new(1.0), &now
	for name, c := range map[string]struct {
		before history.Run
		place  history.Slurm
		want   bool
	}{
		"at first":             {queued, history.Slurm{ID: "7"}, true},
		"as a duplicate":       {queued, history.Slurm{ID: "8"}, false},
		"twice":                {running, history.Slurm{ID: "7"}, false},
		"after its end":        {ended, history.Slurm{ID: "7"}, false},
		"after a node's end":   {running, history.Slurm{ID: "7", Restarts: 1}, true},
		"requeued after ended": {ended, history.Slurm{ID: "7", Restarts: 1}, true},
	} {
		if err := mayStart(c.before, c.place); (err == nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if len(attemptsOf(running)) != 1 || len(attemptsOf(queued)) != 0 {
		t.Error("a start that left no ending is an attempt, and a wait is none")
	}
}

func TestTheJobIsAskedAWholeGraceEarlyWithFewLooks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(0, 0)
		grace := time.Duration(rapid.IntRange(0, 3600).Draw(t, "grace")) * time.Second
		deadline := now.Add(time.Duration(rapid.IntRange(0, 1e6).Draw(t, "left")) * time.Second)
		at, isLast := nextLook(now, deadline, grace)
		if !isLast {
			at, isLast = nextLook(at, deadline, grace)
		}
		if early := deadline.Sub(at) - grace; !isLast || early <= 0 || early > 5*time.Second {
			t.Fatalf("last: %v, %v before the grace", isLast, early)
		}
	})
}

func TestWithNoAnswerTheJobIsAskedAWholeGraceBeforeItsOwnLimit(t *testing.T) {
	t.Setenv("PATH", "")
	synctest.Test(t, func(t *testing.T) {
		l := &limit{began: time.Now()}
		l.spec.TimeLimit, l.spec.Grace = time.Hour, time.Minute
		l.watch("7", &ui.Log{Out: io.Discard})
		if got := time.Since(l.began); !l.reached || got != 59*time.Minute-batch.Slack {
			t.Errorf("reached: %v, after %v", l.reached, got)
		}
	})
}

func TestAJobThatSlurmIsEndingHasNotFinished(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	if err := os.WriteFile(dir+"/squeue", []byte("#!/bin/sh\necho 0 UNLIMITED $ANSWER\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for answer, want := range map[string]bool{
		"N/A RUNNING": false, "N/A SIGNALING": false, "N/A COMPLETING": true, "N/A CANCELLED": true, "2026-01-02T03:04:05 RUNNING": true,
	} {
		t.Setenv("ANSWER", answer)
		if got := new(Task).wasCutShort(); got != want {
			t.Errorf("%s: got %v", answer, got)
		}
	}
}

type finishedJob struct{ launch.Job }

func (finishedJob) Wait() supervisor.Result { return supervisor.Result{} }

func TestACommandThatHadSIGTERMBeforeGpurunHasNotFinished(t *testing.T) {
	t.Setenv("PATH", "") // so Slurm gives no answer
	synctest.Test(t, func(t *testing.T) {
		a := attempt{Job: finishedJob{}, task: &Task{limit: &limit{}}}
		if cause := a.Wait().Cause; cause != supervisor.Finished {
			t.Errorf("with no signal the cause is %v", cause)
		}
		time.AfterFunc(signalLag/2, func() { a.task.note(syscall.SIGTERM) })
		if cause := a.Wait().Cause; cause != supervisor.Terminated {
			t.Errorf("with a late signal the cause is %v", cause)
		}
	})
}
