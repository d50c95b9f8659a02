package container

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpurun/gpurun/internal/sys/proc"
)

func TestAFailedInspectionIsNoProofOfAnEnd(t *testing.T) {
	engine := filepath.Join(t.TempDir(), "engine")
	script := `#!/bin/sh
case $1 in
ps) echo ` + strings.Repeat("a", 64) + ` ;;
stop) : >"$0.stopped" ;;
container)
	[ -e "$0.failed" ] || { : >"$0.failed"; exit 1; }
	[ -e "$0.stopped" ] && echo exited 0 || echo running 0
esac
`
	if err := os.WriteFile(engine, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	c := Container{Engine: Engine{Program: engine}}
	deadline := time.Now()
	ended := Ending{Deadline: func() time.Time { return deadline }, Timeout: time.Minute, Clients: func() []proc.Stat { return nil }}.Run(&c)
	if _, err := os.Stat(engine + ".stopped"); err != nil || ended.Doubt != "" {
		t.Errorf("it was not seen to stop: %v, %q", err, ended.Doubt)
	}
	if (Ended{}).last(c, exited, os.ErrDeadlineExceeded).Doubt == "" {
		t.Error("an engine that never answers leaves no doubt")
	}
}

func TestAContainerBetweenTwoStartsIsStopped(t *testing.T) {
	engine := filepath.Join(t.TempDir(), "engine")
	script := `#!/bin/sh
case $1 in
ps) echo ` + strings.Repeat("a", 64) + ` ;;
stop) : >"$0.stopped" ;;
container) echo exited 0
esac
`
	if err := os.WriteFile(engine, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, restarts := range []bool{false, true} {
		c := Container{Engine: Engine{Program: engine}, Restarts: restarts}
		Ending{Deadline: time.Now, Clients: func() []proc.Stat { return nil }}.Run(&c)
		if _, err := os.Stat(engine + ".stopped"); (err == nil) != restarts {
			t.Errorf("with --restart: %v, stopped: %v", restarts, err == nil)
		}
	}
}

func TestInASharedNamespaceOnlyTheSameProcessIsSignalled(t *testing.T) {
	target := exec.Command("sleep", "60")
	if err := target.Start(); err != nil {
		t.Fatal(err)
	}
	stat, _ := proc.ReadStat(target.Process.Pid)
	send := func(signal string, start uint64) {
		for _, command := range killCommands(signal, stat.PID, start, false) {
			_ = exec.Command(command[0], command[1:]...).Run()
		}
	}
	send("KILL", stat.Start-1)
	send("TERM", stat.Start)
	_ = target.Wait()
	if got := target.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGTERM {
		t.Errorf("it died of %v", got)
	}
}
