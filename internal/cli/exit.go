package cli

import "github.com/gpurun/gpurun/internal/report"

type exit = report.Status

const (
	exitOK       = report.OK
	exitProblem  = report.Problem
	exitHeld     = report.Held
	exitError    = report.OwnError
	exitNotFound = report.NotFound
)

// fail reports an error, and returns its status.
func fail(err error) exit {
	f := report.FailureOf(err)
	f.Say(&log)
	return f.Status
}
