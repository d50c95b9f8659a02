package cli

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/doctor"
)

func doctorCommand() *command {
	var driverTimeout time.Duration
	return &command{
		Command: cli.Command{
			Name:      "doctor",
			ArgsUsage: "[options]",
			Usage:     "say which guarantees hold on this machine",
			Description: `Say which of gpurun's guarantees hold on this machine, and what to do about each
that does not. Put the output in a bug report. The status is 1 if no job could
run on a GPU.

Examples:
  gpurun doctor
`,
			Flags: flags(
				driverTimeoutOption(&driverTimeout),
			),
		},
		run: func(in *invocation) (exit, error) { return runDoctor(in, driverTimeout) },
	}
}

func runDoctor(in *invocation, driverTimeout time.Duration) (exit, error) {
	if len(in.args) > 0 {
		return in.refuse(in.errArgument())
	}
	var system unix.Utsname
	_ = unix.Uname(&system)
	fmt.Printf("%s, %s, Linux %s, user %d\n\n", in.build, runtime.GOARCH, unix.ByteSliceToString(system.Release[:]), os.Geteuid())

	canRun := doctor.Examine(context.Background(), driverTimeout, func(f doctor.Finding) { fmt.Println(f) })
	if !canRun {
		return exitProblem, nil
	}
	return exitOK, nil
}
