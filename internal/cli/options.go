package cli

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/lists"
	"github.com/gpurun/gpurun/internal/machine"
)

// The headings of the help.
const (
	whichGPUs  = "Which GPUs"
	theJob     = "The job"
	unattended = "Unattended"
	sweeps     = "Sweeps"
	messages   = "Messages"
)

// launchOptions is what the options of a launch are stored in. To add one, give it
// a field in job.Spec and a row below.
type launchOptions struct {
	job.Spec
	sweepOptions
	version bool
}

func (c *command) addOptions(category string, options []*option) {
	for _, o := range options {
		o.Category = category
		c.Flags = append(c.Flags, o)
	}
}

func (o *launchOptions) gpuOptions() []*option {
	return []*option{
		{Name: "min-free", Aliases: short("m"), EnvVars: env("GPURUN_MIN_FREE"), Value: &value{placeholder: "SIZE", store: o.storeMinFree},
			Usage: "need this much on each GPU, and reserve it; 'auto' learns it from history", DefaultText: "need 1G, reserve none"},
		{Name: "gpus", Aliases: short("n"), Value: parsed("N|all", &o.Count, parseGPUCount),
			Usage: "how many GPUs, all or none; 0 for a job that needs none", DefaultText: "1; in a Slurm job, all"},
		{Name: "devices", Aliases: short("d"), EnvVars: env("GPURUN_DEVICES"), Value: parsed("LIST", &o.Devices, parseGPUList).repeatable(),
			Usage: "choose among these: numbers, ranges or UUIDs"},
		{Name: "exclude", EnvVars: env("GPURUN_EXCLUDE"), Value: parsed("LIST", &o.Exclude, parseGPUList).repeatable(),
			Usage: "avoid these"},
		{Name: "model", EnvVars: env("GPURUN_MODEL"), Value: anyText("TEXT", &o.Model),
			Usage: "only GPUs whose name contains TEXT"},
		{Name: "exclusive", Aliases: short("x"), EnvVars: env("GPURUN_EXCLUSIVE"), Value: toggle(&o.Exclusive),
			Usage: "take idle GPUs, and keep other gpurun jobs off them"},
		{Name: "wait", Aliases: short("w"), EnvVars: env("GPURUN_WAIT"), Value: toggle(&o.Wait),
			Usage: "queue until it fits; with no size, as for -x"},
		{Name: "wait-timeout", EnvVars: env("GPURUN_WAIT_TIMEOUT"), Value: duration(&o.WaitTimeout),
			Usage: "queue, but for no longer than this"},
		{Name: "ids", EnvVars: env("GPURUN_IDS"), Value: choice("KIND", &o.Naming, "auto", "index", "uuid").withDefault("auto"),
			Usage: "export an index or a uuid"},
		{Name: "allow-cpu", EnvVars: env("GPURUN_ALLOW_CPU"), Value: toggle(&o.AllowCPU),
			Usage: "with no NVIDIA driver or GPU, run anyway"},
		driverTimeoutOption(&o.DriverTimeout),
	}
}

func (o *launchOptions) jobOptions() []*option {
	return []*option{
		o.jobGraceOption(),
		{Name: "no-force-quit", EnvVars: env("GPURUN_NO_FORCE_QUIT"), Value: toggle(&o.NoForceQuit),
			Usage: "never kill the job on repeated Ctrl-C"},
		{Name: "time-limit", EnvVars: env("GPURUN_TIME_LIMIT"), Value: duration(&o.TimeLimit),
			Usage: "end the job after this long; 0 leaves it to the house rules, if any"},
		{Name: "idle-timeout", EnvVars: env("GPURUN_IDLE_TIMEOUT"), Value: duration(&o.IdleTimeout),
			Usage: "end the job after this long without work on its GPUs; 0 is never"},
		{Name: "max-memory", EnvVars: env("GPURUN_MAX_MEMORY"), Value: positiveSize(&o.MaxMemory),
			Usage: "end the job if it holds more on one GPU"},
		verifyTimeoutOption(&o.VerifyTimeout),
		{Name: "wait-children", EnvVars: env("GPURUN_WAIT_CHILDREN"), Value: toggle(&o.WaitChildren),
			Usage: "let the job last until its last process ends"},
		{Name: "keep", EnvVars: env("GPURUN_KEEP"), Value: parsed("NAME", &o.Keep, parseProgramNames).repeatable(),
			Usage: "spare leftover daemons of this name that have no GPU open; repeatable"},
		{Name: "no-prealloc", EnvVars: env("GPURUN_NO_PREALLOC"), Value: toggle(&o.NoPrealloc).then(func() { o.Prealloc = !o.NoPrealloc }),
			Usage: "tell TensorFlow and JAX not to take the whole card", DefaultText: "on a shared card"},
		{Name: "warm-up", EnvVars: env("GPURUN_WARM_UP"), Value: positiveDuration(&o.WarmUp).withDefault("1m").then(func() { o.WarmUpGiven = true }),
			Usage: "how long the job takes to start and settle; notes and --idle-timeout wait for it"},
		{Name: "report", Value: anyText("FILE", &o.Report),
			Usage: "write the outcome as JSON"},
	}
}

func (o *launchOptions) jobGraceOption() *option {
	grace := graceOption(&o.Grace, "from asking the job to end until SIGKILL")
	valueOf(grace).then(func() { o.GraceGiven = true })
	return grace
}

func (o *launchOptions) messageOptions() []*option {
	return []*option{
		{Name: "quiet", Aliases: short("q"), EnvVars: env("GPURUN_QUIET"), Value: toggle(&o.Quiet),
			Usage: "print problems only"},
		{Name: "verbose", Aliases: short("v"), EnvVars: env("GPURUN_VERBOSE"), Value: toggle(&o.Verbose),
			Usage: "also say why each GPU won or lost"},
		{Name: "log-format", EnvVars: env("GPURUN_LOG_FORMAT"), Value: choice("FORMAT", &o.LogFormat, "text", "json").withDefault("text"),
			Usage: "text or json"},
		{Name: "version", Value: toggle(&o.version),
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

func (o *launchOptions) storeMinFree(written string) error {
	o.Size = nil
	o.LearnSize = strings.EqualFold(written, "auto")
	if o.LearnSize {
		return nil
	}
	size, err := parseSize(written)
	o.Size = &size
	return err
}

func parseGPUList(written string) (string, error) { return strings.Join(splitList(written), ","), nil }

func parseProgramNames(written string) ([]string, error) {
	return lists.Map(splitList(written), filepath.Base), nil
}

func parseGPUCount(written string) (int, error) {
	if strings.EqualFold(written, "all") {
		return machine.All, nil
	}
	n, err := strconv.ParseUint(written, 10, 10)
	if err != nil {
		return 0, errors.New("write how many GPUs, or 'all'; --devices names particular ones")
	}
	return int(n), nil
}
