package cli

import (
	"context"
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
  gpurun status --json | jq '.gpus[].available_bytes'
`,
			Flags: flags(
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
	json, watch   bool
	driverTimeout time.Duration
}

func (o *statusOptions) run(in *invocation) (exit, error) {
	in.refuseArguments()
	if err := in.usageError(); err != nil {
		return 0, err
	}
	client := driver.Client{Timeout: o.driverTimeout}
	defer client.Close()
	book := ledger.Ledger{Path: ledger.DefaultPath()}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT)
	defer stop()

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
		_, err = fmt.Print(o.render(status.Gather(reading.Snapshot, state)))
		if err != nil || !o.watch {
			return exitOK, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
}

func (o *statusOptions) render(s status.Status) string {
	switch {
	case o.json:
		return string(ui.JSON(s, !o.watch))
	case o.watch:
		return frame(s.Draw(screen()))
	}
	return s.Draw(screen())
}

func screen() status.Screen {
	columns, _ := ui.Size(unix.Stdout)
	return status.Screen{Width: max(columns, 80), Colour: ui.WantsColour(unix.Stdout), User: os.Geteuid()}
}

// frame draws over the last picture on a terminal, which does not flicker as
// clearing it would.
func frame(picture string) string {
	if !ui.IsTerminal(unix.Stdout) {
		return picture + "\n"
	}
	lines := strings.SplitAfter(picture, "\n")
	if _, rows := ui.Size(unix.Stdout); rows > 1 && len(lines) > rows {
		lines = lines[:rows-1]
	}
	// Erasing after a full line would take its last character.
	return "\x1b[H\x1b[K" + strings.Join(lines, "\x1b[K") + "\x1b[J"
}
