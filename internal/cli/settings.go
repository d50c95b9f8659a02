package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpurun/gpurun/internal/sys/slurmjob"
	"github.com/gpurun/gpurun/placement"
)

// The headings of the help.
const (
	whichGPUs = "Which GPUs"
	theJob    = "The job"
	messages  = "Messages"
)

// allGPUs is the count that `--gpus all` stands for.
const allGPUs = -1

// settings are the options of a launch.
type settings struct {
	command []string

	size                    placement.Size
	sized, learn            bool
	count                   int
	devices, exclude, model string
	exclusive, wait         bool
	waitTimeout             time.Duration // negative for none
	ids                     string
	allowCPU                bool
	driverTimeout           time.Duration

	grace, timeLimit, verifyTimeout, warmUp time.Duration
	maxMemory                               placement.Size
	waitChildren, noPrealloc, noForceQuit   bool
	keep                                    []string
	report                                  string

	deviceList, excludeList []string
	quiet, verbose, version bool
	logFormat               string
}

// launchCommand is gpurun without a subcommand.
func launchCommand(s *settings) *command {
	s.waitTimeout = -1
	c := &command{Command: cli.Command{Name: "gpurun"}, wraps: true}
	c.addOptions(whichGPUs, s.gpuOptions())
	c.addOptions(theJob, s.jobOptions())
	c.addOptions(messages, s.messageOptions())
	c.run = func(in *invocation) (exit, error) {
		if s.version {
			fmt.Println(in.build)
			return exitOK, nil
		}
		s.complete(in)
		if in.mistake != nil && !hasProgram(in.commandLine) {
			failEval()
		}
		return runLaunch(*s, in.usageError()), nil
	}
	return c
}

// hasProgram guesses, after a bad option, whether the next word is a command.
func hasProgram(line *commandLine) bool {
	if len(line.args) == 0 {
		return false
	}
	return line.separated || isProgram(line.args[0])
}

func (c *command) addOptions(category string, options []*option) {
	for _, o := range options {
		o.Category = category
		c.Flags = append(c.Flags, o)
	}
}

func (s *settings) gpuOptions() []*option {
	return []*option{
		{Name: "min-free", Aliases: short("m"), EnvVars: env("GPURUN_MIN_FREE"), Value: &value{placeholder: "SIZE", store: s.storeMinFree},
			Usage: "need this much on each GPU, and reserve it; 'auto' learns it from history", DefaultText: "need 1G, reserve none"},
		{Name: "gpus", Aliases: short("n"), Value: parsed("N|all", &s.count, parseGPUCount),
			Usage: "how many GPUs, all or none", DefaultText: "1; in a Slurm job, all"},
		{Name: "devices", Aliases: short("d"), EnvVars: env("GPURUN_DEVICES"), Value: list("LIST", &s.deviceList),
			Usage: "choose among these: numbers, ranges or UUIDs"},
		{Name: "exclude", EnvVars: env("GPURUN_EXCLUDE"), Value: list("LIST", &s.excludeList),
			Usage: "avoid these"},
		{Name: "model", EnvVars: env("GPURUN_MODEL"), Value: anyText("TEXT", &s.model),
			Usage: "only GPUs whose name contains TEXT"},
		{Name: "exclusive", Aliases: short("x"), EnvVars: env("GPURUN_EXCLUSIVE"), Value: toggle(&s.exclusive),
			Usage: "take idle GPUs, and keep other gpurun jobs off them"},
		{Name: "wait", Aliases: short("w"), EnvVars: env("GPURUN_WAIT"), Value: toggle(&s.wait),
			Usage: "queue until it fits; with no size, as for -x"},
		{Name: "wait-timeout", EnvVars: env("GPURUN_WAIT_TIMEOUT"), Value: duration(&s.waitTimeout),
			Usage: "queue, but for no longer than this"},
		{Name: "ids", EnvVars: env("GPURUN_IDS"), Value: choice("KIND", &s.ids, "auto", "index", "uuid").withDefault("auto"),
			Usage: "export an index or a uuid"},
		{Name: "allow-cpu", EnvVars: env("GPURUN_ALLOW_CPU"), Value: toggle(&s.allowCPU),
			Usage: "with no NVIDIA driver or GPU, run anyway"},
		driverTimeoutOption(&s.driverTimeout),
	}
}

