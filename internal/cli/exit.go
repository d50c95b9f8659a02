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
