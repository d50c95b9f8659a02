package cli

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// An exit is how the process ends: with a code, or by a signal.
type exit = syscall.WaitStatus

const (
	exitOK       exit = 0
	exitProblem  exit = 1 << 8
	exitNoRoom   exit = 75 << 8
	exitHeld     exit = 123 << 8
	exitLimit    exit = 124 << 8
	exitError    exit = 125 << 8
	exitCannot   exit = 126 << 8
	exitNotFound exit = 127 << 8
)

// code returns what a shell would show.
func code(e exit) int {
	if e.Signaled() {
		return 128 + int(e.Signal())
	}
	return e.ExitStatus()
}

// A failure is an error with the next step, and the status to exit with.
type failure struct {
	error
	details []string
	hint    string
	status  exit
}

func (f failure) Unwrap() error { return f.error }

// fail reports an error, and returns its status.
func fail(err error) exit {
	f := failure{error: err, status: exitError}
	if known, ok := errors.AsType[failure](err); ok {
		f = known
	} else if broken, ok := errors.AsType[*driver.Error](err); ok {
		f.hint = broken.Hint
	} else if refusal, ok := errors.AsType[*placement.Refusal](err); ok && !refusal.Never {
		f.status = exitNoRoom
	} else if _, ok := errors.AsType[*supervisor.ExecError](err); ok {
		if f.status = exitCannot; errors.Is(err, fs.ErrNotExist) {
			f.status = exitNotFound
		}
	}
	log.Error(f.Error())
	for _, line := range f.details {
		log.Warn("detail", line)
	}
	log.Hint(f.hint)
	return f.status
}