func (s *settings) jobOptions() []*option {
	return []*option{
		graceOption(&s.grace, "from asking the job to end until SIGKILL"),
		{Name: "no-force-quit", EnvVars: env("GPURUN_NO_FORCE_QUIT"), Value: toggle(&s.noForceQuit),
			Usage: "never kill the job on repeated Ctrl-C"},
		{Name: "time-limit", EnvVars: env("GPURUN_TIME_LIMIT"), Value: duration(&s.timeLimit),
			Usage: "end the job after this long; 0 is no limit"},
		{Name: "max-memory", EnvVars: env("GPURUN_MAX_MEMORY"), Value: positiveSize(&s.maxMemory),
			Usage: "end the job if it holds more on one GPU"},
		verifyTimeoutOption(&s.verifyTimeout),
		{Name: "wait-children", EnvVars: env("GPURUN_WAIT_CHILDREN"), Value: toggle(&s.waitChildren),
			Usage: "let the job last until its last process ends"},
		{Name: "keep", EnvVars: env("GPURUN_KEEP"), Value: list("NAME", &s.keep),
			Usage: "spare leftover daemons of this name that have no GPU open; repeatable"},
		{Name: "no-prealloc", EnvVars: env("GPURUN_NO_PREALLOC"), Value: toggle(&s.noPrealloc),
			Usage: "tell TensorFlow and JAX not to take the whole card"},
		{Name: "warm-up", EnvVars: env("GPURUN_WARM_UP"), Value: positiveDuration(&s.warmUp).withDefault("1m"),
			Usage: "how long the job takes to settle; notes on growth and idling wait for it"},
		{Name: "report", Value: anyText("FILE", &s.report),
			Usage: "write the outcome as JSON"},
	}
}

func (s *settings) messageOptions() []*option {
	return []*option{
		{Name: "quiet", Aliases: short("q"), EnvVars: env("GPURUN_QUIET"), Value: toggle(&s.quiet),
			Usage: "print problems only"},
		{Name: "verbose", Aliases: short("v"), EnvVars: env("GPURUN_VERBOSE"), Value: toggle(&s.verbose),
			Usage: "also say why each GPU won or lost"},
		{Name: "log-format", EnvVars: env("GPURUN_LOG_FORMAT"), Value: choice("FORMAT", &s.logFormat, "text", "json").withDefault("text"),
			Usage: "text or json"},
		{Name: "version", Value: toggle(&s.version),
			Usage: "print the release and commit"},
	}
}

// The options below are shared with subcommands.

func driverTimeoutOption(to *time.Duration) *option {
	return &option{Name: "driver-timeout", EnvVars: env("GPURUN_DRIVER_TIMEOUT"), Value: positiveDuration(to).withDefault("30s"),
		Usage: "longest wait for the driver to answer"}
}

func graceOption(to *time.Duration, usage string) *option {
	return &option{Name: "grace", EnvVars: env("GPURUN_GRACE"), Value: duration(to).withDefault("25s"), Usage: usage}
}

func verifyTimeoutOption(to *time.Duration) *option {
	return &option{Name: "verify-timeout", EnvVars: env("GPURUN_VERIFY_TIMEOUT"), Value: duration(to).withDefault("60s"),
		Usage: "longest wait for processes to die and memory to return"}
}

func (s *settings) storeMinFree(written string) (err error) {
	s.learn = strings.EqualFold(written, "auto")
	s.sized = !s.learn
	s.size = placement.Size{}
	if s.sized {
		s.size, err = parseSize(written)
	}
	return err
}

func parseGPUCount(written string) (int, error) {
	if strings.EqualFold(written, "all") {
		return allGPUs, nil
	}
	n, err := strconv.ParseUint(written, 10, 10)
	if err != nil || n == 0 {
		return 0, errors.New("write how many GPUs, or 'all'; --devices names particular ones")
	}
	return int(n), nil
}

// complete applies the rules that span options. Where two disagree, the one on
// the command line beats the one in the environment.
func (s *settings) complete(in *invocation) {
	onlyVerboseGiven := in.given("verbose") && !in.given("quiet")
	in.log.Quiet = s.quiet && !onlyVerboseGiven
	in.log.Verbose = s.verbose && !in.log.Quiet
	in.log.JSON = s.logFormat == "json"

	waitTurnedOff := in.given("wait") && !s.wait
	if waitTurnedOff && !in.given("wait-timeout") {
		s.waitTimeout = -1
	}
	s.wait = s.wait || s.waitTimeout >= 0

	if !in.given("gpus") {
		s.count = 1
		if slurmjob.Step() != "" {
			s.count = allGPUs
		}
	}
	s.devices = strings.Join(s.deviceList, ",")
	s.exclude = strings.Join(s.excludeList, ",")
	for i, name := range s.keep {
		s.keep[i] = filepath.Base(name)
	}

	s.command = in.args
	if len(s.command) == 0 {
		s.withoutJob(in.commandLine)
	} else if !in.separated && findCommand(subcommands(), s.command[0]) != nil {
		in.fail(fmt.Errorf("options go after '%s'; to run a program of that name, put -- before it", s.command[0]))
	}
}

// withoutJob refuses options that need a job. Defaults from the environment are
// meant for jobs, and are passed over.
func (s *settings) withoutJob(line *commandLine) {
	for _, o := range line.command.options() {
		needsJob := o.Category == theJob || o.Name == "exclusive"
		if needsJob && line.given(o.Name) {
			line.fail(fmt.Errorf("--%s needs a command to run", o.Name))
		}
	}
	if s.learn && line.given("min-free") {
		line.fail(errors.New("--min-free auto needs a command to run"))
	}
	s.learn, s.exclusive, s.report = false, false, ""
}
