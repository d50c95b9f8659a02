// Package doctor finds out which of gpurun's guarantees hold on this machine.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A Level is how much a finding matters.
type Level string

// The levels. After a Fail no job could run on a GPU.
const (
	OK        Level = "ok"
	Unchecked Level = "-"
	Warn      Level = "warn"
	Fail      Level = "FAIL"
)

// A Finding is the result of one check.
type Finding struct {
	Level         Level
	Subject, Text string
	// Advice is what follows from it, and what to do.
	Advice string
}

func ok(subject, text string) Finding           { return Finding{OK, subject, text, ""} }
func warn(subject, text, advice string) Finding { return Finding{Warn, subject, text, advice} }
func fail(subject, text, advice string) Finding { return Finding{Fail, subject, text, advice} }

// String returns one line, or two with advice.
func (f Finding) String() string {
	line := fmt.Sprintf("%-4s  %-10s %s", f.Level, f.Subject, text.Safe(f.Text))
	if f.Advice == "" {
		return line
	}
	return fmt.Sprintf("%s\n%17s-> %s", line, "", text.Safe(f.Advice))
}

// Examine makes every check, and reports whether a job could run on a GPU. It
// tells each finding as it is made, since a later check may be slow.
func Examine(ctx context.Context, driverTimeout time.Duration, tell func(Finding)) (canRun bool) {
	canRun = true
	add := func(findings ...Finding) {
		for _, f := range findings {
			tell(f)
			canRun = canRun && f.Level != Fail
		}
	}

	client := driver.Client{Timeout: driverTimeout}
	defer client.Close()
	began := time.Now()
	reading, err := client.Read(ctx, driver.Query{Depth: driver.Full})
	if err != nil {
		add(brokenDriver(err))
	} else {
		add(checkDriver(reading, time.Since(began)))
		add(checkGPUs(reading.Snapshot)...)
		add(checkProcesses(reading)...)
		add(checkVisible(reading.GPUs)...)
	}
	add(checkKernel()...)
	add(checkState()...)
	add(checkHistory(ctx))
	add(checkAccounts(ctx))
	add(checkLogout()...)
	add(checkPolicy(ctx, reading.GPUs)...)
	add(checkContainers(reading.GPUs)...)
	add(checkSlurm(reading.Snapshot)...)
	return canRun
}

func brokenDriver(err error) Finding {
	if broken, known := errors.AsType[*driver.Error](err); known {
		return fail("driver", broken.Cause, broken.Hint)
	}
	return fail("driver", err.Error(), "")
}
