package container

import (
	"os"
	"path/filepath"
	"strings"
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
