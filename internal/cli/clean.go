package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/clean"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement/machine"
)

func cleanCommand() *command {
	var o cleanOptions
	return &command{
		Command: cli.Command{
			Name:      "clean",
			ArgsUsage: "[options] [PID...]",
			Usage:     "end your forgotten GPU processes, and verify",
			Description: `Show your leftovers, suspects and stopped GPU processes, and ask about each.
With no terminal it only lists them. With PIDs, end those GPU holders and their
descendants. Then verify that the memory came back.

A leftover is proven to remain of a gpurun job whose supervisors were killed. A
suspect probably pins a dead process's memory, but may be a starting job.

Examples:
  gpurun clean
  gpurun clean --yes
  gpurun clean 1800637
`,
			Flags: flags(
				&option{Name: "yes", Aliases: short("y"), Value: toggle(&o.yes), Usage: "end the leftovers, and only them, without asking"},
				&option{Name: "dry-run", Value: toggle(&o.dryRun), Usage: "end nothing"},
				&option{Name: "all-users", Value: toggle(&o.AllUsers), Usage: "as root, include other users' processes"},
				graceOption(&o.Grace, "from SIGTERM until SIGKILL"),
				verifyTimeoutOption(&o.Timeout),
				driverTimeoutOption(&o.driverTimeout),
			),
		},
		reserved: true,
		run:      o.run,
	}
}

type cleanOptions struct {
	clean.Options
	yes, dryRun   bool
	driverTimeout time.Duration
}

func (o *cleanOptions) run(in *invocation) (exit, error) {
	pids, err := parsePIDs(in.args)
	in.fail(err)
	if o.AllUsers && os.Geteuid() != 0 {
		in.fail(errors.New("--all-users needs root"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}

	m := machine.Open(machine.Config{DriverTimeout: o.driverTimeout})
	defer m.Close()
	survey, err := clean.Look(context.Background(), m, o.Options)
	if survey.StateErr != nil {
		in.log.Warn("state", fmt.Sprintf("%v; leftovers cannot be recognised", survey.StateErr))
	}
	if err != nil {
		return 0, err
	}

	shown := survey.Forgotten()
	if len(pids) > 0 {
		shown, err = survey.Named(pids)
	}
	if err != nil {
		return 0, report.Failure{Err: err, Hint: "'gpurun status' shows the GPU holders; nothing was ended", Status: exitError}
	}
	if len(shown) == 0 {
		sayNothingToClean(in.log, survey)
		return exitOK, nil
	}
	fmt.Print(status.DrawHolders(screen(), shown))

	chosen := shown
	if len(pids) == 0 {
		chosen = o.choose(in.log, shown)
	}
	switch {
	case o.dryRun:
		in.log.Info("clean", "dry run: would end "+text.Count(len(chosen), "process", "processes")+" without asking")
	case len(chosen) > 0:
		return endHolders(in.log, survey, chosen), nil
	}
	return exitOK, nil
}

func parsePIDs(words []string) (pids []int, err error) {
	for _, word := range words {
		pid, err := strconv.ParseUint(word, 10, 23)
		if err != nil || pid == 0 {
			return nil, fmt.Errorf("%q is not a PID", word)
		}
		pids = append(pids, int(pid))
	}
	return pids, nil
}

func sayNothingToClean(log *ui.Log, survey clean.Survey) {
	log.Info("clean", "nothing to clean: no leftover, suspect or stopped GPU process")
	if survey.HasHolders() {
		log.Hint("'gpurun status' shows your running ones, and 'gpurun clean PID' ends one")
	}
}

// choose returns the forgotten processes that the user agrees to end.
func (o *cleanOptions) choose(log *ui.Log, forgotten []cleanup.Holder) (chosen []cleanup.Holder) {
	canAsk := ui.IsTerminal(unix.Stdin) && ui.IsTerminal(unix.Stderr)
	if canAsk && !o.yes && !o.dryRun {
		return askAbout(forgotten)
	}
	if o.yes {
		chosen = clean.Proven(forgotten)
	}
	if len(chosen) < len(forgotten) && !o.dryRun {
		log.Hint("--yes ends the leftovers only; end others with 'gpurun clean PID'")
	}
	return chosen
}

func askAbout(holders []cleanup.Holder) (agreed []cleanup.Holder) {
	answers := bufio.NewReader(os.Stdin)
	for _, h := range holders {
		fmt.Fprintf(os.Stderr, "End %s process %d (%s)? [y/N] ", h.State, h.ID.PID, text.Cut(status.CommandLine(h.Command), 36))
		answer, _ := answers.ReadString('\n')
		answer = strings.ToLower(strings.TrimSpace(answer))
		if answer == "y" || answer == "yes" {
			agreed = append(agreed, h)
		}
	}
	return agreed
}

func endHolders(log *ui.Log, survey clean.Survey, chosen []cleanup.Holder) exit {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT)
	defer stop()
	// Dying between stopping a tree and killing it would leave it stopped.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGTERM)

	result := survey.End(ctx, chosen)
	line := "ended " + text.Count(result.Ended, "process", "processes")
	if len(result.GPUs) > 0 || result.Verdict.Outcome != cleanup.Freed {
		line += ", " + report.DescribeVerdict(result.GPUs, result.Verdict)
	}
	report.SayVerdict(log, line, result.Verdict)
	if result.Verdict.Outcome == cleanup.Held {
		return exitHeld
	}
	return exitOK
}
