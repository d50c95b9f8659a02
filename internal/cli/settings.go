package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/options"
	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

var driverTimeoutOption = options.Option{Name: "driver-timeout", Value: "DURATION", Default: "30s", FromEnv: true, Help: "longest wait for the driver to answer"}

var placeOptions = options.Table{
	{Name: "min-free", Short: "m", Value: "SIZE", FromEnv: true, Help: "need this much on each GPU, and reserve it; 'auto' learns it from history (need 1G, reserve none)"},
	{Name: "gpus", Short: "n", Value: "N|all", Help: "how many GPUs, all or none (1; in a Slurm job, all)"},
	{Name: "devices", Short: "d", Value: "LIST", Repeats: true, FromEnv: true, Help: "choose among these: numbers, ranges or UUIDs"},
	{Name: "exclude", Value: "LIST", Repeats: true, FromEnv: true, Help: "avoid these"},
	{Name: "model", Value: "TEXT", FromEnv: true, Help: "only GPUs whose name contains TEXT"},
	{Name: "exclusive", Short: "x", FromEnv: true, Help: "take idle GPUs, and keep other gpurun jobs off them"},
	{Name: "wait", Short: "w", FromEnv: true, Help: "queue until it fits; with no size, as for -x"},
	{Name: "wait-timeout", Value: "DURATION", FromEnv: true, Help: "queue, but for no longer than this"},
	{Name: "ids", Value: "KIND", Default: "auto", Choices: []string{"auto", "index", "uuid"}, FromEnv: true, Help: "export an index or a uuid"},
	{Name: "allow-cpu", FromEnv: true, Help: "with no NVIDIA driver or GPU, run anyway"},
	driverTimeoutOption,
}

var jobOptions = options.Table{
	{Name: "grace", Value: "DURATION", Default: "25s", FromEnv: true, Help: "from asking the job to end until SIGKILL"},
	{Name: "time-limit", Value: "DURATION", FromEnv: true, Help: "end the job after this long; 0 is no limit"},
	{Name: "max-memory", Value: "SIZE", FromEnv: true, Help: "end the job if it holds more on one GPU"},
	{Name: "verify-timeout", Value: "DURATION", Default: "60s", FromEnv: true, Help: "longest wait for processes to die and memory to return"},
	{Name: "wait-children", FromEnv: true, Help: "let the job last until its last process ends"},
	{Name: "keep", Value: "NAME", Repeats: true, FromEnv: true, Help: "spare leftover daemons of this name that have no GPU open; repeatable"},
	{Name: "no-prealloc", FromEnv: true, Help: "tell TensorFlow and JAX not to take the whole card"},
	{Name: "warm-up", Value: "DURATION", Default: "1m", FromEnv: true, Help: "how long the job takes to settle; notes on growth and idling wait for it"},
	{Name: "report", Value: "FILE", Help: "write the outcome as JSON"},
}

var outputOptions = options.Table{
	{Name: "quiet", Short: "q", FromEnv: true, Help: "print problems only"},
	{Name: "verbose", Short: "v", FromEnv: true, Help: "also say why each GPU won or lost"},
	{Name: "log-format", Value: "FORMAT", Default: "text", Choices: []string{"text", "json"}, FromEnv: true, Help: "text or json"},
	{Name: "version", Help: "print the release and commit"},
}

func launchOptions() options.Table { return slices.Concat(placeOptions, jobOptions, outputOptions) }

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
	waitChildren, noPrealloc                bool
	keep                                    []string
	report                                  string
}

func readSettings(v *options.Values) settings {
	// What is on the command line beats what is in the environment.
	log.Quiet = v.Bool("quiet") && (v.Given("quiet") || !v.Given("verbose"))
	log.Verbose = v.Bool("verbose") && !log.Quiet
	log.JSON = v.String("log-format") == "json"
	s := settings{
		command: v.Args, count: gpuCount(v), waitTimeout: -1,
		devices: strings.Join(v.Strings("devices"), ","), exclude: strings.Join(v.Strings("exclude"), ","), model: v.String("model"),
		exclusive: v.Bool("exclusive"), wait: v.Bool("wait"), ids: v.String("ids"),
		allowCPU: v.Bool("allow-cpu"), driverTimeout: positive(v, "driver-timeout"),
		grace: v.Duration("grace"), timeLimit: v.Duration("time-limit"), verifyTimeout: v.Duration("verify-timeout"),
		warmUp: positive(v, "warm-up"), maxMemory: size(v, "max-memory"),
		waitChildren: v.Bool("wait-children"), noPrealloc: v.Bool("no-prealloc"),
		report: v.String("report"),
	}
	for _, name := range v.Strings("keep") {
		s.keep = append(s.keep, filepath.Base(name))
	}
	if s.learn = strings.EqualFold(v.String("min-free"), "auto"); !s.learn {
		s.size, s.sized = size(v, "min-free"), v.String("min-free") != ""
	}
	if v.String("wait-timeout") != "" && (s.wait || v.Given("wait-timeout") || !v.Given("wait")) {
		s.wait, s.waitTimeout = true, v.Duration("wait-timeout")
	}
	if v.String("max-memory") != "" && s.maxMemory == (placement.Size{}) {
		v.Reject("max-memory", errors.New("it must be more than zero"))
	}

	if len(s.command) == 0 {
		s.withoutJob(v)
	} else if _, reserved := findSubcommand(s.command[0]); reserved && !v.Separated {
		v.Fail(fmt.Errorf("options go after '%s'; to run a program of that name, put -- before it", s.command[0]))
	}
	return s
}

// withoutJob refuses options that need a job. Defaults from the environment are
// meant for jobs, and are passed over.
func (s *settings) withoutJob(v *options.Values) {
	for _, o := range append(slices.Clone(jobOptions), options.Option{Name: "exclusive"}) {
		if v.Given(o.Name) {
			v.Fail(fmt.Errorf("--%s needs a command to run", o.Name))
		}
	}
	if s.learn && v.Given("min-free") {
		v.Fail(errors.New("--min-free auto needs a command to run"))
	}
	s.learn, s.exclusive, s.report = false, false, ""
}

func gpuCount(v *options.Values) int {
	word := v.String("gpus")
	switch {
	case strings.EqualFold(word, "all"), word == "" && slurm.Step() != "":
		return allGPUs
	case word == "":
		return 1
	}
	n, err := strconv.ParseUint(word, 10, 10)
	if err != nil || n == 0 {
		v.Reject("gpus", errors.New("write how many GPUs, or 'all'; --devices names particular ones"))
	}
	return int(n)
}

func size(v *options.Values, name string) (s placement.Size) {
	if v.String(name) == "" {
		return s
	}
	var err error
	if s.Bytes, s.Fraction, err = text.ParseSize(v.String(name)); err != nil {
		v.Reject(name, err)
	}
	return s
}

func positive(v *options.Values, name string) time.Duration {
	d := v.Duration(name)
	if d <= 0 {
		v.Reject(name, errors.New("it must be more than zero"))
	}
	return d
}
