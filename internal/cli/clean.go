package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/cleanup"
	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/sys/proc"
	"github.com/gpurun/gpurun/internal/sys/users"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

func cleanCommand() *command {
	var c cleaner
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
				&option{Name: "yes", Aliases: short("y"), Value: toggle(&c.yes), Usage: "end the leftovers, and only them, without asking"},
				&option{Name: "dry-run", Value: toggle(&c.dryRun), Usage: "end nothing"},
				&option{Name: "all-users", Value: toggle(&c.allUsers), Usage: "as root, include other users' processes"},
				graceOption(&c.grace, "from SIGTERM until SIGKILL"),
				verifyTimeoutOption(&c.timeout),
				driverTimeoutOption(&c.driver.Timeout),
			),
		},
		reserved: true,
		run:      c.run,
	}
}

type cleaner struct {
	yes, dryRun, allUsers bool
	grace, timeout        time.Duration
	driver                driver.Client
	before                placement.Snapshot
}

func (c *cleaner) run(in *invocation) (exit, error) {
	var pids []int
	for _, word := range in.args {
		pid, err := strconv.ParseUint(word, 10, 23)
		if pids = append(pids, int(pid)); err != nil || pid == 0 {
			in.fail(fmt.Errorf("%q is not a PID", word))
		}
	}
	if c.allUsers && os.Geteuid() != 0 {
		in.fail(errors.New("--all-users needs root"))
	}
	if err := in.usageError(); err != nil {
		return 0, err
	}
	defer c.driver.Close()

	// Leftovers are proven without the driver, so they can be ended without it.
	reading, driverErr := c.driver.Read(context.Background(), driver.Query{Depth: driver.Full})
	c.before = reading.Snapshot
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	state, err := book.Read()
	if err != nil {
		log.Warn("state", fmt.Sprintf("%v; leftovers cannot be recognised", err))
	}
	holders := cleanup.Holders(c.before, status.Leftovers(state))
	if driverErr != nil && !slices.ContainsFunc(holders, c.mayEnd) {
		return 0, driverErr
	}
	chosen, err := c.choose(holders, pids)
	if err != nil || len(chosen) == 0 {
		return exitOK, err
	}
	defer func() { _, _ = book.Read() }() // removes the records that have served
	return c.end(chosen), nil
}

func (c *cleaner) mayEnd(h cleanup.Holder) bool {
	return h.ID.Start != 0 && (h.User == os.Geteuid() || c.allUsers)
}

// choose returns the processes that there is proof against, or the user's word.
func (c *cleaner) choose(holders []cleanup.Holder, pids []int) (chosen []cleanup.Holder, err error) {
	shown := slices.DeleteFunc(slices.Clone(holders), func(h cleanup.Holder) bool { return !c.mayEnd(h) || !status.Reclaimable(h) })
	if len(pids) > 0 {
		if shown, err = c.named(holders, pids); err != nil {
			return nil, failure{error: err, hint: "'gpurun status' shows the GPU holders; nothing was ended", status: exitError}
		}
	}
	if len(shown) == 0 {
		log.Info("clean", "nothing to clean: no leftover, suspect or stopped GPU process")
		if slices.ContainsFunc(holders, func(h cleanup.Holder) bool { return c.mayEnd(h) && !h.Resident }) {
			log.Hint("'gpurun status' shows your running ones, and 'gpurun clean PID' ends one")
		}
		return nil, nil
	}
	fmt.Print(status.DrawHolders(screen(), shown))

	asks := len(pids) == 0 && !c.yes && !c.dryRun && ui.IsTerminal(unix.Stdin) && ui.IsTerminal(unix.Stderr)
	answers := bufio.NewReader(os.Stdin)
	for _, h := range shown {
		if len(pids) > 0 || c.yes && h.State == cleanup.Leftover || asks && ask(answers, h) {
			chosen = append(chosen, h)
		}
	}
	if c.dryRun {
		log.Info("clean", "dry run: would end "+text.Count(len(chosen), "process", "processes")+" without asking")
		return nil, nil
	}
	if len(chosen) < len(shown) && !asks {
		log.Hint("--yes ends the leftovers only; end others with 'gpurun clean PID'")
	}
	return chosen, nil
}

