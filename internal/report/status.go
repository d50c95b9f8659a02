package report

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement"
	"github.com/gpurun/gpurun/supervisor"
)

// A Status is how a process ends: with a code, or by a signal.
type Status = syscall.WaitStatus

// gpurun's own statuses.
const (
	OK        Status = 0
	Problem   Status = 1 << 8
	NoRoom    Status = 75 << 8
	Held      Status = 123 << 8
	AtLimit   Status = 124 << 8
	OwnError  Status = 125 << 8
	CannotRun Status = 126 << 8
	NotFound  Status = 127 << 8
)

// Code returns a status as a shell shows it.
func Code(s Status) int {
	if s.Signaled() {
		return 128 + int(s.Signal())
	}
	return s.ExitStatus()
}

func signalName(s syscall.Signal) string {
	if name := unix.SignalName(s); name != "" {
		return name
	}
	return fmt.Sprintf("signal %d", s)
}

// A Failure is an error with the next step, and the status to exit with.
type Failure struct {
	Err     error
	Details []string
	Hint    string
	Status  Status
	// EndedBy is for a job that never started, and by default Refusal.
	EndedBy EndedBy
}

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

// FailureOf gives any error its status, and its hint if it has one.
func FailureOf(err error) Failure {
	if known, ok := errors.AsType[Failure](err); ok {
		return known
	}
	f := Failure{Err: err, Status: OwnError}
	// That is how a fork fails, and files are written by a child too.
	if errors.Is(err, syscall.EAGAIN) {
		f.Hint = "your processes and threads may have used up 'ulimit -u'"
	}
	if broken, ok := errors.AsType[*machine.Error](err); ok {
		f.Hint = broken.Hint
	}
	if broken, ok := errors.AsType[*driver.Error](err); ok {
		f.Hint = broken.Hint
	}
	if refusal, ok := errors.AsType[*placement.Refusal](err); ok && !refusal.Never {
		f.Status = NoRoom
	}
	if _, ok := errors.AsType[*supervisor.ExecError](err); ok {
		f.Status = CannotRun
		if errors.Is(err, fs.ErrNotExist) {
			f.Status = NotFound
		}
	}
	return f
}

// StatusOf returns the status for an error, or OK for none.
func StatusOf(err error) Status {
	if err == nil {
		return OK
	}
	return FailureOf(err).Status
}

// Say tells the user of the failure.
func (f Failure) Say(log *ui.Log, values ...ui.Value) {
	log.Error(f.Error(), values...)
	for _, line := range f.Details {
		log.Warn("detail", line, values...)
	}
	log.Hint(f.Hint, values...)
}

// CancelledBy returns "cancelled by root". who is "" for the job's own user, who is left out.
func CancelledBy(who string) string {
	if who == "" {
		return "cancelled"
	}
	return "cancelled by " + who
}

// CancelledWhileQueued ends a job that is not running. result says what it has missed.
func CancelledWhileQueued(who, result string) Failure {
	return Failure{Err: errors.New(CancelledBy(who) + "; " + result), Status: NoRoom, EndedBy: Cancel}
}
