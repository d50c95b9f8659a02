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

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/clean"
	"github.com/gpurun/gpurun/internal/holding"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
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
suspect probably pins a dead process's memory, but may be a starting job. Ending
a leftover in a job's container stops that container.

Examples:
  gpurun clean
  gpurun clean --yes
  gpurun clean 1800637
`,
			Flags: flags(
				&option{Name: "yes", Aliases: short("y"), Value: toggle(&o.yes), Usage: "end the leftovers, and only them, without asking"},
				&option{Name: "dry-run", Value: toggle(&o.dryRun), Usage: "end nothing"},
				&option{Name: "all-users", Value: toggle(&o.AllUsers), Usage: "as root, include other users' processes"},
				&option{Name: "failing", Value: anyText("LIST", &o.failing).repeatable(), Usage: "only clear the mark 'failing' from these GPUs"},
				graceOption(&o.Grace, "from SIGTERM until SIGKILL"),
				verifyTimeoutOption(&o.Timeout),
				driverTimeoutOption(&o.DriverTimeout),
			),
		},
		run: o.run,
	}
}

type cleanOptions struct {
	clean.Options
	yes, dryRun bool
	failing     string
}

func (o *cleanOptions) run(in *invocation) (exit, error) {
	pids, err := parsePIDs(in.args)
	hasOnlyGPUs := o.failing != "" && len(pids) == 0
	switch {
	case err != nil:
		return in.refuse(err)
	case o.AllUsers && os.Geteuid() != 0:
		return in.refuse(errors.New("--all-users needs root"))
	case in.given("failing") && !hasOnlyGPUs:
		return in.refuse(errors.New("--failing takes one list of GPUs, such as 0,2, and no PID"))
	case o.failing != "":
		return o.unmark(in.log)
	}

	survey, err := clean.Look(context.Background(), o.Options)
	defer survey.Close() //nolint:staticcheck // a survey has the driver open even after an error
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
	fmt.Print(status.DrawHolders(asCaller(ui.Stdout()), shown))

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
func (o *cleanOptions) choose(log *ui.Log, forgotten []holding.Holder) (chosen []holding.Holder) {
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

func askAbout(holders []holding.Holder) (agreed []holding.Holder) {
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

func endHolders(log *ui.Log, survey clean.Survey, chosen []holding.Holder) exit {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT)
	defer stop()
	// Dying between stopping a tree and killing it would leave it stopped.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGTERM)

	result := survey.End(ctx, chosen)
	if result.ContainerErr != nil {
		log.Warn("container", result.ContainerErr.Error())
	}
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

// unmark is clean --failing.
func (o *cleanOptions) unmark(log *ui.Log) (exit, error) {
	cleared, err := clean.Unmark(context.Background(), o.Options, o.failing, o.dryRun)
	switch {
	case err != nil:
		return 0, err
	case len(cleared) == 0:
		log.Info("clean", "nothing to clear: no such GPU is marked as failing")
	case o.dryRun:
		log.Info("clean", "dry run: would clear the marks on "+placement.Describe(cleared...))
	default:
		log.Info("clean", "cleared the marks on "+placement.Describe(cleared...))
	}
	return exitOK, nil
}
