package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/detach"
	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/jobs"
	"github.com/gpurun/gpurun/internal/launch"
	"github.com/gpurun/gpurun/internal/machine"
	"github.com/gpurun/gpurun/internal/notify"
	"github.com/gpurun/gpurun/internal/report"
	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/internal/ui"
)

// launchCommand is gpurun without a subcommand.
func launchCommand() *command { return new(launchOptions).command() }

func (o *launchOptions) command() *command {
	o.WaitTimeout = job.NoTimeout
	c := &command{Command: cli.Command{Name: "gpurun"}, wraps: true, takesMistakes: true, run: o.run}
	c.addOptions(whichGPUs, o.gpuOptions())
	c.addOptions(theJob, o.jobOptions())
	c.addOptions(unattended, o.unattendedRows())
	c.addOptions(unattended, o.slurmRows())
	c.addOptions(sweeps, o.sweepRows())
	c.addOptions(messages, o.messageOptions())
	return c
}

// run runs a job, or only chooses. A usage error still gets its report.
func (o *launchOptions) run(in *invocation) (exit, error) {
	if o.version {
		fmt.Println(in.build)
		return exitOK, nil
	}
	o.settleVerbosity(in.commandLine)
	request := o.request(in.commandLine)
	configureLog(in.log, request.Messages)
	in.log.Job = request.ID

	if err := in.usageError(); err != nil {
		if !seemsToHaveJob(in.commandLine) {
			failEval()
		}
		return o.refuse(request, err, in.log), nil
	}
	if err := launch.CheckContainer(request.Spec); err != nil {
		return o.refuse(request, err, in.log), nil
	}
	switch {
	case len(request.Command) == 0:
		return printChoice(launch.New(machine.Config{DriverTimeout: o.DriverTimeout}, in.log), request), nil
	case o.isSweep():
		return o.runSweep(request, in.log)
	case o.dryRun:
		return exitOK, printSubmission(request.Spec, nil, in.log)
	case request.Detach:
		return o.printDetached(request, nil, in.log)
	}
	var err error
	request.Follows, err = jobs.Dependencies(request.Spec, in.log)
	if err != nil {
		return o.refuse(request, err, in.log), nil
	}
	return runJob(newLauncher(request.Spec, in.log), request), nil
}

// refuse leaves a dry run out of the history, where it would hide its namesakes.
func (o *launchOptions) refuse(request launch.Request, err error, log *ui.Log) exit {
	if o.dryRun {
		request.Name = ""
	}
	return newLauncher(request.Spec, log).Refuse(request, err).Status()
}

// newLauncher returns one for a job.
func newLauncher(spec job.Spec, log *ui.Log) launch.Launcher {
	launcher := launch.New(machine.Config{DriverTimeout: spec.DriverTimeout}, log)
	launcher.Notifier = &notify.Command{Line: spec.Notify, Log: log}
	return launcher
}

// printDetached detaches the job, or with a table a sweep, and prints its ID.
func (o *launchOptions) printDetached(request launch.Request, table job.Table, log *ui.Log) (exit, error) {
	if err := launch.CheckStdin(request.Command, os.Stdin); err != nil {
		return o.refuse(request, err, log), nil
	}
	id, err := startDetached(request.Spec, table, log)
	if refused, said := errors.AsType[detach.Refused](err); said {
		return refused.Status, nil
	}
	if err != nil {
		return o.refuse(request, err, log), nil
	}
	printID(id, log)
	return exitOK, nil
}

// settleVerbosity lets the command line beat the environment, and else --quiet beat --verbose.
func (o *launchOptions) settleVerbosity(line *commandLine) {
	onlyVerboseGiven := line.given("verbose") && !line.given("quiet")
	o.Quiet = o.Quiet && !onlyVerboseGiven
	o.Verbose = o.Verbose && !o.Quiet
}

func configureLog(log *ui.Log, m job.Messages) {
	log.Quiet, log.Verbose, log.JSON = m.Quiet, m.Verbose, m.LogFormat == "json"
}

// request applies the rules that span options, and records a breach as a mistake.
func (o *launchOptions) request(line *commandLine) launch.Request {
	o.implyDetach(line)
	r := launch.Request{Job: report.Job{Submission: job.Submission{Spec: o.Spec, ID: machine.NewID()}}}
	r.Command = line.args

	// A timeout implies --wait, unless --wait=false overrides its variable.
	waitTurnedOff := line.given("wait") && !r.Wait
	if waitTurnedOff && !line.given("wait-timeout") {
		r.WaitTimeout = job.NoTimeout
	}
	r.Wait = r.Wait || r.WaitTimeout != job.NoTimeout
	r = o.implyWait(r, line)

	if !line.given("gpus") {
		r.Count = defaultCount()
	}
	if len(r.Command) == 0 {
		return withoutJob(r, line)
	}
	r.Spec = forSlurm(r.Spec, line)
	if r.Count == 0 {
		r = withoutGPU(r, line)
	}
	if !line.separated && commandNamed(subcommands(), r.Command[0]) != nil {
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
		needsJob := o.Category == theJob || o.Category == unattended || o.Category == sweeps || o.Name == "exclusive"
		if needsJob && line.given(o.Name) {
			line.fail(fmt.Errorf("--%s needs a command to run", o.Name))
		}
	}
	if r.Count == 0 {
		line.fail(errors.New("--gpus 0 needs a command to run; --devices 0 names GPU 0"))
	}
	if r.LearnSize && line.given("min-free") {
		line.fail(errors.New("--min-free auto needs a command to run"))
	}
	r.LearnSize, r.Exclusive, r.Report = false, false, ""
	return r
}

// withoutGPU refuses options that need one. Defaults from the environment are passed over.
func withoutGPU(r launch.Request, line *commandLine) launch.Request {
	for _, name := range []string{"min-free", "devices", "model", "exclusive", "preemptible", "max-memory", "idle-timeout"} {
		if line.given(name) {
			line.fail(fmt.Errorf("--%s needs a GPU, and --gpus 0 means none; --devices 0 names GPU 0", name))
		}
	}
	r.Spec = r.WithoutGPU()
	return r
}

func runJob(launcher launch.Launcher, request launch.Request) exit {
	path, err := findProgram(request.Command)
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
