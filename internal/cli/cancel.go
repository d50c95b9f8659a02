package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// cancelSlack is added to the time that a job says it may take to end.
const cancelSlack = 15 * time.Second

func cancelCommand() *command {
	var o cancelOptions
	return &command{
		Command: cli.Command{
			Name:      "cancel",
			ArgsUsage: "ID... | --queued | --all",
			Usage:     "end your queued or running jobs",
			Description: `End your own jobs, the queued ones first, and return when they are gone. A
running job is ended as by SIGTERM. 'gpurun status' shows the IDs; the start of
one is enough.

Examples:
  gpurun cancel 3fa85f64
  gpurun cancel --queued
`,
			Flags: flags(
				&option{Name: "queued", Value: toggle(&o.queued), Usage: "all of your jobs that are waiting"},
				&option{Name: "all", Value: toggle(&o.all), Usage: "all of your jobs"},
			),
		},
		reserved: true,
		run:      o.run,
	}
}

type cancelOptions struct{ queued, all bool }

func (o *cancelOptions) run(in *invocation) (exit, error) {
	queued, all := o.queued, o.all
	byID, byKind := len(in.args) > 0, queued || all
	if byID == byKind {
		in.fail(errors.New("name the jobs to cancel: either IDs, or --queued, or --all"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	state, err := book.Read()
	if err != nil {
		return 0, err
	}
	wanted := map[string]bool{}
	for _, e := range slices.Concat(state.Queue, state.Jobs) {
		if e.User == os.Geteuid() && (all || queued && e.Want != nil) {
			wanted[e.ID] = true
		}
	}
	for _, prefix := range in.args {
		id, err := findJob(slices.Concat(state.Queue, state.Jobs), prefix)
		if err != nil {
			return 0, failure{error: err, hint: "'gpurun status' shows the jobs; nothing was cancelled", status: exitError}
		}
		wanted[id] = true
	}

	// Were a running job ended first, a queued one would start in its place.
	var errs []error
	for _, group := range []struct {
		entries []ledger.Entry
		noun    string
	}{{state.Queue, "queued job"}, {state.Jobs, "running job"}} {
		targets := slices.DeleteFunc(group.entries, func(e ledger.Entry) bool { return !wanted[e.ID] || e.User != os.Geteuid() })
		n, err := cancel(&book, targets)
		if errs = append(errs, err); n > 0 {
			log.Info("cancelled", "cancelled "+text.Count(n, group.noun, group.noun+"s"))
		}
	}
	if len(wanted) == 0 {
		log.Info("cancelled", "you have no such job")
	}
	return exitOK, cmp.Or(errs...)
}

func findJob(entries []ledger.Entry, prefix string) (string, error) {
	entries = slices.DeleteFunc(entries, func(e ledger.Entry) bool { return prefix == "" || !strings.HasPrefix(e.ID, prefix) })
	mine := slices.DeleteFunc(slices.Clone(entries), func(e ledger.Entry) bool { return e.User != os.Geteuid() })
	switch {
	case len(mine) == 1:
		return mine[0].ID, nil
	case len(mine) > 1:
		return "", fmt.Errorf("%q is the start of %d jobs' IDs", prefix, len(mine))
	case len(entries) > 0:
		return "", fmt.Errorf("job %s is %s's, not yours", entries[0].ID, users.Name(entries[0].User))
	}
	return "", fmt.Errorf("there is no job %q", prefix)
}

// cancel signals the launchers, and returns how many have gone.
func cancel(book *ledger.Ledger, targets []ledger.Entry) (gone int, err error) {
	waitFor := map[string]bool{}
	var patience time.Duration
	for _, e := range targets {
		switch {
		case book.Launches(e):
			_ = e.Launcher.Signal(cancelSignal, syscall.SIGCONT)
		case !e.Scope.Local():
			err = fmt.Errorf("job %s runs in another container; cancel it from there", e.ID)
			continue
		// With its launcher dead, the job is being ended by its keeper.
		case e.Launcher.Alive() && book.Lists(e):
			err = fmt.Errorf("the record of job %s does not belong to process %d, so that was left alone", e.ID, e.Launcher.PID)
			continue
		}
		waitFor[e.ID], patience = true, max(patience, e.Ending)
	}
	for began := time.Now(); len(waitFor) > 0; time.Sleep(min(100*time.Millisecond, 5*time.Millisecond+time.Since(began)/4)) {
		state, readErr := book.Read()
		left := slices.DeleteFunc(slices.Concat(state.Queue, state.Jobs), func(e ledger.Entry) bool { return !waitFor[e.ID] })
		if at := slices.IndexFunc(state.Abandoned, func(e ledger.Entry) bool { return waitFor[e.ID] }); at >= 0 {
			err = failure{error: fmt.Errorf("job %s has left processes behind", state.Abandoned[at].ID), hint: "run 'gpurun clean'", status: exitHeld}
		}
		if readErr != nil || len(left) == 0 {
			return len(waitFor) - len(left), cmp.Or(readErr, err)
		}
		if time.Since(began)-cancelSlack > patience {
			return len(waitFor) - len(left), fmt.Errorf("job %s has not ended after %s", left[0].ID, text.Duration(time.Since(began)))
		}
	}
	return 0, err
}
