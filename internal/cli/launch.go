package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/ui"
	"github.com/gpurun/gpurun/placement/machine"
)

// launchCommand is gpurun without a subcommand.
func launchCommand() *command { return new(launchOptions).command() }

func (o *launchOptions) command() *command {
	o.WaitTimeout = launch.NoTimeout
	c := &command{Command: cli.Command{Name: "gpurun"}, wraps: true, run: o.run}
	c.addOptions(whichGPUs, o.gpuOptions())
	c.addOptions(theJob, o.jobOptions())
	c.addOptions(unattended, o.unattendedRows())
	c.addOptions(messages, o.messageOptions())
	return c
}

// run runs a job, or only chooses. A usage error still gets its report.
func (o *launchOptions) run(in *invocation) (exit, error) {
	if o.version {
		fmt.Println(in.build)
		return exitOK, nil
	}
	request := o.request(in.commandLine)
	o.configureLog(in)
	in.log.Job = request.ID

	if err := in.usageError(); err != nil {
		if !seemsToHaveJob(in.commandLine) {
			failEval()
		}
		return o.launcher(in.log).Refuse(request, err).Status(), nil
	}
	switch {
	case len(request.Command) == 0:
		return printChoice(launch.New(o.machine, in.log), request), nil
	case o.detach && detach.IsChild():
		return o.runDetached(request, in.log)
	case o.detach:
		return o.printDetached(request, in.log)
	}
	var err error
	request.After, err = o.dependencies()
	if err != nil {
		return o.launcher(in.log).Refuse(request, err).Status(), nil
	}
	return runJob(o.launcher(in.log), request), nil
}

// launcher returns one for a job.
func (o *launchOptions) launcher(log *ui.Log) launch.Launcher {
	launcher := launch.New(o.machine, log)
	launcher.Notifier = &notify.Command{Line: o.notify, Log: log}
	return launcher
}

// printDetached detaches the job, and prints its ID.
func (o *launchOptions) printDetached(request launch.Request, log *ui.Log) (exit, error) {
	id, err := o.startDetached()
	if refused, said := errors.AsType[detach.Refused](err); said {
		return refused.Status, nil
	}
	if err != nil {
		return o.launcher(log).Refuse(request, err).Status(), nil
	}
	printID(id, log)
	return exitOK, nil
}

func (o *launchOptions) runDetached(request launch.Request, log *ui.Log) (exit, error) {
	child, err := detach.Resume()
	if err != nil {
		return 0, err
	}
	defer child.Close()
	request = resumeDetached(request, child, log)
	launcher := o.launcher(log)
	launcher.Accept = child.Accept
	return runJob(launcher, request), nil
}

// configureLog lets the command line beat the environment, and else --quiet beat --verbose.
func (o *launchOptions) configureLog(in *invocation) {
	onlyVerboseGiven := in.given("verbose") && !in.given("quiet")
	in.log.Quiet = o.quiet && !onlyVerboseGiven
	in.log.Verbose = o.verbose && !in.log.Quiet
	in.log.JSON = o.logFormat == "json"
}

// request applies the rules that span options, and records a breach as a mistake.
func (o *launchOptions) request(line *commandLine) launch.Request {
	r := o.Request
	r.ID = machine.NewID()
	r.Command = line.args

	// A timeout implies --wait, unless --wait=false overrides its variable.
	waitTurnedOff := line.given("wait") && !r.Wait
	if waitTurnedOff && !line.given("wait-timeout") {
		r.WaitTimeout = launch.NoTimeout
	}
	r.Wait = r.Wait || r.WaitTimeout != launch.NoTimeout
	r = o.implyWait(r, line)

	if !line.given("gpus") {
		r.Count = defaultCount()
	}
	if len(r.Command) == 0 {
		return withoutJob(r, line)
	}
	if !line.separated && findCommand(subcommands(), r.Command[0]) != nil {
		line.fail(fmt.Errorf("options go after '%s'; to run a program of that name, put -- before it", r.Command[0]))
	}
	return r
}

func defaultCount() int {
	if slurmjob.Step() != "" {
		return machine.All
	}
	return 1
}

// withoutJob refuses options that need a job. Defaults from the environment are
// meant for jobs, and are passed over.
func withoutJob(r launch.Request, line *commandLine) launch.Request {
	for _, o := range line.command.options() {
		needsJob := o.Category == theJob || o.Category == unattended || o.Name == "exclusive"
		if needsJob && line.given(o.Name) {
			line.fail(fmt.Errorf("--%s needs a command to run", o.Name))
		}
	}
	if r.LearnSize && line.given("min-free") {
		line.fail(errors.New("--min-free auto needs a command to run"))
	}
	r.LearnSize, r.Exclusive, r.Report = false, false, ""
	return r
}

func runJob(launcher launch.Launcher, request launch.Request) exit {
	path, err := findProgram(request.Command[0])
	if errors.Is(err, fs.ErrNotExist) && looksLikeValue(request.Command[0]) {
		failEval()
	}
	if err != nil {
		return launcher.Refuse(request, err).Status()
	}
	request.Path = path
	return launcher.Run(request).Status()
}

// printChoice is the form with no command, for eval "$(gpurun)".
func printChoice(launcher launch.Launcher, request launch.Request) exit {
	variables, err := launcher.Choose(request)
	if err != nil {
		failEval()
		return launcher.Refuse(request, err).Status()
	}
	if _, err := fmt.Println("export " + strings.Join(variables, "\nexport ")); err != nil {
		return launcher.Refuse(request, err).Status()
	}
	return exitOK
}

// failEval makes an eval of our output fail. Of no output it would succeed.
func failEval() {
	if !ui.IsTerminal(unix.Stdout) {
		fmt.Println("false")
	}
}
