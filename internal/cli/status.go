package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/driver"
	"github.com/gpurun/gpurun/internal/ledger"
	"github.com/gpurun/gpurun/internal/policy"
	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui"
)

const watchInterval = time.Second

func statusCommand() *command {
	var o statusOptions
	return &command{
		Command: cli.Command{
			Name:      "status",
			ArgsUsage: "[options]",
			Usage:     "show who holds each GPU's memory, the jobs and the queue",
			Description: `Show each GPU's memory, the processes that hold it, gpurun's jobs and the queue.
Your own are marked with *.

Examples:
  gpurun status
  gpurun status --brief --watch
  gpurun status --json | jq '.gpus[].available_bytes'
`,
			Flags: flags(
				&option{Name: "brief", Value: toggle(&o.brief), Usage: "show one line for each GPU, with its users, and the head of the queue"},
				&option{Name: "mine", Value: toggle(&o.mine), Usage: "show only your own processes and jobs"},
				&option{Name: "prometheus", Value: toggle(&o.prometheus), Usage: "print metrics in Prometheus's text format"},
				&option{Name: "json", Value: toggle(&o.json), Usage: "print JSON"},
				&option{Name: "watch", Value: toggle(&o.watch), Usage: "show it again every second, until Ctrl-C"},
				driverTimeoutOption(&o.driverTimeout),
			),
		},
		reserved: true,
		run:      o.run,
	}
}

type statusOptions struct {
	json, prometheus   bool
	brief, mine, watch bool
	driverTimeout      time.Duration
}

// conflict names two options that cannot both be had.
func (o *statusOptions) conflict() error {
	changesView := o.json || o.brief || o.mine || o.watch
	switch {
	case o.prometheus && changesView:
		return errors.New("--prometheus does not go with --json, --brief, --mine or --watch")
	case o.json && o.brief:
		return errors.New("--brief does not go with --json")
	}
	return nil
}

func (o *statusOptions) run(in *invocation) (exit, error) {
	in.refuseArguments()
	in.mistake = cmp.Or(in.mistake, o.conflict())
	if err := in.usageError(); err != nil {
		return 0, err
	}
	client := driver.Client{Timeout: o.driverTimeout}
	defer client.Close()
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT)
	defer stop()
	rules := policy.Watch(ctx)

	warned := false
	for {
		reading, err := client.Read(ctx, driver.Query{Depth: driver.Full})
		if ctx.Err() != nil {
			return exit(syscall.SIGINT), nil
		}
		if err != nil {
			return 0, err
		}
		state, err := book.Read()
		if err != nil && !warned {
			warned = true
			in.log.Warn("state", fmt.Sprintf("%v; jobs and reservations are not shown", err))
		}
		s := status.Gather(reading.Snapshot, state, rules.Policy)
		s.StateUnreadable = err != nil
		_, err = fmt.Print(o.render(s))
		if err != nil || !o.watch {
			return exitOK, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
			rules.Refresh(ctx)
		}
	}
}

func (o *statusOptions) render(s status.Status) string {
	if o.mine {
		s = s.Mine(os.Geteuid())
	}
	draw := s.Draw
	if o.brief {
		draw = s.DrawBrief
	}
	switch {
	case o.json:
		return string(ui.JSON(s, !o.watch))
	case o.prometheus:
		return s.Metrics()
	case o.watch:
		return frame(draw(wholeScreen()))
	}
	return draw(screen())
}

func screen() status.Screen {
	columns, _ := ui.Size(unix.Stdout)
	return status.Screen{Width: max(columns, 80), Colour: ui.WantsColour(unix.Stdout), User: os.Geteuid()}
}

// wholeScreen is for a picture that must not scroll.
func wholeScreen() status.Screen {
	s := screen()
	columns, rows := ui.Size(unix.Stdout)
	if rows > 0 {
		// The cursor takes the last row, and lines wrap on a narrow terminal.
		rowsPerLine := (s.Width + columns - 1) / columns
		s.Height = max(1, (rows-1)/rowsPerLine)
	}
	return s
}

// frame draws over the last picture on a terminal, which does not flicker as
// clearing it would.
func frame(picture string) string {
	if !ui.IsTerminal(unix.Stdout) {
		return picture + "\n"
	}
	// Erasing after a full line would take its last character.
	return "\x1b[H\x1b[K" + strings.ReplaceAll(picture, "\n", "\n\x1b[K") + "\x1b[J"
}
