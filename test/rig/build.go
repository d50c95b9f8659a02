// Package rig runs the built gpurun binary on simulated GPUs, for tests and
// benchmarks. Only the driver is simulated.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

var (
	// Root is the repository.
	Root string
	// Bin holds gpurun, simjob and the simulator's libraries. Anyone can read it.
	Bin string
)

// Main builds everything, runs the tests and cleans up.
func Main(m *testing.M) int {
	var err error
	if Bin, err = newDir("gpurun-bin-"); err == nil {
		defer os.RemoveAll(Bin)
		err = build()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	// Under nohup or &, jobs would inherit these as ignored. A handler ends at exec.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	return m.Run()
}

func build() error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	Root = filepath.Dir(strings.TrimSpace(string(module)))
	if err := run("make", "-s", "-j", fmt.Sprint(runtime.NumCPU()), "-C", "testdata/sim", "OUT="+Bin); err != nil {
		return err
	}
	if err := writeSystemdStandIns(Bin); err != nil {
		return err
	}
	return compile(Bin, raced(), "")
}

func raced() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// compile builds gpurun as `make build` does, with more flags for the linker.
func compile(dir string, race bool, link string) error {
	err := run("go", "build", fmt.Sprintf("-race=%t", race), "-trimpath", "-tags", "urfave_cli_no_docs",
		"-ldflags", "-s -w -extldflags=-Wl,-z,lazy "+link, "-o", filepath.Join(dir, "gpurun"), "./cmd/gpurun")
	if err != nil {
		return err
	}
	return run("chmod", "-R", "a+rX", dir)
}

var plain = sync.OnceValue(func() error { return compile(Bin+"/plain", false, "") })

// Plain returns the machine with a gpurun that has no race detector, which costs
// too much for hundreds of launches.
func (m *Machine) Plain() *Machine {
	Must(m.T, plain())
	return m.withPath(Bin + "/plain")
}

var oldKernel = sync.OnceValue(func() error {
	dir := Bin + "/old-kernel"
	if err := compile(dir+"/real", false, "-X github.com/gpurun/gpurun/internal/sys/proc.childrenFile=absent"); err != nil {
		return err
	}
	script := fmt.Sprintf("#!/bin/sh\nexec %s/nopidfd %s/real/gpurun \"$@\"\n", Bin, dir)
	if err := writeProgram(dir+"/gpurun", script); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
})

// OnOldKernel returns the machine with a gpurun that finds no `children` files
// and no pidfds, as on RHEL 8. The product has no switch for that.
func (m *Machine) OnOldKernel() *Machine {
	Must(m.T, oldKernel())
	return m.withPath(Bin + "/old-kernel")
}

func run(args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = Root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}
