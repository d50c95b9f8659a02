package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/status/hosts"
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
  gpurun status --hosts lab1,lab2,me@lab3
  gpurun status --json | jq '.gpus[].available_bytes'
`,
			Flags: flags(
				&option{Name: "brief", Value: toggle(&o.brief), Usage: "show one line for each GPU, with its users, and the head of the queue"},
				&option{Name: "mine", Value: toggle(&o.mine), Usage: "show only your own processes and jobs"},
				&option{Name: "prometheus", Value: toggle(&o.prometheus), Usage: "print metrics in Prometheus's text format"},
				&option{Name: "json", Value: toggle(&o.json), Usage: "print JSON"},
				&option{Name: "watch", Value: toggle(&o.watch), Usage: "show it again every second, until Ctrl-C"},
				&option{Name: "hosts", Value: parsed("LIST", &o.hosts, hosts.Parse).repeatable(),
					Usage: "show these servers, through ssh; 'all' is those in " + hosts.Variable},
				&option{Name: "host-timeout", EnvVars: env("GPURUN_HOST_TIMEOUT"), Value: positiveDuration(&o.hostTimeout).withDefault("12s"),
					Usage: "longest wait for a server to answer"},
				driverTimeoutOption(&o.driverTimeout),
			),
		},
		run: o.run,
	}
}

type statusOptions struct {
	json, prometheus           bool
	brief, mine, watch         bool
	hosts                      []string
	hostTimeout, driverTimeout time.Duration
}

func (o *statusOptions) run(in *invocation) (exit, error) {
	changesView := o.json || o.brief || o.mine || o.watch || o.hosts != nil
	switch {
	case len(in.args) > 0:
		return in.refuse(in.errArgument())
	case o.prometheus && changesView:
		return in.refuse(errors.New("--prometheus does not go with --json, --brief, --mine, --watch or --hosts"))
	case o.json && o.brief:
		return in.refuse(errors.New("--brief does not go with --json"))
	case o.hosts != nil:
		return o.runHosts(in)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT)
	defer stop()
	reader := status.NewReader(ctx, o.driverTimeout, in.log)
	defer reader.Close()

	for {
		s, err := reader.Read(ctx)
		if ctx.Err() != nil {
			return exit(syscall.SIGINT), nil
		}
		if err != nil {
			return 0, err
		}
		_, err = fmt.Print(o.render(s))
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
		return ui.Frame(draw(asCaller(ui.WholeScreen())))
	}
	return draw(asCaller(ui.Stdout()))
}

func asCaller(screen ui.Screen) status.Screen {
	return status.Screen{Screen: screen, User: os.Geteuid()}
}
