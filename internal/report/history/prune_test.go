package history

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/gpurun/gpurun/supervisor/process"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// detached stores what a detached job has, and returns its log, still open.
func detached(t *testing.T, s Store, id string) *os.File {
	t.Helper()
	must(t, s.SaveInvocation(id, Invocation{Args: []string{"--detach", "train"}, Env: []string{"TOKEN=1"}}))
	log, err := s.CreateLog(id)
	must(t, err)
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func TestAnEnvironmentGoesSevenDaysAfterItsJobsEnd(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("GPURUN_HISTORY", "")
	s, err := Default()
	must(t, err)
	for _, id := range []string{"ended", "live", "orphan"} {
		must(t, detached(t, s, id).Close())
	}
	must(t, s.Add(Run{ID: "ended"}, Key{}))
	must(t, NewRecorder([]string{"train"}).Track(t.Context(), Run{ID: "live", Queued: new(time.Now()), Log: new("log")}, process.ID{}))

	for _, step := range []struct {
		after time.Duration
		want  string
	}{
		{0, "true true true true"},
		{KeepInvocations - time.Hour, "true true false true"},
		{KeepInvocations + time.Hour, "false true false true"},
	} {
		must(t, s.prune(time.Now().Add(step.after)))
		got := fmt.Sprint(exists(s.invocationPath("ended")), exists(s.invocationPath("live")), exists(s.invocationPath("orphan")), exists(s.LogPath("ended")))
		if got != step.want {
			t.Errorf("after %v: %s, want %s", step.after, got, step.want)
		}
	}
}

func TestALogGoesWithItsRunButNotWhileInUse(t *testing.T) {
	s := newStore(t)
	must(t, detached(t, s, "done").Close())
	inUse := detached(t, s, "writing")
	write(t, s.Dir, "20200101T000000.000000-done-0-0.json", released)
	write(t, s.Dir, "20200101T000000.000001-writing-0-0.json", released)
	for i := range MaxRuns {
		write(t, s.Dir, fmt.Sprintf("2021%05d.json", i), released)
	}
	must(t, s.Prune())
	if exists(s.LogPath("done")) || !exists(s.LogPath("writing")) {
		t.Error("the wrong logs are left")
	}
	must(t, inUse.Close())
	must(t, s.Prune())
	if names, _ := s.names(); exists(s.LogPath("writing")) || len(names) != MaxRuns {
		t.Errorf("the log is left, or %d runs", len(names))
	}
}

// These are the files beside the runs, as format version 1 stores them. They must open for good.
func TestAStoredLiveRecordAndInvocationOpen(t *testing.T) {
	s := newStore(t)
	host, _ := os.Hostname()
	must(t, os.Mkdir(s.liveDir(), 0o700))
	must(t, os.Mkdir(s.invocationDir(), 0o700))
	write(t, s.liveDir(), "3fa85f64.json", `{"version":1,"run":{"version":1,"id":"3fa85f64","name":"lr-1","started":"2026-12-26T11:00:00Z",`+
		`"queued":"2026-12-26T11:00:00Z","host":"`+host+`","command":["train"],"gpus":[],"log":"/l"},"key":{"command":"1","script":"0"},`+
		`"scope":{"boot":"an-earlier-boot","pid_namespace":4026531836},"launcher":{"pid":1,"start":1}}`)
	write(t, s.invocationDir(), "3fa85f64.json", `{"version":1,"arguments":"LS1kZXRhY2gAdHJhaW4=","environment":"QT0x","directory":"L2RhdGE=","output":"","umask":18}`)

	run, err := s.Look("3fa85f64")
	if err != nil || !run.Failed() || *run.EndedBy != Lost || run.ExitCode == 0 || run.Title() != "3fa85f64 (lr-1)" {
		t.Errorf("%+v, %v", run, err)
	}
	in, err := s.Invocation("3fa85f64")
	if got := fmt.Sprint(in); err != nil || got != "{[--detach train] [A=1] /data  18}" {
		t.Errorf("%s, %v", got, err)
	}
}
