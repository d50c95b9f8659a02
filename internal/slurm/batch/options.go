package batch

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpurun/gpurun/internal/job"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// An option is one of sbatch's.
type option struct {
	long, short string
	// instead is what to write, if the user may not pass it.
	instead string
}

var (
	timeOption       = option{long: "time", short: "t"}
	signalOption     = option{long: "signal"}
	commentOption    = option{long: "comment"}
	gresOption       = option{long: "gres"}
	dependencyOption = option{long: "dependency", short: "d"}
	gpuOptions       = []option{{long: "gpus", short: "G"}, {long: "gpus-per-node"}, {long: "gpus-per-socket"}, {long: "gpus-per-task"}}

	// With these gpurun could not follow the job.
	refusedOptions = []option{
		{"array", "a", "use --each"},
		{"output", "o", "use gpurun's --output"},
		{"error", "e", "use gpurun's --output"},
		{"open-mode", "", "a log is always appended to"},
		{"chdir", "D", "run gpurun in that directory"},
		{"wrap", "", "give gpurun the command"},
		{"wait", "W", "use 'gpurun await'"},
		{"test-only", "", "use --dry-run"},
		{"quiet", "Q", "use gpurun's --quiet"},
		{"clusters", "M", "run gpurun on that cluster"},
	}
)

// valueIn reads --time=5, -t5, or an abbreviation, which sbatch takes too.
func (o option) valueIn(word string) (value string, found bool) {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, value, _ := strings.Cut(long, "=")
		const shortestMeant = 3
		isAbbreviation := len(name) >= shortestMeant && strings.HasPrefix(o.long, name) && name != "gpus"
		return value, name == o.long || isAbbreviation
	}
	value, found = strings.CutPrefix(word, "-"+o.short)
	return value, found && o.short != ""
}

// last returns the value that sbatch would take.
func (o option) last(words []string) (value string, found bool) {
	for _, word := range slices.Backward(words) {
		if value, found = o.valueIn(word); found {
			return value, true
		}
	}
	return "", false
}

func (o option) isIn(words []string) bool {
	_, found := o.last(words)
	return found
}

// gpusIn returns what sbatch's own options ask for, as in gpu:a100:2 or 2.
func gpusIn(words []string) (asked []string) {
	gres, _ := gresOption.last(words)
	for resource := range strings.SplitSeq(gres, ",") {
		kind, _, _ := strings.Cut(strings.TrimPrefix(resource, "gres/"), ":")
		if kind == "gpu" || kind == "shard" || kind == "mps" {
			asked = append(asked, resource)
		}
	}
	for _, o := range gpuOptions {
		if value, found := o.last(words); found {
			asked = append(asked, value)
		}
	}
	return asked
}

// CheckCount is for a --gpus that was given. It refuses one that --sbatch would overrule.
func CheckCount(spec job.Spec) error {
	asked := gpusIn(spec.Sbatch)
	if len(asked) == 0 {
		return nil
	}
	count, err := strconv.Atoi(asked[0][strings.LastIndex(asked[0], ":")+1:])
	if err != nil {
		count = 1 // as in gpu:a100
	}
	if len(asked) > 1 || count != spec.Count {
		return fmt.Errorf("--gpus %d differs from the GPUs that --sbatch asks for (%s); give only one of them", spec.Count, strings.Join(asked, ", "))
	}
	return nil
}

// GivesTime reports whether a spec has sbatch's own time limit.
func GivesTime(spec job.Spec) bool { return timeOption.isIn(spec.Sbatch) }

// Check refuses a spec that Slurm could not run as it is meant.
func Check(spec job.Spec) error {
	for _, word := range spec.Sbatch {
		if !strings.HasPrefix(word, "-") || strings.Trim(word, "-") == "" {
			return fmt.Errorf("--sbatch=%s: write an option and its value as one word, as in --sbatch=--partition=long", word)
		}
		for _, o := range refusedOptions {
			if _, found := o.valueIn(word); found {
				return fmt.Errorf("--sbatch=%s cannot be passed on; %s", word, o.instead)
			}
		}
	}
	ownDependency, _ := dependencyOption.last(spec.Sbatch)
	switch {
	case spec.Size != nil || spec.LearnSize:
		return errors.New("--min-free cannot work on Slurm, which gives whole GPUs")
	case spec.Count < 0:
		return errors.New("--gpus all cannot work with --slurm; write how many, as in --gpus 4")
	case spec.TimeLimit > 0 && GivesTime(spec):
		return errors.New("--time-limit is sbatch's --time; give only one of them")
	case spec.TimeLimit > 0 && Limit(spec) <= spec.Grace+Slack:
		return fmt.Errorf("on Slurm the --grace of %s is part of the --time-limit of %s, so the job would have no time", text.Duration(spec.Grace), text.Duration(spec.TimeLimit))
	case strings.Contains(ownDependency, "?") && len(spec.After)+len(spec.AfterAny) > 0:
		return errors.New("--after cannot be joined to a --dependency that has a '?'")
	}
	return nil
}

// Limit returns the time limit as Slurm has it, in whole minutes.
func Limit(spec job.Spec) time.Duration {
	return (spec.TimeLimit + time.Minute - 1).Truncate(time.Minute)
}

// FirstLook is when a job that has just started should ask Slurm for its time, if no
// Warning has come. A prolog may have used some. It is false if the Warning will do.
func FirstLook(spec job.Spec) (after time.Duration, needed bool) {
	const longestProlog = 2 * time.Minute
	if spec.TimeLimit == 0 {
		return 0, GivesTime(spec) || signalOption.isIn(spec.Sbatch)
	}
	working := Limit(spec) - spec.Grace
	return max(working/2, working-longestProlog), true
}
