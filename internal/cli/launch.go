package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement/machine"
)

// runLaunch runs a job, or only chooses. A usage error still gets its report.
func runLaunch(s settings, usageErr error) exit {
	request := s.request()
	log.Job = request.ID
	launcher := launch.New(machine.Config{DriverTimeout: s.driverTimeout}, &log)
	if usageErr != nil {
		return launcher.Refuse(request, usageErr).Status()
	}
	if len(request.Command) == 0 {
		return printChoice(launcher, request)
	}

	var err error
	request.Path, err = findProgram(request.Command[0])
	if errors.Is(err, fs.ErrNotExist) && looksLikeValue(request.Command[0]) {
		failEval()
	}
	if err != nil {
		return launcher.Refuse(request, err).Status()
	}
	return launcher.Run(request).Status()
}

// printChoice is the form with no command, for eval "$(gpurun)".
func printChoice(launcher launch.Launcher, request launch.Request) exit {
	variables, err := launcher.Choose(request)
	if err != nil {
		failEval()
		return launcher.Refuse(request, err).Status()
	}
	if _, err := fmt.Println("export " + strings.Join(variables, "\nexport ")); err != nil {
		return launcher.Refuse(request, err).Status()
	}
	return exitOK
}

// failEval makes an eval of our output fail. Of no output it would succeed.
func failEval() {
	if !ui.IsTerminal(unix.Stdout) {
		fmt.Println("false")
	}
}

func (s settings) request() launch.Request {
	r := launch.Request{
		ID: machine.NewID(), Command: s.command, Report: report.File(s.report),
		GPUs: launch.GPUs{
			Filter: machine.Filter{Devices: s.devices, Exclude: s.exclude, Model: s.model},
			Count:  s.count, LearnSize: s.learn, Exclusive: s.exclusive, Wait: s.wait, WaitTimeout: s.waitTimeout,
			Naming: machine.Naming(s.ids), AllowCPU: s.allowCPU,
		},
		Terms: launch.Terms{
			Grace: s.grace, TimeLimit: s.timeLimit, VerifyTimeout: s.verifyTimeout, WarmUp: s.warmUp, MaxMemory: s.maxMemory,
			WaitChildren: s.waitChildren, NoPrealloc: s.noPrealloc, NoForceQuit: s.noForceQuit, Keep: s.keep,
		},
	}
	if s.sized {
		r.Size = &s.size
	}
	return r
}