func ask(answers *bufio.Reader, h cleanup.Holder) bool {
	fmt.Fprintf(os.Stderr, "End %s process %d (%s)? [y/N] ", h.State, h.ID.PID, text.Cut(status.CommandLine(h.Command), 36))
	answer, _ := answers.ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// named checks that each PID holds a GPU, so that a slip of the finger ends nothing.
func (c *cleaner) named(holders []cleanup.Holder, pids []int) (named []cleanup.Holder, err error) {
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		s, err := proc.ReadStat(pid)
		found := cleanup.Describe([]cleanup.ProcessID{s.ID})
		if err != nil || len(found) == 0 {
			return nil, fmt.Errorf("there is no process %d; if the driver still lists it, a process that it forked pins its memory", pid)
		}
		h := found[0]
		if at := slices.IndexFunc(holders, func(known cleanup.Holder) bool { return known.ID == h.ID }); at >= 0 {
			h = holders[at]
		} else if h.Uses = cleanup.Opened(c.before, h.ID); len(h.Uses) == 0 && c.mayEnd(h) {
			return nil, fmt.Errorf("process %d (%s) holds no GPU", pid, s.Name)
		}
		if !c.mayEnd(h) {
			return nil, fmt.Errorf("process %d is %s's, not yours", pid, users.Name(h.User))
		}
		for ancestor := range proc.Lineage(os.Getpid()) {
			if ancestor.PID == pid {
				return nil, fmt.Errorf("process %d (%s) is what runs this command", pid, s.Name)
			}
		}
		named = append(named, h)
	}
	return named, nil
}

func (c *cleaner) end(chosen []cleanup.Holder) exit {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT)
	defer stop()
	// Dying between stopping a tree and killing it would leave it stopped.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGTERM)
	var targets []cleanup.ProcessID
	for _, h := range chosen {
		targets = append(targets, h.ID)
	}
	ended, survivors := cleanup.Ending{
		Find: func() []cleanup.ProcessID { return targets }, Grace: c.grace, Timeout: c.timeout,
		Spare: func(id cleanup.ProcessID) bool {
			uid, _ := proc.Owner(id.PID)
			return uid != os.Geteuid() && !c.allUsers
		},
	}.Run(ctx)

	check, gpus := c.expectation(chosen, ended)
	check.Survivors = survivors
	verdict := check.Verify(ctx, c.timeout, func(ctx context.Context) (placement.Snapshot, error) {
		reading, err := c.driver.Read(ctx, driver.Query{Depth: driver.Use, Focus: check.GPUs})
		return reading.Snapshot, err
	})
	line := "ended " + text.Count(len(ended)-len(survivors), "process", "processes")
	if len(gpus) > 0 || verdict.Outcome != cleanup.Freed {
		line += ", " + describeVerdict(gpus, verdict)
	}
	if sayVerdict(line, verdict); verdict.Outcome == cleanup.Held {
		return exitHeld
	}
	return exitOK
}

// expectation works out how the GPUs should look without the ended processes.
func (c *cleaner) expectation(chosen, ended []cleanup.Holder) (check cleanup.Check, gpus []placement.GPU) {
	gone := map[int]bool{}
	for _, h := range ended {
		check.Processes, gone[h.ID.PID] = append(check.Processes, h.ID), !c.before.ForeignPIDs
	}
	check.Before.ForeignPIDs = c.before.ForeignPIDs
	for _, g := range c.before.GPUs {
		goes := func(p placement.Process) bool { return gone[p.PID] }
		// A holder of unknown size is expected to release all that has no owner.
		pinned := slices.ContainsFunc(chosen, func(h cleanup.Holder) bool {
			return slices.ContainsFunc(h.Uses, func(u cleanup.Use) bool { return u.GPU.UUID == g.UUID && u.Bytes == placement.Unknown })
		})
		if pinned || slices.ContainsFunc(g.Processes, goes) {
			gpus, check.GPUs = append(gpus, g), append(check.GPUs, g.UUID)
		}
		if g.Used != placement.Unknown {
			g.Used -= g.Held(goes)
		}
		g.Processes = slices.DeleteFunc(slices.Clone(g.Processes), func(p placement.Process) bool {
			return goes(p) || pinned && (c.before.ForeignPIDs || !proc.Exists(p.PID))
		})
		if pinned {
			g.Used = min(g.Used, g.Overhead+g.Held(func(placement.Process) bool { return true }))
		}
		check.Before.GPUs = append(check.Before.GPUs, g)
	}
	return check, gpus
}
