package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpurun/gpurun/internal/slurm"
	"github.com/gpurun/gpurun/internal/ui/text"
	"github.com/gpurun/gpurun/placement"
)

// defaultNeed is what a job with no size must find free.
const defaultNeed = text.GiB

// errNoGPU is the kind of error that --allow-cpu forgives.
var errNoGPU = errors.New("no GPU")

// A target is the GPUs that a launch may choose from.
type target struct {
	gpus []placement.GPU
	// narrowed is the inherited CUDA_VISIBLE_DEVICES=..., if it hides some GPU.
	narrowed string
	byUUID   bool // it names UUIDs
	// ambiguous means that its numbers may follow CUDA's own order.
	ambiguous bool
}

// inherited returns the caller's CUDA_VISIBLE_DEVICES.
func inherited() (value string, set bool, err error) {
	value, set = os.LookupEnv(visibleVariable)
	// Slurm removes the variable from a job that has no GPU, and may not confine it.
	if slurm.Step() != "" && (!set || value == "NoDevFiles") {
		err = failure{error: fmt.Errorf("%w was allocated to this Slurm job", errNoGPU), hint: "ask Slurm for one, with --gres=gpu:1", status: exitError}
	}
	return value, set, err
}

func visibleTarget(all []placement.GPU) (target, error) {
	value, set, err := inherited()
	switch {
	case err != nil:
		return target{}, err
	case len(all) == 0:
		return target{}, failure{error: fmt.Errorf("%w is known to the NVIDIA driver", errNoGPU), hint: "add --allow-cpu to run without one", status: exitError}
	case !set:
		return target{gpus: all}, nil
	}
	t := target{gpus: placement.Visible(all, value), byUUID: strings.HasPrefix(value, "GPU-") || strings.HasPrefix(value, "MIG-")}
	if len(t.gpus) == 0 {
		return t, failure{
			error: fmt.Errorf("%w is visible under %s=%q", errNoGPU, visibleVariable, text.Cut(value, 100)),
			hint:  "correct it or unset it; gpurun never widens it", status: exitError,
		}
	}
	if len(t.gpus) < len(all) {
		t.narrowed = visibleVariable + "=" + text.Cut(value, 50)
		mixed := slices.ContainsFunc(all, func(g placement.GPU) bool { return g.Name != "" && t.gpus[0].Name != "" && g.Name != t.gpus[0].Name })
		t.ambiguous = mixed && !t.byUUID && os.Getenv(orderVariable) != busOrder && slurm.Step() == ""
	}
	return t, nil
}

// findTarget applies the inherited list and then the options.
func (s settings) findTarget(all []placement.GPU) (target, error) {
	t, err := visibleTarget(all)
	if err != nil {
		return t, err
	}
	had := t.gpus
	keep := func(option string, wanted func(placement.GPU) bool) error {
		if t.gpus = slices.DeleteFunc(slices.Clone(t.gpus), func(g placement.GPU) bool { return !wanted(g) }); len(t.gpus) > 0 {
			return nil
		}
		return failure{
			error: fmt.Errorf("%s leaves no GPU to choose from, of %s%s", option, describeModels(had), t.suffix()),
			hint:  "GPURUN_DEVICES, GPURUN_EXCLUDE and GPURUN_MODEL count as options too", status: exitError,
		}
	}
	for _, list := range []struct {
		option, value string
		include       bool
	}{{"--devices", s.devices, true}, {"--exclude", s.exclude, false}} {
		if list.value == "" {
			continue
		}
		named, err := placement.Select(all, list.value)
		if err != nil {
			return t, fmt.Errorf("%s: %w", list.option, err)
		}
		if err := keep(list.option+" "+list.value, func(g placement.GPU) bool {
			return slices.ContainsFunc(named, func(n placement.GPU) bool { return n.Label() == g.Label() }) == list.include
		}); err != nil {
			return t, err
		}
	}
	return t, keep("--model "+s.model, func(g placement.GPU) bool {
		return strings.Contains(strings.ToLower(g.Name), strings.ToLower(s.model))
	})
}

// suffix tells of an inherited list, which people often forget.
func (t target) suffix() string {
	if t.narrowed == "" {
		return ""
	}
	return " (limited by " + t.narrowed + ")"
}

func (t target) faulty() []placement.GPU {
	return slices.DeleteFunc(slices.Clone(t.gpus), func(g placement.GPU) bool { return g.Fault == "" })
}

func (s settings) request(t target) placement.Request {
	r := placement.Request{
		Among: placement.UUIDs(t.gpus), Count: s.count, Need: s.size, Reserve: s.size != placement.Size{},
		Exclusive: s.exclusive || s.wait && !s.sized, Within: os.Getenv(jobVariable),
	}
	if !s.sized {
		r.Need.Bytes = defaultNeed
	}
	if s.count == allGPUs {
		// A job can use only one MIG instance, so "all" is the whole cards, if any.
		whole := slices.DeleteFunc(slices.Clone(t.gpus), func(g placement.GPU) bool { return g.Fault != "" || g.MIG != nil })
		if r.Count = max(1, len(whole)); len(whole) > 0 {
			r.Among = placement.UUIDs(whole)
		}
	}
	return r
}

// describeModels returns "GPUs 0,1 (RTX 3090 x2)".
func describeModels(gpus []placement.GPU) string {
	return strings.TrimSuffix(fmt.Sprintf("%s (%s)", placement.Describe(gpus...), models(gpus)), " ()")
}

func models(gpus []placement.GPU) string {
	var names []string
	for _, g := range gpus {
		if g.Name != "" {
			names = append(names, g.Model())
		}
	}
	return text.Tally(names)
}
